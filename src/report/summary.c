#include "report/contents.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPS = 8 };

/* Three figures, in the first unit that needs no more before the point. */
static const char *scaled(const report *r, double value, const char *const *units)
{
    const char *const *unit = units;

    for (; value >= 999.5 && unit[1]; unit++)
        value /= 1000;

    int decimals = unit == units || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    int64_t shift = decimals == 2 ? 100 : decimals ? 10 : 1;
    int64_t digits = (int64_t)(value * (double)shift + 0.5);
    if (!decimals)
        return mem_format(r->arena, "%" PRId64 " %s", digits, *unit);
    return mem_format(r->arena, "%" PRId64 ".%0*" PRId64 " %s", digits / shift, decimals,
                      digits % shift, *unit);
}

const char *report_time(const report *r, int64_t nanoseconds)
{
    return scaled(r, (double)nanoseconds, (const char *[]){"ns", "us", "ms", "s", NULL});
}

const char *report_bytes(const report *r, int64_t bytes)
{
    return scaled(r, (double)bytes, (const char *[]){"B", "kB", "MB", "GB", "TB", NULL});
}

const char *report_count(const report *r, int64_t count, const char *noun)
{
    return mem_format(r->arena, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *report_rate(const report *r, const report_kernel *kernel)
{
    double millions = kernel->nanoseconds ? 1e3 / (double)kernel->nanoseconds : 0;

    if (kernel->flops)
        return scaled(r, (double)kernel->flops * millions,
                      (const char *[]){"MFLOP/s", "GFLOP/s", "TFLOP/s", NULL});
    return scaled(r, (double)(kernel->bytes_read + kernel->bytes_written) * millions,
                  (const char *[]){"MB/s", "GB/s", "TB/s", NULL});
}

double report_share(const report_summary *summary, const report_kernel *kernel)
{
    return summary->nanoseconds ? 100 * (double)kernel->nanoseconds / (double)summary->nanoseconds
                                : 0;
}

const char *report_ops(const report *r, const report_kernel *kernel)
{
    const char *ops[MOST_OPS];
    int counts[MOST_OPS + 1] = {0}, known = 0;
    mem_text text = {.arena = r->arena};

    for (int i = 0; i < kernel->nodes.count; i++) {
        const report_node *node = kernel->nodes.at[i];
        const char *op = *node->op ? node->op : node->name;
        int at = 0;
        while (at < known && strcmp(ops[at], op) != 0)
            at++;
        if (at == known && known < MOST_OPS)
            ops[known++] = op;
        counts[at]++;
    }
    for (int i = 0; i < known; i++) {
        mem_text_format(&text, "%s", i ? ", " : "");
        if (counts[i] > 1)
            mem_text_format(&text, "%d ", counts[i]);
        mem_text_format(&text, "%s", ops[i]);
    }
    if (counts[MOST_OPS])
        mem_text_format(&text, " and %d more", counts[MOST_OPS]);
    return text.length ? text.data : "";
}

const char *report_about_cluster(const report *r, const report_cluster *cluster)
{
    mem_text text = {.arena = r->arena};
    const report_node *cause = cluster->waits_for;
    int64_t kernels = 0, time = 0;

    for (int i = 0; i < cluster->parts.count; i++)
        for (int k = 0; k < cluster->parts.at[i]->kernel_count; k++, kernels++)
            time += cluster->parts.at[i]->kernels[k].nanoseconds;
    if (cluster->node_count)
        mem_text_format(&text, "%s, ", report_count(r, cluster->node_count, "node"));
    if (cluster->refusal)
        mem_text_format(&text, "run by TensorFlow, since it does not compile: %s.",
                        cluster->refusal);
    else if (cluster->parts.count)
        mem_text_format(&text, "%s, %s.", report_count(r, kernels, "kernel"), report_time(r, time));
    else
        mem_text_format(&text, "no kernel ran.");
    if (cause)
        mem_text_format(&text, " It is apart from an earlier one since it waits for %s%s%s.",
                        cause->name, *cause->source ? " at " : "", cause->source);
    return text.data;
}

const char *report_about_part(const report *r, const report_part *part)
{
    return mem_format(r->arena, "%s of %s, on %s (%s). Workspace %s, results %s.%s%s%s",
                      report_count(r, part->runs, "run"),
                      report_count(r, part->kernel_count, "kernel"),
                      report_count(r, part->threads, "thread"), part->target,
                      report_bytes(r, part->workspace_bytes), report_bytes(r, part->output_bytes),
                      *part->cut ? " It is apart since " : "", part->cut, *part->cut ? "." : "");
}

static int by_falling_time(const void *left, const void *right)
{
    const report_kernel *a = *(report_kernel *const *)left, *b = *(report_kernel *const *)right;

    if (a->nanoseconds == b->nanoseconds)
        return a->number - b->number;
    return a->nanoseconds < b->nanoseconds ? 1 : -1;
}

/* A node is counted only when `counts` is set; otherwise it just opens its group. */
static void group_node(const report *r, report_summary *s, map *places, const report_node *node,
                       bool counts)
{
    const char *key = mem_format(r->arena, "%s\n%s\n%s", node->op, node->why, node->source);
    report_group **group = (report_group **)map_slot(places, key, strlen(key));

    if (!*group) {
        *group = &s->left.at[s->left.count++];
        (*group)->first = node;
    }
    (*group)->count += counts;
}

static void group_left(const report *r, report_summary *s)
{
    map places = {.arena = r->arena};

    s->left.at = MEM_NEW(r->arena, report_group, r->left.count);
    for (int i = 0; i < r->clusters.count; i++)
        if (r->clusters.at[i]->waits_for && r->clusters.at[i]->waits_for->why)
            group_node(r, s, &places, r->clusters.at[i]->waits_for, false);
    for (int i = 0; i < r->left.count; i++)
        group_node(r, s, &places, r->left.at[i], true);
}

static const char *headline_of(const report *r, const report_summary *s)
{
    mem_text text = {.arena = r->arena};
    int64_t nodes = 0;

    for (int i = 0; i < r->clusters.count; i++)
        nodes += r->clusters.at[i]->node_count;
    if (nodes || r->left.count)
        mem_text_format(&text, "%s in %s, and %d left to TensorFlow. ",
                        report_count(r, nodes, "node"),
                        report_count(r, r->clusters.count, "cluster"), r->left.count);
    mem_text_format(&text, "%s, %s in all. Planned workspace %s.",
                    report_count(r, r->kernels.count, "kernel"), report_time(r, s->nanoseconds),
                    report_bytes(r, s->workspace_bytes));
    return text.data;
}

report_summary report_summarize(const report *r)
{
    report_summary s = {.rank = MEM_NEW(r->arena, int, r->kernels.count),
                        .slowest = MEM_NEW(r->arena, report_kernel *, r->kernels.count)};

    for (int i = 0; i < r->kernels.count; i++) {
        const report_kernel *kernel = s.slowest[i] = r->kernels.at[i];
        s.nanoseconds += kernel->nanoseconds;
        if (kernel->live_bytes > s.peak_bytes) {
            s.peak = kernel;
            s.peak_bytes = kernel->live_bytes;
        }
    }
    if (r->kernels.count)
        qsort((void *)s.slowest, (size_t)r->kernels.count, sizeof(void *), by_falling_time);
    for (int i = 0; i < r->kernels.count; i++)
        s.rank[s.slowest[i]->number] = i;
    for (int i = 0; i < r->clusters.count; i++)
        for (int k = 0; k < r->clusters.at[i]->parts.count; k++)
            if (r->clusters.at[i]->parts.at[k]->workspace_bytes > s.workspace_bytes)
                s.workspace_bytes = r->clusters.at[i]->parts.at[k]->workspace_bytes;
    group_left(r, &s);
    s.headline = headline_of(r, &s);
    return s;
}

const report_kernel *report_most_live(const report *r, int column, int columns)
{
    int64_t count = r->kernels.count, first = count * column / columns;
    const report_kernel *most = r->kernels.at[first];

    for (int64_t i = first; i < count * (column + 1) / columns; i++)
        if (r->kernels.at[i]->live_bytes > most->live_bytes)
            most = r->kernels.at[i];
    return most;
}
