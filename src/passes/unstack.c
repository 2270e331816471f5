/* A loop that takes a state apart along an axis, and stacks the new parts, carries the parts
 * instead. A decoder's cache of all layers' keys and values is such a state; its parts can then be
 * updated in place. */
#include "ops/lower.h"
#include "passes/flow.h"
#include "passes/steps.h"

/* Element i of a constant vector of that many integers, or -1. */
static int64_t constant_at(const ir_node *n, int count, int i)
{
    const ir_tensor *t =
        ops_is(n, OP_CONST) ? ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor : NULL;

    if (!t || t->rank != 1 || t->dim[0] != count || !ir_is_integer(t->dtype))
        return -1;
    return ir_load_integer(t->dtype, t->data, i);
}

/* k, if the slice is x[:, ..., k] or x[:, ..., k, ...] with k on that axis; or else below 0. */
static int64_t index_of_slice(const ir_node *n, int axis)
{
    int64_t ellipsis = ir_int(n, "ellipsis_mask", 0), before = (INT64_C(1) << axis) - 1;
    int count = axis + 1 + (ellipsis != 0);

    if ((ellipsis && ellipsis != INT64_C(2) << axis) || ir_int(n, "new_axis_mask", 0) ||
        ir_int(n, "shrink_axis_mask", 0) != before + 1 || ir_int(n, "begin_mask", 0) != before ||
        ir_int(n, "end_mask", 0) != before)
        return -1;
    for (int i = 0; i <= axis; i++)
        if (constant_at(n->in[3], count, i) != 1)
            return -1;
    return constant_at(n->in[1], count, axis);
}

/* Which part of its first input, a stack like that one, the node is; or below 0. */
static int64_t part_of(const ir_node *n, const ir_node *stack)
{
    int axis = (int)ir_int(stack, "axis", 0);

    if (ops_is(n, OP_UNSTACK) && ir_int(n, "axis", 0) == axis &&
        ir_int(n, "results", 1) == stack->input_count)
        return ir_int(n, "result", 0);

    int64_t index = ops_is(n, OP_STRIDED_SLICE) ? index_of_slice(n, axis) : -1;
    return index < stack->input_count ? index : -1;
}

static bool is_updated(const ir_node *n)
{
    for (int i = 0; ops_is(n, OP_STACK) && i < n->input_count; i++)
        if (is_updated(n->in[i]))
            return true;
    return ops_is(n, OP_UPDATE_SLICE);
}

static bool comes_apart(const ir_graph *body, const bool *live, int state)
{
    const ir_node *whole = body->inputs.at[state], *stack = body->outputs.at[state];
    int64_t axis = ops_is(stack, OP_STACK) ? ir_int(stack, "axis", 0) : -1;

    if (axis < 0 || axis >= IR_MAX_RANK || !is_updated(stack))
        return false;
    for (int i = 0; i < body->outputs.count; i++)
        if (body->outputs.at[i] == whole)
            return false;
    for (int id = 0; id < body->nodes.count; id++) {
        const ir_node *n = body->nodes.at[id];
        for (int i = 0; live[id] && i < n->input_count; i++)
            if (n->in[i] == whole && (i > 0 || (!ops_is(n, OP_SHAPE_OF) && part_of(n, stack) < 0)))
                return false;
    }
    return true;
}

static const ir_node *vector_of(ir_graph *g, ir_dtype dtype, int64_t value)
{
    int64_t element;

    ir_store_integer(dtype, &element, 0, value);
    return ops_constant_vector(g, dtype, 1, &element);
}

/* The shape of the whole, from that of a part. */
static const ir_node *whole_shape(ir_graph *g, const ir_node *part, const ir_node *stack,
                                  ir_dtype dtype)
{
    const ir_node *shape = ops_emit(g, OP_SHAPE_OF, 1, &part, 1, &IR_DTYPE("dtype", dtype));
    const ir_node *start = vector_of(g, dtype, 0), *rest = vector_of(g, dtype, -1);
    const ir_node *axis = vector_of(g, dtype, ir_int(stack, "axis", 0)), *in[4];

    in[0] = ops_emit(g, OP_CROP, 3, (const ir_node *[]){shape, start, axis}, 0, NULL);
    in[1] = vector_of(g, dtype, stack->input_count);
    in[2] = ops_emit(g, OP_CROP, 3, (const ir_node *[]){shape, axis, rest}, 0, NULL);
    in[3] = ops_integer(g, IR_I32, 0);
    return ops_emit(g, OP_JOIN, 4, in, 0, NULL);
}

/* Adds an input for each part, and enters what stands for the readers of the state. */
static void add_parts(ir_graph *g, const ir_graph *old, const ir_node **image, int state)
{
    const ir_node *whole = old->inputs.at[state], *stack = old->outputs.at[state];
    int first = g->inputs.count;

    g->origin = stack->origin;
    for (int i = 0; i < stack->input_count; i++)
        ops_input(g, whole->dtype, IR_UNKNOWN, NULL, false);
    for (int id = 0; id < old->nodes.count; id++) {
        const ir_node *n = old->nodes.at[id];
        if (!n->input_count || n->in[0] != whole)
            continue;
        if (ops_is(n, OP_SHAPE_OF))
            image[id] = whole_shape(g, g->inputs.at[first], stack, n->dtype);
        else if (part_of(n, stack) >= 0)
            image[id] = g->inputs.at[first + part_of(n, stack)];
    }
}

/* That the initial value has as many parts is a guess, which TensorFlow's tracing nearly assures.
 */
static const ir_node *initial_part(ir_graph *g, const ir_node *whole, const ir_node *stack, int i)
{
    ir_attr attrs[] = {IR_INT("axis", ir_int(stack, "axis", 0)), IR_INT("result", i),
                       IR_INT("results", stack->input_count), IR_INT("guessed", 1)};

    return ops_emit(g, OP_UNSTACK, 1, &whole, BASE_COUNT(attrs), attrs);
}

/* The old states only pass through, for the pass `flow` to drop. */
static const ir_node *unstack_loop(ir_graph *g, const ir_node *loop, const ir_node **results)
{
    mem_arena *arena = g->context->scratch;
    const ir_graph *old = pass_body(loop);
    const bool *live = pass_live(arena, old);
    VEC(int) states = {0};

    for (int i = 1; i < loop->input_count; i++)
        if (comes_apart(old, live, i))
            VEC_PUSH(arena, &states, i);
    if (!states.count)
        return ir_emit(g, loop);

    const ir_node **image;
    ir_graph *body = pass_graph_like(old, &image);
    ir_nodes in = {0};
    for (int i = 0; i < loop->input_count; i++)
        VEC_PUSH(arena, &in, loop->in[i]);
    for (int i = 0; i < states.count; i++)
        add_parts(body, old, image, states.at[i]);
    body->outputs = pass_inline(body, old, image);
    for (int i = 0; i < states.count; i++) {
        const ir_node *stack = body->outputs.at[states.at[i]];
        body->outputs.at[states.at[i]] = body->inputs.at[states.at[i]];
        for (int k = 0; k < stack->input_count; k++) {
            const ir_node *part = initial_part(g, loop->in[states.at[i]], stack, k);
            VEC_PUSH(arena, &in, part);
            VEC_PUSH(arena, &body->outputs, stack->in[k]);
        }
    }

    ir_node wider = {loop->op, .input_count = in.count, .attr_count = 1, .in = in.at,
                     .attrs = &(ir_attr){"body", IR_ATTR_GRAPH, .graph = body}};
    const ir_node **parts = MEM_NEW(arena, const ir_node *, in.count);
    const ir_node *made = unstack_loop(g, &wider, parts);
    for (int i = loop->input_count; i < in.count; i++)
        parts[i] = parts[i] ? parts[i] : pass_result(g, made, i);
    for (int i = 0; i < loop->input_count; i++)
        results[i] = parts[i];
    for (int i = 0, first = loop->input_count; i < states.count; i++) {
        ir_node stack = *old->outputs.at[states.at[i]];
        results[states.at[i]] =
            ops_emit(g, OP_STACK, stack.input_count, parts + first, stack.attr_count, stack.attrs);
        first += stack.input_count;
    }
    return made;
}

const ir_graph *pass_unstack(const ir_graph *g, const pass_options *options)
{
    return pass_rewrite_loops(g, unstack_loop);
}
