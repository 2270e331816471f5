#include "passes/levels.h"

#include "passes/position.h"

enum { MOST_LEVELS = KERNEL_MAX_WRAPS + 1 };

typedef struct {
    const sym *size, *stride;
} level;

/* The innermost first. An axis of size 1 has none. */
typedef struct {
    int count;
    level at[MOST_LEVELS];
} axis_levels;

typedef struct {
    const sym *offset;
    axis_levels axis[IR_MAX_RANK];
} layout;

static axis_levels single(const sym *size, const sym *stride)
{
    return (axis_levels){!sym_is(size, 1), {{size, stride}}};
}

static const sym *inner_stride(const ir_graph *g, const axis_levels *axis)
{
    return axis->count ? axis->at[0].stride : ir_size(g, 1);
}

/* All levels, the innermost first, with those joined that continue each other. */
static int flatten(const layout *l, int rank, level *flat)
{
    int count = 0;

    for (int d = rank - 1; d >= 0; d--)
        for (int i = 0; i < l->axis[d].count; i++) {
            level next = l->axis[d].at[i];
            if (count && sym_mul(flat[count - 1].size, flat[count - 1].stride) == next.stride)
                flat[count - 1].size = sym_mul(flat[count - 1].size, next.size);
            else
                flat[count++] = next;
        }
    return count;
}

static bool reshape(const ir_node *n, layout *l)
{
    level flat[IR_MAX_RANK * MOST_LEVELS], *next = flat;
    const level *end = flat + flatten(l, n->in[0]->shape.rank, flat);

    for (int d = n->shape.rank - 1; d >= 0; d--) {
        axis_levels *axis = &l->axis[d];
        axis->count = 0;
        for (const sym *left = n->shape.dim[d]; !sym_is(left, 1);) {
            if (next == end || axis->count == MOST_LEVELS)
                return false;

            const sym *beyond = sym_exact_div(left, next->size);
            if (beyond) {
                axis->at[axis->count++] = *next++;
                left = beyond;
                continue;
            }

            const sym *unused = sym_exact_div(next->size, left);
            if (!unused)
                return false;
            axis->at[axis->count++] = (level){left, next->stride};
            *next = (level){unused, sym_mul(next->stride, left)};
            break;
        }
    }
    return next == end;
}

static void transpose(const ir_node *n, layout *l)
{
    const int64_t *perm = ir_need_attr(n, "perm", IR_ATTR_INTS)->ints;
    layout before = *l;

    for (int d = 0; d < n->shape.rank; d++)
        l->axis[d] = before.axis[perm[d]];
}

static bool broadcast(const ir_graph *g, const ir_node *n, layout *l)
{
    for (int d = 0; d < n->shape.rank; d++) {
        if (sym_is(n->in[0]->shape.dim[d], 1))
            l->axis[d] = single(n->shape.dim[d], ir_size(g, 0));
        else if (n->in[0]->shape.dim[d] != n->shape.dim[d])
            return false;
    }
    return true;
}

static bool slice_or_window(const ir_graph *g, const ir_node *n, layout *l)
{
    int axis = (int)ir_int(n, "axis", 0);
    const sym *stride = inner_stride(g, &l->axis[axis]);
    const sym *start = ir_need_attr(n, "range", IR_ATTR_SIZES)->sizes[0];

    if (l->axis[axis].count > 1)
        return false;
    l->offset = sym_add(l->offset, sym_mul(start, stride));
    l->axis[axis] = single(n->shape.dim[axis], sym_times(stride, ir_int(n, "step", 1)));
    if (ops_is(n, OP_WINDOW)) {
        for (int d = n->shape.rank - 1; d > axis + 1; d--)
            l->axis[d] = l->axis[d - 1];
        l->axis[axis + 1] =
            single(n->shape.dim[axis + 1], sym_times(stride, ir_int(n, "dilation", 1)));
    }
    return true;
}

static bool is_dense(const ir_node *n, const ir_node *base)
{
    while (n != base && ops_is(n, OP_RESHAPE))
        n = n->in[0];
    return n == base;
}

static bool find_layout(const ir_graph *g, const ir_node *n, const ir_node *base, layout *l)
{
    const ir_shape *shape = &n->shape;

    if (is_dense(n, base)) {
        l->offset = ir_size(g, 0);
        for (int d = 0; d < shape->rank; d++)
            l->axis[d] = single(shape->dim[d], ir_product(g, shape, d + 1, shape->rank));
        return true;
    }
    if (!find_layout(g, n->in[0], base, l))
        return false;
    switch (ops_id_of(n)) {
    case OP_RESHAPE: return reshape(n, l);
    case OP_TRANSPOSE: transpose(n, l); return true;
    case OP_BROADCAST: return broadcast(g, n, l);
    case OP_SLICE:
    case OP_WINDOW: return slice_or_window(g, n, l);
    default: return false;
    }
}

static kernel_symbolic_wraps wraps_of(const axis_levels *axis)
{
    kernel_symbolic_wraps wraps = {0};

    for (int i = 0; i + 1 < axis->count; i++, wraps.count++) {
        const level *own = &axis->at[i];
        wraps.period[i] = i ? sym_mul(wraps.period[i - 1], own->size) : own->size;
        wraps.jump[i] = sym_sub(own[1].stride, sym_mul(own->size, own->stride));
    }
    return wraps;
}

bool pass_find_operand(const ir_graph *g, const ir_node *view, const ir_node *base, int which,
                       kernel_operand *operand)
{
    int row = view->shape.rank - 2;
    pass_strides strides = {0};
    layout l = {0};

    if (find_layout(g, view, base, &l)) {
        strides.offset = l.offset;
        for (int d = 0; d < view->shape.rank; d++) {
            bool may_wrap = which == 0 ? d >= row : d == row;
            if (l.axis[d].count > 1 && !may_wrap)
                return false;
            strides.stride[d] = inner_stride(g, &l.axis[d]);
        }
    } else {
        l = (layout){0};
        if (!pass_find_strides(g, view, base, &strides))
            return false;
    }

    *operand = (kernel_operand){.offset = strides.offset,
                                .row = strides.stride[row],
                                .column = strides.stride[row + 1],
                                .row_wraps = wraps_of(&l.axis[row]),
                                .column_wraps = wraps_of(&l.axis[row + 1])};
    for (int d = 0; d < row; d++)
        operand->batch[d] = strides.stride[d];
    return true;
}
