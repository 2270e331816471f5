#include "runtime/tiles.h"

enum {
    VECTOR_UNIT = KERNEL_SQUARE,
    MOST_PARTS = 1 << 20, /* Of one axis, so that no product of two overflows. */
};

static int64_t ceil_div(int64_t a, int64_t b)
{
    return (a - 1) / b + 1;
}

/* Makes tiles about square, or as large as that if the other axis is too short. */
static void cut_for_cache(runtime_axis *axis, const runtime_axis *other)
{
    int64_t units_per_tile = ceil_div(VECTOR_UNIT, other->extent);
    int64_t parts = base_min(ceil_div(axis->units, units_per_tile), MOST_PARTS);

    if (parts > axis->parts)
        axis->parts = parts;
}

int64_t runtime_cut(const kernel_nest *nest, runtime_axis *axes, int64_t wanted)
{
    /* Outer axes go first: tiles are then contiguous, and kernels over the same rows give each
     * thread the same ones. */
    for (int d = 0; d < nest->rank; d++) {
        runtime_axis *axis = &axes[d];
        axis->unit = d == nest->vector_axis || d == nest->transposed_axis ? VECTOR_UNIT : 1;
        axis->units = ceil_div(axis->extent, axis->unit);
        axis->parts = nest->turned_count ? axis->units : base_min(axis->units, wanted);
        wanted = ceil_div(wanted, axis->parts);
    }
    if (nest->transposed_axis >= 0 && nest->vector_axis >= 0) {
        cut_for_cache(&axes[nest->vector_axis], &axes[nest->transposed_axis]);
        cut_for_cache(&axes[nest->transposed_axis], &axes[nest->vector_axis]);
    }

    int64_t tiles = 1;
    for (int d = 0; d < nest->rank; d++)
        tiles *= axes[d].parts;
    return tiles;
}

void runtime_tile(int rank, const runtime_axis *axes, int64_t number, int64_t *bounds)
{
    for (ptrdiff_t d = rank - 1; d >= 0; d--) {
        const runtime_axis *axis = &axes[d];
        bounds[2 * d] = 0;
        bounds[2 * d + 1] = axis->extent;
        if (axis->parts == 1)
            continue;

        int64_t part = number % axis->parts;
        number /= axis->parts;
        bounds[2 * d] = axis->unit * base_share(axis->units, axis->parts, part);
        if (part + 1 < axis->parts)
            bounds[2 * d + 1] = axis->unit * base_share(axis->units, axis->parts, part + 1);
    }
}
