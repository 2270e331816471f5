/* The page's drawings, in SVG. */
#include "base/utf8.h"
#include "report/page.h"

#include <string.h>

enum { BOX_WIDTH = 176, BOX_HEIGHT = 52, COLUMN = 188, ROW = 76, MARGIN = 12, MOST_COLUMNS = 6 };
enum { LONGEST_LABEL = 24, MOST_EDGES = 12 };
enum { CHART_WIDTH = 6000, CHART_HEIGHT = 120, MOST_BARS = 600 };

typedef struct {
    int row, column;
} cell;

static const char *shortened(const report *r, const char *text)
{
    size_t length = 0;

    for (int i = 0; i < LONGEST_LABEL && text[length]; i++)
        length += utf8_printable(text + length);
    return text[length] ? mem_format(r->arena, "%.*s…", (int)length, text) : text;
}

/* The drawing of a kernel goes between this and </a>. */
static void open_kernel(const report_page *p, const report_kernel *kernel)
{
    report_put(p, "<a class='%s'", kernel->kind);
    if (p->s.rank[kernel->number] < REPORT_MOST_ROWS)
        report_put(p, " href=#k%d", kernel->number);
    report_put(p, "><title>#%d %s\n%s\n%s, %s live%s%s</title>", kernel->number, kernel->name,
               report_ops(p->r, kernel), report_time(p->r, kernel->nanoseconds),
               report_bytes(p->r, kernel->live_bytes), *kernel->why ? "\napart: " : "",
               kernel->why);
}

/* Each kernel stands below those that it reads, in the free column nearest to the latest of them.
 * One that reads none stands beside the kernel before it. Returns the size of the whole. */
static cell lay_out(mem_arena *arena, const report_kernel *kernels, int count, cell *cells)
{
    unsigned *taken = MEM_NEW(arena, unsigned, count + 1); /* By row, a bit for each column. */
    cell size = {0};

    for (int i = 0; i < count; i++) {
        cell at = {0};
        for (int k = 0; k < kernels[i].sources.count; k++) {
            ptrdiff_t source = kernels[i].sources.at[k] - kernels;
            if (source >= 0 && cells[source].row >= at.row)
                at = (cell){cells[source].row + 1, cells[source].column};
        }
        if (i && !at.row)
            at.row = cells[i - 1].row;
        while (taken[at.row] == (1U << MOST_COLUMNS) - 1)
            at.row++;
        for (int column = at.column, step = 1; taken[at.row] >> at.column & 1; step++) {
            int tried = column + (step % 2 ? -(step + 1) / 2 : step / 2);
            at.column = tried >= 0 && tried < MOST_COLUMNS ? tried : at.column;
        }
        taken[at.row] |= 1U << at.column;
        cells[i] = at;
        size.row = at.row >= size.row ? at.row + 1 : size.row;
        size.column = at.column >= size.column ? at.column + 1 : size.column;
    }
    return size;
}

/* An edge that skips rows swings out into the gap between two columns. */
static void draw_edge(const report_page *p, cell from, cell to)
{
    int x0 = from.column * COLUMN + BOX_WIDTH / 2, y0 = from.row * ROW + BOX_HEIGHT;
    int x1 = to.column * COLUMN + BOX_WIDTH / 2, y1 = to.row * ROW, gap = ROW - BOX_HEIGHT;

    report_put(p, "<path d='M%d %d", x0, y0);
    if (to.row > from.row + 1) {
        int side = x0 + (x1 < x0 ? -COLUMN / 2 : COLUMN / 2) + from.row % 3 * 3 - 3;
        report_put(p, "C%d %d %d %d %d %dV%d", x0, y0 + gap, side, y0, side, y0 + gap, y1 - gap);
        x0 = side;
    }
    report_put(p, "C%d %d %d %d %d %d'/>", x0, y1, x1, y1 - gap, x1, y1);
}

static void draw_box(const report_page *p, const report_kernel *kernel, cell at)
{
    const report *r = p->r;
    int x = at.column * COLUMN, y = at.row * ROW;
    int64_t heat = BOX_WIDTH * kernel->nanoseconds / (p->s.slowest[0]->nanoseconds + 1);

    open_kernel(p, kernel);
    report_put(p, "<g transform='translate(%d %d)'><rect class=box width=%d height=%d rx=4 />", x,
               y, BOX_WIDTH, BOX_HEIGHT);
    report_put(p, "<rect width=%d height=%d rx=4 opacity=.25 />", (int)heat, BOX_HEIGHT);
    report_put(p, "<text x=6 y=15 font-weight=600>#%d %s</text><text x=6 y=30>%s</text>",
               kernel->number, kernel->kind, shortened(r, report_ops(r, kernel)));
    report_put(p, "<text class=dim x=6 y=45>%s</text></g></a>\n",
               shortened(r, mem_format(r->arena, "%s [%s]", report_time(r, kernel->nanoseconds),
                                       kernel->shape)));
}

/* Where the `count` kernels in a row start that take the most time together. */
static int slowest_stretch(const report_part *part, int count)
{
    int64_t gain = 0, most = 0;
    int best = 0;

    for (int first = 1; first + count <= part->kernel_count; first++) {
        gain += part->kernels[first + count - 1].nanoseconds - part->kernels[first - 1].nanoseconds;
        if (gain > most) {
            most = gain;
            best = first;
        }
    }
    return best;
}

int report_draw_graph(const report_page *page, const report_part *part, int room)
{
    int count = part->kernel_count < room ? part->kernel_count : room;
    const report_kernel *kernels = part->kernels + slowest_stretch(part, count);
    cell *cells = MEM_NEW(page->r->arena, cell, count);
    cell size = lay_out(page->r->arena, kernels, count, cells);

    if (count < part->kernel_count)
        report_put(page, "<p class=dim>The graph shows the slowest stretch, #%d to #%d.</p>",
                   kernels->number, kernels[count - 1].number);
    report_put(page, "<div class=graph><svg width=%d height=%d><g transform='translate(%d %d)'>",
               size.column * COLUMN + MARGIN, size.row * ROW, MARGIN, MARGIN);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < kernels[i].sources.count && k < MOST_EDGES; k++)
            if (kernels[i].sources.at[k] >= kernels)
                draw_edge(page, cells[kernels[i].sources.at[k] - kernels], cells[i]);
    for (int i = 0; i < count; i++)
        draw_box(page, &kernels[i], cells[i]);
    report_put(page, "</g></svg></div>");
    return count;
}

static void open_chart(const report_page *p, int height)
{
    report_put(p, "<svg class=chart height=%d viewBox='0 0 %d %d' preserveAspectRatio=none>",
               height, CHART_WIDTH, CHART_HEIGHT);
}

static void draw_bar(const report_page *p, const report_kernel *kernel, int from, int to,
                     int height)
{
    open_kernel(p, kernel);
    report_put(p, "<rect x=%d y=%d width=%d height=%d /></a>\n", from, CHART_HEIGHT - height,
               to - from - (to - from > 20 ? 5 : 0), height);
}

static void put_legend(const report_page *p)
{
    static const char *const kinds[] = {"contraction", "map", "row", "column", "routine"};

    report_put(p, "<p class=dim>");
    for (int i = 0; i < BASE_COUNT(kinds); i++) {
        int64_t time = 0;
        for (int k = 0; k < p->r->kernels.count; k++)
            time +=
                strcmp(p->r->kernels.at[k]->kind, kinds[i]) ? 0 : p->r->kernels.at[k]->nanoseconds;
        if (time)
            report_put(p, "<i class=%s></i>%s %s &emsp;", kinds[i], kinds[i],
                       report_time(p->r, time));
    }
    report_put(p, "</p>");
}

/* Kernels too short to see share a bar, which stands for the slowest of them. */
void report_draw_time(const report_page *page)
{
    const report_kernel *slowest = NULL;
    int64_t elapsed = 0;

    report_put(page, "<h2>Time over the step</h2>");
    put_legend(page);
    open_chart(page, CHART_HEIGHT / 4);
    for (int i = 0, from = 0; i < page->r->kernels.count; i++) {
        const report_kernel *kernel = page->r->kernels.at[i];
        elapsed += kernel->nanoseconds;
        slowest = slowest && slowest->nanoseconds >= kernel->nanoseconds ? slowest : kernel;

        int to = (int)(CHART_WIDTH * elapsed / page->s.nanoseconds);
        if (to - from >= CHART_WIDTH / MOST_BARS) {
            draw_bar(page, slowest, from, to, CHART_HEIGHT);
            slowest = NULL;
            from = to;
        }
    }
    report_put(page, "</svg>");
}

void report_draw_memory(const report_page *page)
{
    const report *r = page->r;
    int bars = r->kernels.count < MOST_BARS ? r->kernels.count : MOST_BARS;

    report_put(page,
               "<h2>Memory over the step</h2><p class=dim>The temporaries and results that are "
               "live at each kernel, in their order. The most is %s, at #%d %s.</p>",
               report_bytes(r, page->s.peak_bytes), page->s.peak->number, page->s.peak->name);
    open_chart(page, CHART_HEIGHT);
    for (int i = 0; i < bars; i++) {
        const report_kernel *kernel = report_most_live(r, i, bars);
        draw_bar(page, kernel, CHART_WIDTH * i / bars, CHART_WIDTH * (i + 1) / bars,
                 1 + (int)((CHART_HEIGHT - 1) * kernel->live_bytes / page->s.peak_bytes));
    }
    report_put(page, "</svg>");
}
