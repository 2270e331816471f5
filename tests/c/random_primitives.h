/* Random graphs of primitives, of the forms that rewrite rules look for. */
#ifndef TESTS_RANDOM_PRIMITIVES_H
#define TESTS_RANDOM_PRIMITIVES_H

#include "graphs.h"

#include "passes/simplify.h"

typedef struct {
    ir_graph *g;
    ir_nodes made;
    /* It also makes what a rewrite keeps only node by node, or only nearly: sums and products of
     * floats, and the bits of a NaN or a subnormal. */
    bool is_bold;
} grower;

static inline const sym *random_size(const grower *w)
{
    const sym_table *sizes = w->g->context->sizes;
    int64_t which = graphs_random(6);

    return which < 2 ? sizes->symbols.at[which].symbol : ir_size(w->g, which - 1);
}

/* Its first node is an input of two unknown sizes, or else those sizes. */
static inline grower new_grower(mem_arena *arena, ir_dtype dtype)
{
    ir_context *context = ir_context_new(arena, arena);
    grower w = {ir_graph_new(context, true)};
    const sym *rows = sym_dimension(context->sizes, 0, 0, 3);
    ir_shape shape = {2, {rows, sym_dimension(context->sizes, 0, 1, 5)}};
    const ir_node *x = ops_shaped_input(w.g, dtype, &shape, false);

    if (graphs_random(3) == 0)
        x = ops_sizes(w.g, graphs_random(2) ? IR_I32 : IR_I64, &(ir_shape){1, {ir_size(w.g, 2)}},
                      shape.dim);
    VEC_PUSH(arena, &w.made, x);
    return w;
}

static inline const ir_node *recent(const grower *w)
{
    int reach = w->made.count < 3 || graphs_random(4) == 0 ? w->made.count : 2;

    return w->made.at[w->made.count - 1 - graphs_random(reach)];
}

/* Of up to two axes: special or small numbers, which may all be the same. */
static inline const ir_node *random_constant(const grower *w, ir_dtype dtype, int rank)
{
    ir_tensor t = {dtype, rank, {1 + graphs_random(3), 1 + graphs_random(4)}};
    bool is_uniform = graphs_random(3) == 0;
    size_t size = (size_t)ir_dtype_size(dtype);

    graphs_fill(w->g->context->lasting, &t, true);
    if (rank == 0)
        graphs_store_special(dtype, t.data, 0, graphs_random(GRAPHS_SPECIALS));
    for (int64_t i = 1; is_uniform && i < ir_tensor_count(&t); i++)
        memcpy((char *)t.data + (size_t)i * size, t.data, size);
    return ops_tensor(w->g, &t);
}

/* Some node of the dtype and the shape of x. */
static inline const ir_node *partner(const grower *w, const ir_node *x)
{
    ir_graph *g = w->g;
    const ir_node *y = recent(w);
    int64_t kind = graphs_random(8);

    if (kind < 2 && ir_same_shape(&y->shape, &x->shape))
        return ops_cast(g, y, x->dtype);
    if (kind == 2 && x->shape.rank)
        return ops_iota(g, x->dtype, &x->shape, (int)graphs_random(x->shape.rank));
    if (kind == 3)
        return pass_spread(g, ops_size(g, x->dtype, random_size(w)), x);
    if (kind >= 6)
        return pass_spread(g, random_constant(w, x->dtype, 0), x);
    return pass_spread(g, ops_scalar(g, x->dtype, (double)graphs_random(7) - 2), x);
}

static inline bool takes_dtype(ops_id op, ir_dtype dtype)
{
    const ir_op *row = &ops_table[op];

    if (row->dtype == ops_dtype_float)
        return ir_is_float(dtype);
    if (row->dtype == ops_dtype_integer)
        return ir_is_integer(dtype);
    if (row->dtype == ops_dtype_bits)
        return !ir_is_float(dtype);
    return row->dtype != ops_dtype_number || dtype != IR_BOOL;
}

static inline ops_id random_map_op(void)
{
    static const ops_id ops[] = {OP_ADD, OP_SUB,  OP_MUL,    OP_DIV,       OP_MOD,       OP_MIN,
                                 OP_MAX, OP_LT,   OP_LE,     OP_EQ,        OP_NE,        OP_AND,
                                 OP_OR,  OP_XOR,  OP_NOT,    OP_NEG,       OP_ABS,       OP_SHR,
                                 OP_SHL, OP_SIGN, OP_SELECT, OP_FLOOR_DIV, OP_FLOOR_MOD, OP_CAST};

    return ops[graphs_random(BASE_COUNT(ops))];
}

static inline ops_id random_op(void)
{
    static const ops_id ops[] = {OP_CAST,  OP_RESHAPE, OP_RESHAPE,  OP_TRANSPOSE, OP_BROADCAST,
                                 OP_SLICE, OP_SLICE,   OP_CONCAT,   OP_REDUCE,    OP_GATHER,
                                 OP_SCAN,  OP_BITCAST, OP_CONTRACT, OP_SCATTER};

    return graphs_random(3) ? ops[graphs_random(BASE_COUNT(ops))] : random_map_op();
}

static inline const ir_node *random_map(const grower *w, ops_id op, const ir_node *x)
{
    if (!takes_dtype(op, x->dtype))
        return x;
    if (ops_table[op].inputs == 1)
        return ops_emit(w->g, op, 1, &x, 0, NULL);

    const ir_node *y = partner(w, x);
    if (op == OP_SELECT) {
        const ir_node *condition = ops_cast(w->g, partner(w, x), IR_BOOL);
        return ops_select(w->g, condition, x, y);
    }
    if ((ops_table[op].traits & OP_COMMUTES) && graphs_random(4) == 0) {
        const ir_node *twin = ops_binary(w->g, op, y, x);
        const ir_node *own = ops_binary(w->g, op, x, y);
        return ops_binary(w->g, OP_MAX, twin, own);
    }
    return graphs_random(2) ? ops_binary(w->g, op, x, y) : ops_binary(w->g, op, y, x);
}

/* Merges an axis into the next, or puts an axis of size 1 before it. */
static inline const ir_node *random_reshape(const grower *w, const ir_node *x, int axis)
{
    bool merges = axis + 1 < x->shape.rank && (x->shape.rank > 3 || graphs_random(2));
    ir_shape shape = {0};

    for (int d = 0; d < x->shape.rank; d++) {
        if (d == axis && !merges && x->shape.rank < 5)
            ir_shape_push(&shape, ir_size(w->g, 1));
        if (d == axis + 1 && merges)
            shape.dim[axis] = sym_mul(x->shape.dim[axis], x->shape.dim[d]);
        else
            ir_shape_push(&shape, x->shape.dim[d]);
    }
    return ops_reshape(w->g, x, &shape);
}

/* With an axis of size 1 in that place. */
static inline const ir_node *with_one_at(const grower *w, const ir_node *x, int axis)
{
    ir_shape shape = {0};

    for (int d = 0; d <= x->shape.rank; d++)
        ir_shape_push(&shape, d == axis ? ir_size(w->g, 1) : x->shape.dim[d - (d > axis)]);
    return ops_reshape(w->g, x, &shape);
}

static inline const ir_node *random_broadcast(const grower *w, const ir_node *x, int axis)
{
    if (x->shape.rank < 4 && graphs_random(2))
        x = with_one_at(w, x, axis);

    ir_shape shape = x->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = sym_is(shape.dim[d], 1) ? random_size(w) : shape.dim[d];
    return ops_broadcast(w->g, x, &shape);
}

static inline const ir_node *random_slice(const grower *w, const ir_node *x, int axis)
{
    const sym *length = x->shape.dim[axis], *zero = ir_size(w->g, 0);
    const sym *start = graphs_random(2) ? zero : sym_min(random_size(w), length);
    const sym *size = sym_sub(length, start);

    switch (graphs_random(4)) {
    case 0: return ops_slice(w->g, x, axis, sym_plus(length, -1), size, -1);
    case 1: return ops_slice(w->g, x, axis, start, sym_ceil_div(size, ir_size(w->g, 2)), 2);
    case 2: return ops_slice(w->g, x, axis, start, size, 1);
    default: return ops_slice(w->g, x, axis, start, sym_min(size, random_size(w)), 1);
    }
}

static inline const ir_node *random_concat(const grower *w, const ir_node *x, int axis)
{
    const ir_node *parts[] = {random_slice(w, x, axis), x, NULL};
    const sym *cut = sym_min(random_size(w), x->shape.dim[axis]);

    parts[2] = partner(w, x);
    if (graphs_random(4) == 0) {
        parts[0] = ops_slice(w->g, x, axis, ir_size(w->g, 0), cut, 1);
        parts[1] = ops_slice(w->g, x, axis, cut, sym_sub(x->shape.dim[axis], cut), 1);
    }
    return ops_concat(w->g, 2 + (int)graphs_random(2), parts, axis);
}

static inline const ir_node *random_product(const grower *w, const ir_node *x)
{
    if (x->dtype == IR_BOOL || (ir_is_float(x->dtype) && !w->is_bold) || x->shape.rank < 2)
        return x;
    if (x->shape.rank == 2 && graphs_random(3)) {
        ir_shape batch = {3, {random_size(w), x->shape.dim[0], x->shape.dim[1]}};
        x = w->is_bold ? ops_shaped_input(w->g, x->dtype, &batch, false)
                       : ops_broadcast(w->g, x, &batch);
    }

    int rank = x->shape.rank;
    ir_shape shape = x->shape;
    shape.dim[rank - 2] = shape.dim[rank - 1];
    shape.dim[rank - 1] = random_size(w);
    return ops_contract(w->g, x,
                        w->is_bold ? ops_shaped_input(w->g, x->dtype, &shape, false)
                                   : ops_iota(w->g, x->dtype, &shape, (int)graphs_random(rank)));
}

static inline const ir_node *random_indices(const grower *w, const sym *count)
{
    const ir_node *run = ops_iota(w->g, IR_I32, &(ir_shape){1, {count}}, 0);

    return graphs_random(2) ? run : partner(w, run);
}

static inline const ir_node *random_scatter(const grower *w, const ir_node *x)
{
    static const ops_id combiners[] = {OP_COPY, OP_ADD, OP_MUL, OP_MIN, OP_MAX};
    ops_id combine = combiners[ir_dtype_size(x->dtype) < 4 ? 0 : graphs_random(5)];

    if (x->shape.rank != 2)
        return x;

    const ir_node *indices = random_indices(w, x->shape.dim[0]);
    const ir_node *other =
        w->is_bold ? ops_shaped_input(w->g, x->dtype, &x->shape, false) : partner(w, x);
    return ops_scatter(w->g, combine, other, indices, x);
}

static inline const ir_node *random_bitcast(const grower *w, const ir_node *x)
{
    for (int trial = 0; trial < 8; trial++) {
        ir_dtype to = (ir_dtype)graphs_random(IR_NONE);
        bool is_plain = ir_is_integer(to) && ir_is_integer(x->dtype);

        if (ir_dtype_size(to) == ir_dtype_size(x->dtype) && to != IR_BOOL && x->dtype != IR_BOOL &&
            (is_plain || w->is_bold))
            return ops_bitcast(w->g, x, to);
    }
    return x;
}

/* A node of that op on x; or x, if it does not suit the op. */
static inline const ir_node *grow(const grower *w, ops_id op, const ir_node *x)
{
    ir_graph *g = w->g;
    int rank = x->shape.rank, axis = (int)graphs_random(rank);
    int64_t perm[IR_MAX_RANK] = {0, 1, 2, 3, 4, 5}, other = graphs_random(rank);
    bool adds = ir_is_integer(x->dtype) || (ir_is_float(x->dtype) && w->is_bold);
    ops_id combine =
        adds && graphs_random(2) ? OP_ADD + 2 * !graphs_random(4) : OP_MIN + graphs_random(2);

    switch (op) {
    case OP_CAST: return ops_cast(g, x, (ir_dtype)graphs_random(IR_NONE));
    case OP_BITCAST: return random_bitcast(w, x);
    case OP_RESHAPE: return random_reshape(w, x, axis);
    case OP_TRANSPOSE:
        perm[axis] = other;
        perm[other] = axis;
        return ops_transpose(g, x, perm);
    case OP_BROADCAST: return random_broadcast(w, x, axis);
    case OP_SLICE: return random_slice(w, x, axis);
    case OP_CONCAT: return random_concat(w, x, axis);
    case OP_REDUCE:
        return ops_reduce(g, combine, x, 1U << axis | (graphs_random(4) ? 0 : 1U << other));
    case OP_GATHER:
        if (x->shape.dim[axis]->low < 1)
            return x;
        return ops_gather(g, x, random_indices(w, random_size(w)), axis, 0);
    case OP_SCAN:
        return x->dtype == IR_BOOL ? x : ops_scan(g, OP_ADD, x, axis, other & 1, graphs_random(2));
    case OP_CONTRACT: return random_product(w, x);
    case OP_SCATTER: return random_scatter(w, x);
    case OP_CONST: return random_constant(w, x->dtype, 2);
    default: return random_map(w, op, x);
    }
}

#endif
