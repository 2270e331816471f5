/* Composites that pass a value on, keep an order, or raise. */
#include "ops/lower.h"

const ir_node *ops_lower_identity(ir_graph *g, const ir_node *n)
{
    return n->in[0];
}

const ir_node *ops_lower_no_op(ir_graph *g, const ir_node *n)
{
    return ops_check(g, ops_integer(g, IR_BOOL, 1), "", 0, NULL, 0);
}

const ir_node *ops_lower_ensure_shape(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    if (!ir_find_attr(n, "shape"))
        return x;
    const ir_attr *expected = ir_need_attr(n, "shape", IR_ATTR_INTS);
    ops_need_rank(g, n, x, expected->count, "the tensor");
    for (int i = 0; i < expected->count; i++)
        if (expected->ints[i] != IR_UNKNOWN && !ops_ask_is(g, x->shape.dim[i], expected->ints[i]))
            ir_reject(g, n, "shape %s is not compatible with the expected size %lld of axis %d",
                      ops_shape_text(g, x), (long long)expected->ints[i], i);
    return x;
}

const ir_node *ops_lower_assert(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 1);
    ops_need_rank(g, n, n->in[0], 0, "the condition");
    int64_t most = ir_int(n, "summarize", 3);
    return ops_check(g, n->in[0], ir_string(n, "message", "assertion failed"), n->input_count - 1,
                     n->in + 1, most < 0 || most > INT32_MAX ? INT32_MAX : (int)most);
}

typedef struct {
    const char *name, *test;
} oddity;

/* Such as "Inf and NaN", for the oddities whose bits are set. */
static const char *list_oddities(ir_graph *g, const oddity *oddities, int count, unsigned set)
{
    mem_text text = {g->context->scratch};
    for (int i = 0, listed = 0; i < count; i++) {
        if (!(set >> i & 1))
            continue;
        bool is_last = set >> i == 1;
        const char *before = listed == 0 ? "" : !is_last ? ", " : listed == 1 ? " and " : ", and ";
        mem_text_format(&text, "%s%s", before, oddities[i].name);
        listed++;
    }
    return text.data;
}

/* The message names what was found, so there is a check for each set of findings. */
const ir_node *ops_lower_check_numerics(ir_graph *g, const ir_node *n)
{
    static const oddity plain[] = {{"Inf", "x: abs(x) == inf"}, {"NaN", "x: x != x"}};
    static const oddity signs[] = {
        {"-Inf", "x: x == -inf"}, {"+Inf", "x: x == inf"}, {"NaN", "x: x != x"}};
    const oddity *oddities = ir_int(n, "signs", 0) ? signs : plain;
    int count = oddities == signs ? BASE_COUNT(signs) : BASE_COUNT(plain);

    const ir_node *found = ops_integer(g, IR_I32, 0);
    for (int i = count - 1; i >= 0; i--) {
        const ir_node *any = ops_reduce_all(g, OP_MAX, ops_formula(g, oddities[i].test, n->in));
        found = OPS_FORMULA(g, "found any: found * 2 + cast(any)", found, any);
    }
    for (unsigned set = 1; set < 1U << count; set++) {
        const char *message =
            mem_format(g->context->scratch, "%s : Tensor had %s values",
                       ir_string(n, "message", ""), list_oddities(g, oddities, count, set));
        ops_check(g, ops_binary(g, OP_NE, found, ops_integer(g, IR_I32, set)), message, 0, NULL, 0);
    }
    return n->in[0];
}
