/* Calling a program's own functions. None of them is ever left by a raise: the public functions
 * that they call catch their own. */
#include "api/calls.h"
#include "api/graph.h"
#include "api/registry.h"
#include "api/tensors.h"
#include "ops/build.h"

#include <string.h>

enum { DEEPEST_LOWERING = 32 };
enum { HIDDEN_ATTRS = 2 }; /* Of a node with a lowering: dtype and result come first. */

static void heed(sw_status status, sw_error *error, const sw_node *node, const char *op)
{
    if (status == SW_OK)
        return;
    error->message[sizeof error->message - 1] = '\0';
    error_raise(status, "%s (%s): %s", node->name, op,
                *error->message ? error->message : "it failed, and does not say why");
}

static void take_step(sw_op_step *step, const sw_node *node, const char *op, sw_tensor *outputs)
{
    sw_error error;

    error.message[0] = '\0';
    if (step)
        heed(step(node, outputs, &error), &error, node, op);
}

/* Without data. Sizes that are not constants are unknown. */
static sw_tensor describe(const ir_node *x)
{
    sw_tensor tensor = {.dtype = x ? (sw_dtype)x->dtype : SW_FLOAT32,
                        .rank = x ? x->shape.rank : SW_UNKNOWN};

    for (int d = 0; d < tensor.rank; d++)
        tensor.shape[d] = sym_is_const(x->shape.dim[d]) ? x->shape.dim[d]->low : SW_UNKNOWN;
    return tensor;
}

static sw_node show_node(mem_arena *arena, const char *name, void *user, const import_call *call)
{
    sw_tensor *inputs = MEM_NEW(arena, sw_tensor, call->input_count);
    sw_node node = {name, user, call->input_count, call->output_count, .inputs = inputs};

    for (int i = 0; i < call->input_count; i++) {
        if (call->in[i] && call->in[i]->dtype >= IR_NONE)
            error_raise(SW_UNSUPPORTED, "%s (%s): input %d is not a tensor", name, call->op, i);
        inputs[i] = describe(call->in[i]);
    }
    node.attr_count = api_show_attrs(arena, call->attr_count, call->attrs, &node.attrs);
    return node;
}

static import_call call_of(const ir_node *n)
{
    const api_op *op = (const api_op *)n->op;
    int hidden = op->given.lower ? HIDDEN_ATTRS : 0;

    return (import_call){op->given.name, n->input_count,         op->given.output_count,
                         n->in,          n->attr_count - hidden, n->attrs + hidden};
}

static sw_tensor *like_first_input(mem_arena *arena, const sw_node *node)
{
    sw_tensor *outputs = MEM_NEW(arena, sw_tensor, node->output_count);

    for (int i = 0; i < node->output_count; i++) {
        outputs[i] = node->input_count ? node->inputs[0] : (sw_tensor){.dtype = SW_FLOAT32};
        outputs[i].data = NULL;
    }
    return outputs;
}

/* infer_types is asked without ranks each time, so that it always gives the same answer. */
static sw_tensor *infer(mem_arena *arena, const sw_op *op, const sw_node *node, bool with_shapes)
{
    sw_tensor *bare = MEM_NEW(arena, sw_tensor, node->input_count);
    sw_node view = *node;

    view.inputs = bare;
    for (int i = 0; i < node->input_count; i++)
        bare[i] = (sw_tensor){.dtype = node->inputs[i].dtype, .rank = SW_UNKNOWN};

    sw_tensor *types = like_first_input(arena, &view);
    take_step(op->infer_types, &view, op->name, types);
    if (!with_shapes)
        return types;

    sw_tensor *outputs = like_first_input(arena, node);
    for (int i = 0; i < node->input_count; i++) {
        bare[i] = node->inputs[i];
        bare[i].data = NULL;
    }
    for (int i = 0; i < node->output_count; i++)
        outputs[i].dtype = types[i].dtype;
    take_step(op->infer_shapes, &view, op->name, outputs);
    for (int i = 0; i < node->output_count; i++)
        outputs[i].dtype = types[i].dtype;
    return outputs;
}

/* Lowerings. */

/* An op that exists for its check has added that by now. */
static void keep_only_checks(ir_nodes *effects, int from)
{
    int count = from;

    for (int i = from; i < effects->count; i++)
        if (ops_is(effects->at[i], OP_CHECK))
            effects->at[count++] = effects->at[i];
    effects->count = count;
}

ir_nodes api_lower(const sw_registry *registry, sw_lowering *function, void *user, ir_graph *g,
                   const import_call *call)
{
    static _Thread_local int depth;
    mem_arena *arena = g->context->scratch;
    sw_graph graph = {.registry = registry, .building = g, .is_lowering = true};
    sw_node node = show_node(arena, g->origin.name, user, call);
    const sw_value **inputs = MEM_NEW(arena, const sw_value *, call->input_count);
    const sw_value **outputs = MEM_NEW(arena, const sw_value *, call->output_count);
    int effects = g->effects.count;
    sw_error error = {0};

    if (depth == DEEPEST_LOWERING)
        error_raise(SW_UNSUPPORTED, "%s (%s): lowerings nest over %d deep", node.name, call->op,
                    DEEPEST_LOWERING);
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = call->in[i] ? api_values_of(&graph, 1, &call->in[i]) : NULL;
    node.values = inputs;
    depth++;
    sw_status status = function(&node, &graph, outputs, &error);
    depth--;
    api_check(graph.failure.status == SW_OK, &graph.failure);
    heed(status, &error, &node, call->op);
    if (g->has_shapes)
        keep_only_checks(&g->effects, effects);

    ir_nodes results = {0};
    for (int i = 0; i < call->output_count; i++)
        VEC_PUSH(arena, &results, api_node_of(&graph, outputs[i], "an output of its lowering"));
    return results;
}

static bool agree(const sw_tensor *a, const sw_tensor *b)
{
    bool same = a->rank == b->rank;

    for (int d = 0; same && d < a->rank; d++)
        same = a->shape[d] == b->shape[d] || a->shape[d] < 0 || b->shape[d] < 0;
    return same || a->rank < 0;
}

static const ir_node *lower_own(ir_graph *g, const ir_node *n)
{
    mem_arena *arena = g->context->scratch;
    const api_op *op = (const api_op *)n->op;
    import_call call = call_of(n);
    sw_node node = show_node(arena, n->origin.name, op->given.user, &call);
    int result = (int)ir_int(n, "result", 0);
    sw_tensor promised = infer(arena, &op->given, &node, true)[result];

    api_read_description(&promised, node.name);

    ir_nodes values = api_lower(op->registry, op->given.lower, op->given.user, g, &call);
    ERROR_ASSERT(result >= 0 && result < values.count);

    const ir_node *value = values.at[result];
    sw_tensor made = describe(value);
    if (value->dtype != n->dtype || (op->given.infer_shapes && !agree(&promised, &made)))
        error_raise(SW_INVALID_ARGUMENT,
                    "%s (%s): its lowering gives output %d as %s %s, but its inference as %s %s",
                    node.name, call.op, result, sw_dtype_name(made.dtype),
                    api_shape_text(arena, made.rank, made.shape, NULL),
                    sw_dtype_name(promised.dtype),
                    api_shape_text(arena, promised.rank, promised.shape, NULL));
    return value;
}

/* Kernels. A loop may call one very often, so each call has an arena of its own. */

typedef struct {
    const ir_node *n;
    const ir_tensor *inputs;
    ir_tensor *outputs;
} kernel_call;

static sw_node show_kernel_call(mem_arena *arena, const kernel_call *k)
{
    import_call call = call_of(k->n);
    sw_node node =
        show_node(arena, k->n->origin.name, ((const api_op *)k->n->op)->given.user, &call);

    for (int i = 0; i < node.input_count; i++)
        ((sw_tensor *)node.inputs)[i] = api_show_tensor(NULL, &k->inputs[i]);
    return node;
}

static void describe_outputs(mem_arena *arena, void *state)
{
    const kernel_call *k = state;
    const sw_op *op = &((const api_op *)k->n->op)->given;
    sw_node node = show_kernel_call(arena, k);
    sw_tensor *outputs = infer(arena, op, &node, true);

    for (int i = 0; i < node.output_count; i++) {
        outputs[i].data = outputs; /* Any will do, to have the rest checked. */
        k->outputs[i] = api_read_tensor(&outputs[i], node.name);
    }
}

static void compute_outputs(mem_arena *arena, void *state)
{
    const kernel_call *k = state;
    const sw_op *op = &((const api_op *)k->n->op)->given;
    sw_node node = show_kernel_call(arena, k);
    sw_tensor *outputs = MEM_NEW(arena, sw_tensor, node.output_count);

    for (int i = 0; i < node.input_count; i++) /* A weight may lie at any address in its file. */
        if ((uintptr_t)k->inputs[i].data % (uintptr_t)ir_dtype_size(k->inputs[i].dtype))
            ((sw_tensor *)node.inputs)[i].data =
                mem_copy(arena, k->inputs[i].data, api_tensor_bytes(&k->inputs[i]));
    for (int i = 0; i < node.output_count; i++)
        outputs[i] = api_show_tensor(NULL, &k->outputs[i]);
    take_step(op->kernel, &node, op->name, outputs);
}

static void describe_kernel(const ir_node *n, const ir_tensor *inputs, ir_tensor *outputs)
{
    sw_error error;

    api_check(!api_call(describe_outputs, &(kernel_call){n, inputs, outputs}, &error), &error);
}

static void compute_kernel(const ir_node *n, const ir_tensor *inputs, ir_tensor *outputs)
{
    sw_error error;

    api_check(!api_call(compute_outputs, &(kernel_call){n, inputs, outputs}, &error), &error);
}

void api_complete_op(api_op *op)
{
    ir_op row = ops_table[op->given.lower ? OP_OWN_LOWERED : OP_OWN_KERNEL];

    row.name = op->given.name;
    if (op->given.lower) {
        row.shape = NULL;
        row.lower = lower_own;
    }
    op->kernel = (ops_kernel){row, op->given.output_count, describe_kernel, compute_kernel};
}

/* Emitting. */

static const ir_node *read_list(ir_graph *g, const ir_node *list, int i, ir_attr dtype)
{
    const ir_node *in[] = {list, ops_integer(g, IR_I32, i), NULL};

    in[2] = ops_integer(g, IR_I32, -1);
    return ops_emit(g, OP_LIST_GET, BASE_COUNT(in), in, 1, &dtype);
}

static void check_call(const api_op *op, const ir_graph *g, const import_call *call)
{
    const char *name = g->origin.name;
    int wanted = op->given.input_count;

    if (wanted != SW_UNKNOWN && call->input_count != wanted)
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): it takes %d inputs, not %d", name, call->op,
                    wanted, call->input_count);
    if (op->given.kernel && call->input_count > OPS_MOST_OPERANDS)
        error_raise(SW_UNSUPPORTED, "%s (%s): a kernel takes at most %d inputs", name, call->op,
                    OPS_MOST_OPERANDS);
    if (op->given.kernel && g->has_shapes)
        error_raise(SW_UNSUPPORTED, "%s (%s): a lowering cannot use an op that has a kernel", name,
                    call->op);
}

ir_nodes api_emit_own(const api_op *op, ir_graph *g, const import_call *call)
{
    mem_arena *arena = g->context->scratch;
    import_call own = *call;

    check_call(op, g, call);
    own.output_count = op->given.output_count;

    sw_node node = show_node(arena, g->origin.name, op->given.user, &own);
    const sw_tensor *types = infer(arena, &op->given, &node, false);
    int hidden = op->given.lower ? HIDDEN_ATTRS : 0;
    ir_attr *attrs = MEM_NEW(arena, ir_attr, hidden + call->attr_count);
    ir_node draft = {&op->kernel.row, .input_count = call->input_count, .attr_count = hidden,
                     .in = call->in, .attrs = attrs};

    for (int i = 0; i < call->attr_count; i++)
        if (call->attrs[i].kind != IR_ATTR_GRAPH)
            attrs[draft.attr_count++] = call->attrs[i];
    g->origin.op = NULL;

    const ir_node *list = op->given.kernel ? ir_emit(g, &draft) : NULL;
    ir_nodes results = {0};
    for (int i = 0; i < own.output_count; i++) {
        ir_attr dtype = IR_DTYPE("dtype", api_read_dtype(types[i].dtype, node.name));
        if (!list) {
            attrs[0] = dtype;
            attrs[1] = IR_INT("result", i);
        }

        const ir_node *result = list ? read_list(g, list, i, dtype) : ir_emit(g, &draft);
        VEC_PUSH(arena, &results, result);
    }
    return results;
}
