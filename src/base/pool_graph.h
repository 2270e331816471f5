/* A graph of tasks, run on the pool without barriers.
 *
 * Tasks come in stages, such as the tiles of one kernel, and a stage's tasks are dealt to the seats
 * in contiguous shares. A seat runs its own tasks as they become ready, the earliest stage first.
 * Only when none is ready does it steal, so any one seat can finish the graph alone.
 *
 * The edges are not listed, since there would be too many. A task covers a range of its stage's
 * points, such as rows, and a need maps those to the points of an earlier stage. */
#ifndef BASE_POOL_GRAPH_H
#define BASE_POOL_GRAPH_H

#include "base/pool.h"

#include <stdbool.h>

enum { POOL_MOST_IN_SHARE = 64, POOL_SHARES_PER_LOOK = 8 };

/* Both included. Neither falls from one task to the next. */
typedef struct {
    int64_t first, last;
} pool_range;

/* Point p needs the points from p * scale + low to p * scale + high of that stage. */
typedef struct {
    int stage;
    bool is_whole; /* Or else all of it. Then neither stage must have points. */
    double scale, low, high;
} pool_need;

typedef struct {
    int tasks; /* From 1 to POOL_MOST_IN_SHARE for each seat. */
    int home;  /* The seat of the first share. Fewer tasks than seats are spread evenly. */
    int need_count;
    const pool_need *needs;   /* By falling stage. */
    const pool_range *points; /* Of each task. */
} pool_stage;

typedef struct {
    int seats, stage_count;
    int window; /* A stage also waits for all that are more than this many before it. */
    const pool_stage *stages;
} pool_graph;

typedef struct {
    int stage, task;
} pool_place;

/* One run of a graph. */
typedef struct {
    const pool_graph *graph;
    struct pool_cursor *cursors;
    struct pool_tally *tallies;
    struct pool_claims *claims;
} pool_board;

/* The board lives in that much memory, which is aligned to POOL_LINE. */
int64_t pool_board_bytes(const pool_graph *graph);
pool_board pool_board_start(const pool_graph *graph, void *memory);

typedef void pool_graph_task(void *context, pool_place place, int seat);

/* Returns when all tasks have ended. */
void pool_run_graph(const pool_board *board, pool_graph_task *task, void *context);

/* The steps of that, for playing a run through. A thief looks at a few shares each time. */
bool pool_claim_own(const pool_board *board, int seat, pool_place *place);
bool pool_steal(const pool_board *board, int seat, pool_place *place);
void pool_end_task(const pool_board *board, pool_place place);

/* The tasks of the need's stage that a task waits for. The range may be empty. */
pool_range pool_needed_tasks(const pool_graph *graph, pool_place place, const pool_need *need);

#endif
