/* Computes at compile time what does not depend on the inputs' data. */
#include "ops/values.h"
#include "passes/ranges.h"
#include "passes/steps.h"

#include <string.h>

/* The interpreter is slow, so kernels get whatever takes more steps than this. */
enum { MOST_STEPS = 1 << 16 };

static const ir_tensor *value_of(const ir_node *n)
{
    return ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor;
}

/* Of a constant shape. A double, so that it cannot overflow. */
static double count_of(const ir_node *n)
{
    double count = 1;

    for (int d = 0; d < n->shape.rank; d++)
        count *= (double)n->shape.dim[d]->low;
    return count;
}

/* These are smaller than the constants that they stand for, and cheaper to read. */
static bool is_compact(const ir_node *n)
{
    return !n->input_count || ops_is(n, OP_BROADCAST);
}

static const ir_node *empty_tensor(pass_simplifier *s, const ir_node *n)
{
    for (int d = 0; d < n->shape.rank; d++)
        if (sym_is(n->shape.dim[d], 0) && n->input_count && !pass_uniform(n))
            return pass_spread(s->g, ops_scalar(s->g, n->dtype, 0), n);
    return NULL;
}

static const ir_node *uniform_constant(pass_simplifier *s, const ir_node *n)
{
    const ir_tensor *tensor = value_of(n);
    size_t size = (size_t)ir_dtype_size(n->dtype), count = (size_t)ir_tensor_count(tensor);
    const char *bytes = tensor->data;

    if (count < 2 || memcmp(bytes, bytes + size, (count - 1) * size) != 0)
        return NULL;
    return pass_spread(s->g, ops_tensor(s->g, &(ir_tensor){n->dtype, .data = tensor->data}), n);
}

static const ir_node *reshaped_constant(pass_simplifier *s, const ir_node *n)
{
    ir_tensor tensor = {n->dtype, n->shape.rank, .data = value_of(n->in[0])->data};

    for (int d = 0; d < tensor.rank; d++)
        tensor.dim[d] = n->shape.dim[d]->low;
    return ops_has_constant_shape(n) ? ops_tensor(s->g, &tensor) : NULL;
}

/* The elements that a constant operand keeps in memory, or -1 if it is not constant. */
static double stored_count(const ir_node *n)
{
    const ir_node *source = ops_is(n, OP_BROADCAST) ? n->in[0] : n;

    if ((!ops_is(source, OP_CONST) && !ops_is(source, OP_IOTA)) || ops_mentions_symbols(n) ||
        ops_mentions_symbols(source))
        return -1;
    return ops_is(source, OP_CONST) ? count_of(source) : 0;
}

static bool is_worth_folding(const ir_node *n)
{
    /* These read only what they give, if the operand lies in memory already. */
    bool picks = ops_is(n, OP_SLICE) || ops_is(n, OP_GATHER);
    double stored = OPS_MAX_SYMBOLIC_VALUES;

    for (int i = 0; i < n->input_count; i++) {
        const ir_node *x = n->in[i];
        double own = stored_count(x);

        if (own < 0 || (count_of(x) > MOST_STEPS && !(picks && ops_is(x, OP_CONST))))
            return false;
        stored += own;
    }
    if (ops_mentions_symbols(n))
        return false;

    double steps = count_of(n);
    if (ops_is(n, OP_CONTRACT))
        steps *= (double)n->in[0]->shape.dim[n->shape.rank - 1]->low;
    return count_of(n) <= stored && count_of(n) <= MOST_STEPS && steps <= MOST_STEPS;
}

static ir_tensor evaluate(ir_graph *g, const ir_node *n)
{
    mem_arena *arena = g->context->scratch;

    if (ops_is(n, OP_CONST))
        return *value_of(n);

    ir_tensor *inputs = MEM_NEW(arena, ir_tensor, n->input_count);
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = evaluate(g, n->in[i]);
    return ops_evaluate(arena, g, n, inputs);
}

static const ir_node *constant_operands(pass_simplifier *s, const ir_node *n)
{
    if (is_compact(n) || n->dtype == IR_NONE || !is_worth_folding(n))
        return NULL;

    ir_tensor result = evaluate(s->g, n);
    size_t bytes = (size_t)ir_tensor_count(&result) * (size_t)ir_dtype_size(n->dtype);
    result.data = mem_copy(s->g->context->lasting, result.data, bytes);
    return ops_tensor(s->g, &result);
}

static const ir_node *known_sizes(pass_simplifier *s, const ir_node *n)
{
    ops_values values;

    if (is_compact(n) || !ops_has_constant_shape(n) || count_of(n) > OPS_MAX_SYMBOLIC_VALUES ||
        !ops_known_sizes(s->g, n, &values))
        return NULL;
    return ops_sizes(s->g, n->dtype, &n->shape, values.at);
}

static const ir_node *single_value(pass_simplifier *s, const ir_node *n)
{
    pass_range range = pass_range_of(s, n);

    if (range.low != range.high || pass_uniform(n))
        return NULL;
    return pass_spread(s->g, ops_integer(s->g, n->dtype, range.low), n);
}

static const ir_node *needless_clamp(pass_simplifier *s, const ir_node *n)
{
    for (int low = 0; low < 2; low++)
        if (pass_always_le(s, n->in[low], n->in[!low], 0))
            return n->in[ops_is(n, OP_MIN) ? low : !low];
    return NULL;
}

static const ir_node *needless_remainder(pass_simplifier *s, const ir_node *n)
{
    bool is_within =
        pass_range_of(s, n->in[0]).low >= 0 && pass_always_le(s, n->in[0], n->in[1], -1);

    return is_within ? n->in[0] : NULL;
}

/* The check of a run of indices then looks at sizes alone. */
static const ir_node *last_of_run(pass_simplifier *s, const ir_node *n)
{
    const sym *count = ir_count(s->g, n->in[0]);

    if (ops_combiner(n) != OP_MAX || !sym_is(ir_count(s->g, n), 1) || count->low < 1 ||
        !pass_is_run(s, n->in[0]))
        return NULL;
    return pass_spread(s->g, ops_size(s->g, n->dtype, sym_plus(count, -1)), n);
}

/* A check that becomes its own condition is no longer an effect. */
static const ir_node *passed_check(pass_simplifier *s, const ir_node *n)
{
    return pass_range_of(s, n->in[0]).low == 1 ? n->in[0] : NULL;
}

const pass_identity pass_fold_rules[] = {
    {"empty-tensor", "any", .build = empty_tensor},
    {"uniform-constant", "const", .build = uniform_constant},
    {"reshaped-constant", "reshape(const)", .build = reshaped_constant},
    {"constant-operands", "any", .build = constant_operands},
    {"known-sizes", "any", .dtypes = PASS_EXACT, .build = known_sizes},
    {"single-value", "any", .dtypes = PASS_EXACT, .build = single_value},
    {"needless-min", "min", .dtypes = PASS_EXACT, .build = needless_clamp},
    {"needless-max", "max", .dtypes = PASS_EXACT, .build = needless_clamp},
    {"needless-floor-mod", "floor_mod", .dtypes = PASS_INTEGER, .build = needless_remainder},
    {"last-of-run", "reduce", .dtypes = PASS_INTEGER, .build = last_of_run},
    {"passed-check", "check", .build = passed_check},
    {0},
};

const ir_graph *pass_fold(const ir_graph *g, const pass_options *options)
{
    return pass_simplify(g, pass_fold_rules, options);
}
