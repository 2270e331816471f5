/* The memory planner: offsets in one workspace, from lifetimes. */
#ifndef RUNTIME_PLAN_H
#define RUNTIME_PLAN_H

#include "base/arena.h"

typedef struct {
    int64_t bytes;   /* At most RUNTIME_MOST_BYTES. With 0, it needs no place. */
    int first, last; /* The times at which it is live, both included. */
    int64_t offset;
} runtime_temporary;

/* Sets aligned offsets at which no two that are live at one time overlap, and returns the bytes
 * that they span. Raises for lack of memory, now or for that many bytes. */
int64_t runtime_plan(mem_arena *scratch, int count, runtime_temporary *temporaries);

/* After runtime_plan, which gave `span`: looks for offsets that span less, whatever that costs in
 * warm caches, and returns the new span. */
int64_t runtime_tighten(mem_arena *scratch, int count, runtime_temporary *temporaries,
                        int64_t span);

/* Looks for offsets at which all temporaries of `least` bytes or more that share a place have one
 * middle. Each thread makes the same share of every tensor, so it then overwrites what is in its
 * own cache: always on two threads, and on more where the sizes are alike. Returns their span; or
 * 0, and changes nothing, if that would be over `most`. */
int64_t runtime_center(mem_arena *scratch, int count, runtime_temporary *temporaries, int64_t least,
                       int64_t most);

#endif
