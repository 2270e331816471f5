/* Which bytes of a buffer each task of a step can touch. The bounds may be wide, but never narrow.
 *
 * A step's points are the positions on the first axes of its box, in row-major order. In a chain,
 * they are its rows. */
#ifndef RUNTIME_REACH_H
#define RUNTIME_REACH_H

#include "runtime/binding.h"

/* Point p touches only bytes from p * pitch + low up to p * pitch + high. pitch is not negative. */
typedef struct {
    double pitch, low, high;
} runtime_reach;

/* Whether the step is of a kind that has points. Nothing below is for others. */
bool runtime_has_points(const runtime_step *step);

/* The first and the last point of some of the step's tasks. */
pool_range runtime_points_of(const kernel_target *target, const runtime_step *step,
                             pool_range tasks);

/* False if nothing is known of how the step uses that buffer. */
bool runtime_reach_of(const runtime_step *step, int buffer, const int64_t *symbols,
                      runtime_reach *reach);

#endif
