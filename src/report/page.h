/* The parts of the HTML page. */
#ifndef REPORT_PAGE_H
#define REPORT_PAGE_H

#include "report/contents.h"

/* Of a larger model, only the slowest kernels have rows. */
enum { REPORT_MOST_ROWS = 1500 };

typedef struct {
    mem_text *out;
    const report *r;
    report_summary s;
} report_page;

/* Adds markup. In the format, %s is text, which is escaped, and %d an int; there is no other. */
void report_put(const report_page *page, const char *format, ...) BASE_PRINTF(2);

/* figures.c */

/* Returns how many kernels it drew, which is at most `room`. */
int report_draw_graph(const report_page *page, const report_part *part, int room);
void report_draw_time(const report_page *page);
void report_draw_memory(const report_page *page);

#endif
