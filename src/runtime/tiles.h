/* Cutting a nest's box into tiles. */
#ifndef RUNTIME_TILES_H
#define RUNTIME_TILES_H

#include "base/numbers.h"
#include "kernel/program.h"

/* An axis is cut into `parts` runs of whole units, as equal as can be. */
typedef struct {
    int64_t extent, unit, units, parts;
} runtime_axis;

/* Given the extents, all above 0, cuts the axes into about `wanted` tiles, or into more where the
 * cache needs that. Returns their number. */
int64_t runtime_cut(const kernel_nest *nest, runtime_axis *axes, int64_t wanted);

/* The bounds of a tile, as a body takes them. Tiles are numbered in row-major order. */
void runtime_tile(int rank, const runtime_axis *axes, int64_t number, int64_t *bounds);

#endif
