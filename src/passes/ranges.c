#include "passes/ranges.h"

#include "base/numbers.h"
#include "ops/symbolic.h"
#include "ops/values.h"

/* Larger constants are not read; deeper chains of nodes not seen before are not followed. */
enum { LARGEST_READ = 1 << 16, DEEPEST = 64 };

static const pass_range anything = {INT64_MIN, INT64_MAX};

static pass_range whole_type(ir_dtype dtype)
{
    if (!ops_is_exact(dtype) || dtype == IR_U64)
        return anything;
    return (pass_range){ops_lowest(dtype), ops_highest(dtype)};
}

static pass_range either(pass_range a, pass_range b)
{
    return (pass_range){base_min(a.low, b.low), base_max(a.high, b.high),
                        a.ceiling == b.ceiling ? a.ceiling : NULL};
}

static pass_range truth(bool always, bool never)
{
    return (pass_range){always, !never || always};
}

/* The extremes of a sum, difference or product lie at the corners. */
static pass_range corners(ops_id op, pass_range a, pass_range b)
{
    pass_range r = {INT64_MAX, INT64_MIN};

    for (int corner = 0; corner < 4; corner++) {
        int64_t x = corner & 1 ? a.low : a.high, y = corner & 2 ? b.low : b.high, z;
        if (op == OP_ADD   ? __builtin_add_overflow(x, y, &z)
            : op == OP_SUB ? __builtin_sub_overflow(x, y, &z)
                           : __builtin_mul_overflow(x, y, &z))
            return anything;
        r = either(r, (pass_range){z, z});
    }
    return r;
}

static pass_range of_constant(const ir_tensor *tensor)
{
    int64_t count = ir_tensor_count(tensor);
    pass_range r = {INT64_MAX, INT64_MIN};

    if (count == 0 || count > LARGEST_READ)
        return anything;
    for (int64_t i = 0; i < count; i++) {
        int64_t value = ir_load_integer(tensor->dtype, tensor->data, i);
        r = either(r, (pass_range){value, value});
    }
    return r;
}

static pass_range of_sizes(const ir_node *n)
{
    const ir_attr *values = ir_need_attr(n, "values", IR_ATTR_SIZES);
    pass_range r = anything;

    for (int i = 0; i < values->count; i++) {
        pass_range own = {values->sizes[i]->low, values->sizes[i]->high, values->sizes[i]};
        r = i ? either(r, own) : own;
    }
    return r;
}

/* The size that every element of n is, or NULL. */
static const sym *uniform_size(const ir_node *n)
{
    while (ops_has(n, OP_VIEW))
        n = n->in[0];
    if (!ops_is(n, OP_SIZES))
        return NULL;

    /* A size too large for its tensor would have wrapped. */
    const ir_attr *values = ir_need_attr(n, "values", IR_ATTR_SIZES);
    pass_range type = whole_type(n->dtype), own = of_sizes(n);
    return values->count == 1 && own.low >= type.low && own.high <= type.high ? own.ceiling : NULL;
}

bool pass_always_le(pass_simplifier *s, const ir_node *a, const ir_node *b, int offset)
{
    pass_range x = pass_range_of(s, a), y = pass_range_of(s, b);

    if (!ops_is_exact(a->dtype) || (a->dtype == IR_U64 && (x.low < 0 || y.low < 0)))
        return false;
    if (offset ? x.high < y.low : x.high <= y.low)
        return true;

    const sym *limit = uniform_size(b);
    return x.ceiling && limit && sym_known_le(x.ceiling, sym_plus(limit, offset));
}

static pass_range of_comparison(pass_simplifier *s, const ir_node *n)
{
    const ir_node *a = n->in[0], *b = n->in[1];

    if (ops_is(n, OP_LT))
        return truth(pass_always_le(s, a, b, -1), pass_always_le(s, b, a, 0));
    if (ops_is(n, OP_LE))
        return truth(pass_always_le(s, a, b, 0), pass_always_le(s, b, a, -1));

    bool differ = pass_always_le(s, a, b, -1) || pass_always_le(s, b, a, -1);
    return truth(differ && ops_is(n, OP_NE), differ && ops_is(n, OP_EQ));
}

/* Of a reduce or a scan. */
static pass_range of_total(const ir_node *n, pass_range x)
{
    const ir_shape *shape = &n->in[0]->shape;
    int64_t axes = ops_is(n, OP_SCAN) ? 1 << ir_int(n, "axis", 0) : ir_int(n, "axes", 0);
    pass_range count = {1, 1};
    int64_t element = 0;

    for (int d = 0; d < shape->rank; d++)
        if (axes >> d & 1)
            count = corners(OP_MUL, count, (pass_range){shape->dim[d]->low, shape->dim[d]->high});
    if (ops_is(n, OP_SCAN) || ir_find_attr(n, "block") || count.low < 0)
        count.low = 0;
    if (ops_combiner(n) == OP_ADD)
        return corners(OP_MUL, x, count);
    if (ops_combiner(n) == OP_MUL || (n->dtype == IR_U64 && x.low < 0))
        return anything;

    ops_identity(ops_combiner(n), n->dtype, &element);
    int64_t identity = ir_load_integer(n->dtype, &element, 0);
    return count.low > 0 ? x : either(x, (pass_range){identity, identity});
}

static pass_range of_remainder(const ir_node *n, pass_range a, pass_range b)
{
    if (b.low < 0 || (ops_is(n, OP_MOD) && a.low < 0))
        return anything;

    const sym *divisor = b.low > 0 ? uniform_size(n->in[1]) : NULL;
    return (pass_range){0, base_max(b.high - 1, 0), divisor ? sym_plus(divisor, -1) : NULL};
}

static pass_range of_binary(const ir_node *n, pass_range a, pass_range b)
{
    ops_id op = ops_id_of(n);
    bool is_natural = a.low >= 0 && b.low >= 0;

    if (n->dtype == IR_BOOL && (op == OP_AND || op == OP_OR))
        op = op == OP_AND ? OP_MIN : OP_MAX;
    if (n->dtype == IR_U64 && !is_natural)
        return op == OP_FLOOR_MOD ? of_remainder(n, a, b) : anything;

    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL: return corners(op, a, b);
    case OP_MIN:
        return (pass_range){base_min(a.low, b.low), base_min(a.high, b.high),
                            b.ceiling ? b.ceiling : a.ceiling};
    case OP_MAX: {
        const sym *ceiling = b.high <= a.low ? a.ceiling : NULL;
        if (a.ceiling && b.high <= a.ceiling->low)
            ceiling = a.ceiling;
        return (pass_range){base_max(a.low, b.low), base_max(a.high, b.high), ceiling};
    }
    case OP_MOD:
    case OP_FLOOR_MOD: return of_remainder(n, a, b);
    case OP_DIV:
    case OP_FLOOR_DIV:
        return is_natural && b.low > 0 ? (pass_range){a.low / b.high, a.high / b.low} : anything;
    case OP_SHR: return a.low >= 0 ? (pass_range){0, a.high} : anything;
    case OP_AND:
        if (a.low < 0 && b.low < 0)
            return anything;
        return (pass_range){0, base_min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
    default: return anything;
    }
}

/* As if integers did not wrap. */
static pass_range unwrapped(pass_simplifier *s, const ir_node *n)
{
    pass_range a = n->input_count ? pass_range_of(s, n->in[0]) : anything;

    switch (ops_id_of(n)) {
    case OP_CONST: return of_constant(ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor);
    case OP_SIZES: return of_sizes(n);
    case OP_IOTA: {
        const sym *last = sym_plus(n->shape.dim[ir_int(n, "axis", 0)], -1);
        return (pass_range){0, base_max(last->high, 0), last};
    }
    case OP_TOP_K: {
        const sym *last = sym_plus(n->in[0]->shape.dim[n->shape.rank - 1], -1);
        return (pass_range){0, base_max(last->high, 0), last};
    }
    case OP_COPY:
    case OP_CAST:
    case OP_BITCAST:
    case OP_GATHER: return a;
    case OP_NOT: return n->dtype == IR_BOOL ? (pass_range){!a.high, !a.low} : anything;
    case OP_NEG: return corners(OP_SUB, (pass_range){0}, a);
    case OP_SELECT: return either(pass_range_of(s, n->in[1]), pass_range_of(s, n->in[2]));
    case OP_CONCAT:
        for (int i = 1; i < n->input_count; i++)
            a = either(a, pass_range_of(s, n->in[i]));
        return a;
    case OP_REDUCE:
    case OP_SCAN: return of_total(n, a);
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE: return of_comparison(s, n);
    default:
        if (ops_has(n, OP_MAP) && n->input_count == 2)
            return of_binary(n, a, pass_range_of(s, n->in[1]));
        return ops_has(n, OP_VIEW) ? a : anything;
    }
}

pass_range pass_range_of(pass_simplifier *s, const ir_node *n)
{
    mem_arena *arena = s->g->context->scratch;
    pass_range type = whole_type(n->dtype);

    if (!ops_is_exact(n->dtype) || s->range_depth > DEEPEST)
        return type;
    while (s->ranges.count <= n->id)
        VEC_PUSH(arena, &s->ranges, NULL);
    if (!s->ranges.at[n->id]) {
        s->range_depth++;
        pass_range r = unwrapped(s, n);
        s->range_depth--;

        bool fits = r.low >= type.low && r.high <= type.high && (n->dtype != IR_U64 || r.low >= 0);
        s->ranges.at[n->id] = mem_copy(arena, fits ? &r : &type, sizeof r);
    }
    return *s->ranges.at[n->id];
}

bool pass_is_run(pass_simplifier *s, const ir_node *n)
{
    /* A cast keeps the ceiling only if it keeps every value. */
    const sym *ceiling = pass_range_of(s, n).ceiling;

    while (ops_is(n, OP_RESHAPE) || ops_is(n, OP_CAST) || ops_is(n, OP_BITCAST))
        n = n->in[0];
    return ceiling && ops_is(n, OP_IOTA) && n->shape.dim[ir_int(n, "axis", 0)] == ir_count(s->g, n);
}
