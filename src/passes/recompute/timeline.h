/* A fusion plan as values in time: what recomputation chooses from, and judges its choices by.
 *
 * Each anchor is a value, and each bundle a time. A dropped value serves its readers up to a time,
 * and later readers get one copy of it, which is made just before the first of them. */
#ifndef PASSES_RECOMPUTE_TIMELINE_H
#define PASSES_RECOMPUTE_TIMELINE_H

#include "passes/fusion/plan.h"

enum { RECOMPUTE_NEVER = INT32_MAX };

typedef struct recompute_value {
    const ir_node *node;
    const fusion_group *group;
    VEC(struct recompute_value *) sources;
    int time;
    double bytes, cycles;
    bool is_part;   /* It lies in a concat's buffer, and is copied just when that is. */
    bool is_output; /* It takes no workspace. */
    bool must_stay; /* An output, a part, what a check reads, or the optimizer's work. */

    /* The choice. */
    bool is_dropped;
    int until;

    /* What recompute_play finds. */
    bool is_needed; /* Whether the original is still computed. */
    int again;      /* The time before which its copy is made, or RECOMPUTE_NEVER. */
    struct recompute_life {
        int first, last; /* In steps, which count copies too. */
    } original, copy;
} recompute_value;

typedef struct {
    const fusion_plan *plan;
    recompute_value *values, *end; /* In the order in which they run. */
    recompute_value **of;          /* By node id; NULL unless it is an anchor. */
    int length;                    /* In times. */

    /* What recompute_play finds. */
    double *live; /* The most bytes at each time, or while the copies before it are made. */
    double peak, cycles;

    struct recompute_moment *moments;
    double *changes;
} recompute_timeline;

/* Nothing is dropped, and it has been played. Sizes are the hints, or else typical ones. */
recompute_timeline recompute_timeline_of(const fusion_plan *plan, bool at_hints);

/* Works out what follows from the choices, in linear time. It allocates nothing. */
void recompute_play(recompute_timeline *t);

/* Each of these drops more values, and leaves the timeline played. */
void recompute_drop_regions(recompute_timeline *t);
void recompute_drop_to_fit(recompute_timeline *t, double budget); /* 0: there is none. */

#endif
