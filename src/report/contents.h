/* The inside of a report. All its text is printable UTF-8. */
#ifndef REPORT_CONTENTS_H
#define REPORT_CONTENTS_H

#include "base/map.h"
#include "report/report.h"

/* One of the user's. */
typedef struct {
    const char *name;
    const char *op, *source; /* Empty if unknown. */
    const char *why;         /* It is left to the host; or NULL. */
} report_node;

typedef VEC(report_node *) report_nodes;
typedef VEC(const char *) report_lines;

typedef struct report_kernel {
    const char *name; /* As in traces and in perf. */
    const char *kind, *shape;
    const char *why;    /* It is apart from its sources; empty if it has none. */
    report_nodes nodes; /* The first is the one that sets the loops. */
    VEC(struct report_kernel *) sources;
    const struct report_kernel *chain; /* The first of those that run tile by tile with it. */
    int64_t runs, nanoseconds, bytes_read, bytes_written, flops; /* Over all its runs. */
    int64_t live_bytes; /* Of temporaries and results, while it runs. */
    int number;         /* In the whole report, from 0. */
} report_kernel;

/* A variant of a segment. Shapes and memory are those of the run with the most workspace. */
typedef struct {
    const char *cut; /* Empty if nothing is cut before it. */
    report_lines guards;
    int kernel_count, threads;
    report_kernel *kernels;
    int64_t runs, workspace_bytes, output_bytes;
    const char *target;
} report_part;

typedef struct {
    const char *name;
    int node_count;               /* 0 if no host has told. */
    const report_node *waits_for; /* Or NULL. */
    const char *refusal;          /* Why the host ran it, or NULL. */
    VEC(report_part *) parts;
} report_cluster;

struct report {
    mem_arena *arena;
    const char *title;
    report_lines facts; /* Labels and values in turn. */
    VEC(report_cluster *) clusters;
    VEC(report_kernel *) kernels; /* In the order of their first runs. */
    report_nodes nodes, left;
    map node_of, cluster_of, record_of;
};

/* These make one on first use. */
report_node *report_node_named(report *r, const char *name, const char *op);
report_cluster *report_cluster_named(report *r, const char *name);

/* summary.c: what the text and the page both say. New text is in the report's arena. */

/* Nodes that are left for one reason, with one op and one source line. */
typedef struct {
    const report_node *first;
    int count;
} report_group;

typedef struct {
    int64_t nanoseconds, workspace_bytes, peak_bytes;
    const report_kernel *peak; /* Or NULL. */
    int *rank;                 /* By a kernel's number: 0 for the slowest. */
    report_kernel **slowest;
    VEC(report_group) left; /* Those that a cluster waits for come first. */
    const char *headline;
} report_summary;

report_summary report_summarize(const report *r);

const char *report_time(const report *r, int64_t nanoseconds);
const char *report_bytes(const report *r, int64_t bytes);
const char *report_count(const report *r, int64_t count, const char *noun); /* "2 kernels" */
const char *report_rate(const report *r, const report_kernel *kernel);
const char *report_ops(const report *r, const report_kernel *kernel); /* "MatMul, 2 AddV2" */
const char *report_about_cluster(const report *r, const report_cluster *cluster);
const char *report_about_part(const report *r, const report_part *part);
double report_share(const report_summary *summary, const report_kernel *kernel); /* In percent. */

/* Of the kernels in one of a chart's columns, which are no more than the kernels. */
const report_kernel *report_most_live(const report *r, int column, int columns);

#endif
