/* What `explain` shows: the kernels that ran, with their nodes, times and memory, and what a host
 * has to add. One thread at a time may use a report. Everything here may raise.
 *
 *     report *r = report_new(arena, "model.onnx");
 *     report_measure(r, run_once, job);
 *     report_text(&out, r);
 */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "base/arena.h"

typedef struct report report;

/* It lives in the arena. Here and below, text may hold any bytes, and is copied. */
report *report_new(mem_arena *arena, const char *title);

/* Calls `run` a few times, and adds one run to the report, with the least time of each kernel.
 * Each call must do the same work on this thread. Only graphs that are compiled during these calls
 * can tell their nodes, so do not run or compile them before. */
void report_measure(report *r, void (*run)(void *state), void *state);

/* A line under the title, such as "options" and "level=2". */
void report_add_fact(report *r, const char *label, const char *value);

/* For a host that runs the rest of the model itself. `graph` is the name that runtime_add gets.
 * `waits_for` is a node of the host's that stands between it and an earlier graph, or NULL. */
void report_add_cluster(report *r, const char *graph, int node_count, const char *waits_for);
void report_add_refusal(report *r, const char *graph, const char *why);
void report_add_left(report *r, const char *node, const char *op, const char *why);

/* Asks where each node was written. The answer is NULL if that is unknown. */
void report_find_sources(report *r, const char *(*source_of)(const char *node));

/* The text and the page leave out the least important rows of a large model, and say so. The page
 * is one file without scripts. The JSON has everything. */
void report_text(mem_text *out, const report *r);
void report_html(mem_text *out, const report *r);
void report_json(mem_text *out, const report *r);

#endif
