/* The report for a terminal. */
#include "report/contents.h"

enum { MOST_KERNELS = 40, MOST_GROUPS = 40, MOST_PARTS = 24, MOST_GUARDS = 6, CHART_COLUMNS = 72 };

typedef struct {
    mem_text *out;
    const report *r;
    report_summary s;
    int parts; /* So far. */
} printer;

static void print_rest(const printer *p, const char *indent, int count, const char *noun)
{
    if (count > 0)
        mem_text_format(p->out, "%s... and %s\n", indent, report_count(p->r, count, noun));
}

static void print_left(const printer *p)
{
    if (p->s.left.count)
        mem_text_format(p->out, "\nLeft to TensorFlow\n");
    for (int i = 0; i < p->s.left.count && i < MOST_GROUPS; i++) {
        const report_node *node = p->s.left.at[i].first;
        mem_text_format(p->out, "  %s (%s)", node->name, node->op);
        if (p->s.left.at[i].count > 1)
            mem_text_format(p->out, " and %d like it", p->s.left.at[i].count - 1);
        mem_text_format(p->out, ": %s\n", node->why);
        if (*node->source)
            mem_text_format(p->out, "      %s\n", node->source);
    }
    print_rest(p, "  ", p->s.left.count - MOST_GROUPS, "other group");
}

static void print_part(const printer *p, const report_part *part)
{
    mem_text_format(p->out, "  %s\n", report_about_part(p->r, part));
    for (int i = 0; i < part->guards.count && i < MOST_GUARDS; i++)
        mem_text_format(p->out, "      guard: %s\n", part->guards.at[i]);
    print_rest(p, "      ", part->guards.count - MOST_GUARDS, "other guard");
}

static void print_clusters(printer *p)
{
    int i = 0;

    for (; i < p->r->clusters.count && p->parts < MOST_PARTS; i++) {
        const report_cluster *cluster = p->r->clusters.at[i];
        int k = 0;
        mem_text_format(p->out, "\nCluster %d: %s\n", i + 1, report_about_cluster(p->r, cluster));
        for (; k < cluster->parts.count && p->parts + k < MOST_PARTS; k++)
            print_part(p, cluster->parts.at[k]);
        print_rest(p, "  ", cluster->parts.count - k, "other part");
        p->parts += k ? k : 1;
    }
    print_rest(p, "\n", p->r->clusters.count - i, "other cluster");
}

static void print_kernel(const printer *p, const report_kernel *kernel)
{
    const report *r = p->r;
    const char *ops = report_ops(r, kernel);

    mem_text_format(p->out, "%5d %8s %4.0f%% %8s %8s  %s [%s]", kernel->number,
                    report_time(r, kernel->nanoseconds), report_share(&p->s, kernel),
                    report_bytes(r, kernel->bytes_read), report_bytes(r, kernel->bytes_written),
                    kernel->name, kernel->shape);
    if (kernel->runs > 1)
        mem_text_format(p->out, ", %s", report_count(r, kernel->runs, "run"));
    if (kernel->chain)
        mem_text_format(p->out, ", in the chain of #%d", kernel->chain->number);
    mem_text_format(p->out, "\n");
    if (*ops)
        mem_text_format(p->out, "%8s%s\n", "", ops);
    if (kernel->nodes.count && *kernel->nodes.at[0]->source)
        mem_text_format(p->out, "%8s%s\n", "", kernel->nodes.at[0]->source);
    if (*kernel->why)
        mem_text_format(p->out, "%8sapart from #%d%s: %s\n", "", kernel->sources.at[0]->number,
                        kernel->sources.count > 1 ? " and others" : "", kernel->why);
}

static void print_kernels(const printer *p)
{
    int count = p->r->kernels.count;

    mem_text_format(p->out, "\n%s\n%5s %8s %5s %8s %8s  kernel [loops]\n",
                    count > MOST_KERNELS ? "The slowest kernels" : "Kernels, in their order", "#",
                    "time", "share", "read", "written");
    for (int i = 0; i < count && i < MOST_KERNELS; i++)
        print_kernel(p, count > MOST_KERNELS ? p->s.slowest[i] : p->r->kernels.at[i]);
    print_rest(p, "  ", count - MOST_KERNELS, "faster kernel");
}

static void print_memory(const printer *p)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    int count = p->r->kernels.count, columns = count < CHART_COLUMNS ? count : CHART_COLUMNS;

    mem_text_format(p->out, "\nMemory over the step: at most %s live, at #%d\n  ",
                    report_bytes(p->r, p->s.peak_bytes), p->s.peak->number);
    for (int column = 0; column < columns; column++) {
        int64_t live = report_most_live(p->r, column, columns)->live_bytes;
        mem_text_format(p->out, "%s", bars[live * (BASE_COUNT(bars) - 1) / p->s.peak_bytes]);
    }
    mem_text_format(p->out, "\n");
}

void report_text(mem_text *out, const report *r)
{
    printer p = {out, r, report_summarize(r)};

    mem_text_format(out, "%s\n%s\n", r->title, p.s.headline);
    for (int i = 0; i + 1 < r->facts.count; i += 2)
        mem_text_format(out, "%s: %s\n", r->facts.at[i], r->facts.at[i + 1]);
    print_left(&p);
    print_clusters(&p);
    if (r->kernels.count)
        print_kernels(&p);
    if (p.s.peak)
        print_memory(&p);
}
