#include "runtime/flow/run.h"

#include "ops/own.h"
#include "runtime/cancel.h"
#include "runtime/interrupt.h"

/* A host's versions do not have the top bit set. */
static uint64_t new_version(void)
{
    static _Atomic uint64_t last = UINT64_C(1) << 63;

    return ++last;
}

static void fetch(const flow_run *run, const flow_use *uses, int count, flow_value **values)
{
    for (int i = 0; i < count; i++) {
        flow_value **slot = &run->slots[uses[i].slot];
        values[i] = uses[i].is_last ? flow_take(slot) : flow_hold(*slot);
    }
}

static void store(flow_run *run, int slot, flow_value *v)
{
    if (slot == FLOW_NO_SLOT)
        flow_drop(run, v);
    else
        run->slots[slot] = v;
}

static void drop_all(flow_run *run, flow_value **values, int count)
{
    for (int i = 0; i < count; i++)
        flow_drop(run, flow_take(&values[i]));
}

/* As flow_run_block. */
static void run_segment(flow_run *run, runtime_segment *segment, bool repeats, flow_value **values,
                        int count)
{
    const ir_graph *g = runtime_segment_graph(segment);
    runtime_call call = {count, run->inputs, run->versions, NULL, repeats, run->places};
    sw_error error;

    for (int i = 0; i < count; i++) {
        ERROR_ASSERT(values[i]);
        run->inputs[i] = values[i]->tensor;
        run->versions[i] = values[i]->version;
    }

    /* Nothing may raise while the outputs have no owner. */
    flow_value **results = run->slots + run->flow->slot_count;
    for (int i = 0; i < g->outputs.count; i++)
        results[i] = flow_borrow(run, &(ir_tensor){0});
    if (!runtime_segment_run(segment, &call, run->outputs, &error))
        error_raise(error.status, "%s", error.message);
    drop_all(run, values, count);
    for (int i = 0; i < g->outputs.count; i++) {
        values[i] = flow_hold(results[run->places[i]]);
        values[i]->tensor = run->outputs[run->places[i]];
        values[i]->owns_data = true;
    }
    drop_all(run, results, g->outputs.count);
}

flow_value *flow_sum(flow_run *run, flow_value *a, flow_value *b)
{
    flow_value *values[] = {flow_hold(a), flow_hold(b)};

    if (!run->flow->sums[a->tensor.dtype])
        flow_fail(run, "it cannot add %s", ir_dtype_name(a->tensor.dtype));
    run_segment(run, run->flow->sums[a->tensor.dtype], run->step->repeats, values, 2);
    return values[0];
}

static bool is_true(const ir_tensor *t)
{
    if (t->rank > 0)
        return ir_tensor_count(t) != 0;
    return t->dtype == IR_BOOL ? *(const uint8_t *)t->data
                               : ir_load_float(t->dtype, t->data, 0) != 0;
}

static const flow_block *choose_branch(flow_run *run, const flow_step *step,
                                       const ir_tensor *choice)
{
    if (ops_is(step->node, OP_IF))
        return &step->blocks.at[!is_true(choice)];
    if (choice->rank != 0 || !ir_is_integer(choice->dtype))
        flow_fail(run, "the branch's index must be an integer scalar, but has shape %s",
                  flow_shape_text(run, choice));

    int64_t index = ir_load_integer(choice->dtype, choice->data, 0);
    return &step->blocks
                .at[index < 0 || index >= step->blocks.count ? step->blocks.count - 1 : index];
}

static void run_steps(flow_run *run, const flow_block *block, int from, int to);

/* A matrix that lasts gets a version, so that it is packed once for the whole loop. */
static void start_loop(flow_run *run, const flow_block *body, flow_value **states)
{
    for (int i = 0; i < body->outputs.count; i++)
        if (flow_is_invariant(body, i))
            store(run, body->inputs[i], flow_hold(states[i]));
    run_steps(run, body, 0, body->once);
    for (int i = 0; i < body->lasting.count; i++) {
        flow_value *v = run->slots[body->lasting.at[i]];
        if (ir_is_float(v->tensor.dtype) && !v->version)
            v->version = new_version();
    }
}

static void run_loop(flow_run *run, const flow_block *body, flow_value **states)
{
    if (!is_true(&states[0]->tensor))
        return;
    start_loop(run, body, states);
    do {
        runtime_raise_if_cancelled();
        runtime_raise_if_interrupted(run->host_call);
        for (int i = 0; i < body->outputs.count; i++)
            if (!flow_is_invariant(body, i))
                store(run, body->inputs[i], states[i]);
        run_steps(run, body, body->once, body->steps.count);
        for (int i = 0; i < body->outputs.count; i++)
            if (!flow_is_invariant(body, i))
                fetch(run, &body->outputs.at[i], 1, &states[i]);
    } while (is_true(&states[0]->tensor));
    for (int i = 0; i < body->lasting.count; i++)
        flow_drop(run, flow_take(&run->slots[body->lasting.at[i]]));
}

static flow_value *constant(flow_run *run, flow_value **in)
{
    flow_value *v =
        flow_borrow(run, ir_need_attr(run->step->node, "value", IR_ATTR_TENSOR)->tensor);

    v->tensor.fixed = ~0U;
    return v;
}

static flow_value *measure(flow_run *run, flow_value **in)
{
    const ir_tensor *x = &in[0]->tensor;
    flow_value *v = flow_allocate(run, &(ir_tensor){run->step->node->dtype, 1, {x->rank}});

    for (int d = 0; d < x->rank; d++) {
        if (v->tensor.dtype == IR_I32 && x->dim[d] > INT32_MAX)
            flow_fail(run, "the size %lld does not fit in i32", (long long)x->dim[d]);
        ir_store_integer(v->tensor.dtype, v->tensor.data, d, x->dim[d]);
    }
    return v;
}

static flow_value *hand_on(flow_run *run, flow_value **in)
{
    return flow_take(in);
}

static flow_value *call_kernel(flow_run *run, flow_value **in)
{
    const ir_node *n = run->step->node;
    const ops_kernel *kernel = (const ops_kernel *)n->op;
    ir_tensor inputs[OPS_MOST_OPERANDS], outputs[OPS_MOST_OPERANDS];
    flow_value *list = flow_new_list(run, IR_NONE, NULL);

    runtime_raise_if_cancelled();
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = in[i]->tensor;
    kernel->describe(n, inputs, outputs);
    for (int i = 0; i < kernel->output_count; i++) {
        flow_append(run, list, flow_allocate(run, &outputs[i]));
        outputs[i].data = list->items[i]->tensor.data;
    }
    kernel->compute(n, inputs, outputs);
    return list;
}

static flow_op *op_of(const ir_node *n)
{
    switch (ops_id_of(n)) {
    case OP_CONST: return constant;
    case OP_SHAPE_OF: return measure;
    case OP_RESULT: return hand_on;
    case OP_UPDATE_SLICE: return flow_update_slice;
    case OP_SCATTER_INTO: return flow_scatter;
    case OP_OWN_KERNEL: return call_kernel;
    case OP_AHEAD: return flow_ahead;
    case OP_DEFER: return flow_defer;
    default: return flow_list_op(ops_id_of(n));
    }
}

static void run_step(flow_run *run, const flow_step *step)
{
    flow_value **values = run->slots + step->operands;

    run->step = step;
    fetch(run, step->in.at, step->in.count, values);
    if (step->segment) {
        run_segment(run, step->segment, step->repeats, values, step->in.count);
    } else if (ops_is(step->node, OP_WHILE)) {
        run_loop(run, step->blocks.at, values);
    } else if (step->node->dtype == IR_NONE) {
        flow_run_block(run, choose_branch(run, step, &values[0]->tensor), values);
    } else {
        flow_value *result = op_of(step->node)(run, values);
        drop_all(run, values, step->in.count);
        values[0] = result;
    }
    for (int i = 0; i < step->out.count; i++)
        store(run, step->out.at[i], flow_take(&values[i]));
}

static void run_steps(flow_run *run, const flow_block *block, int from, int to)
{
    for (int i = from; i < to; i++)
        run_step(run, &block->steps.at[i]);
}

void flow_run_block(flow_run *run, const flow_block *block, flow_value **values)
{
    const flow_step *outer = run->step;

    for (int i = 0; i < block->graph->inputs.count; i++)
        store(run, block->inputs[i], flow_take(&values[i]));
    run_steps(run, block, 0, block->steps.count);
    fetch(run, block->outputs.at, block->outputs.count, values);
    run->step = outer;
}

static flow_value *take_input(flow_run *run, const runtime_call *call, int i)
{
    const ir_node *input = run->flow->root.graph->inputs.at[i];
    const ir_attr *declared = ir_find_attr(input, "declared");
    flow_value *v = flow_borrow(run, &call->inputs[i]);

    if (v->tensor.dtype != input->dtype)
        error_raise(SW_INVALID_ARGUMENT, "%s: input %d must be %s, not %s", run->flow->graph->name,
                    i, ir_dtype_name(input->dtype), ir_dtype_name(v->tensor.dtype));
    v->tensor.fixed = 0;
    for (int d = 0; declared && declared->count == v->tensor.rank && d < declared->count; d++)
        v->tensor.fixed |= (unsigned)(declared->ints[d] == v->tensor.dim[d]) << d;
    if (call->versions && ir_int(input, "stable", 0))
        v->version = call->versions[i];
    return v;
}

typedef struct {
    flow_run run;
    const runtime_call *call;
    ir_tensor *outputs;
} request;

static void run_root(void *state)
{
    request *r = state;
    flow_run *run = &r->run;
    const runtime_flow *flow = run->flow;
    int count = flow->root.outputs.count, widest = flow->widest + 2; /* A sum has two inputs. */
    flow_value **values = MEM_NEW(&run->arena, flow_value *, r->call->input_count + count);

    run->slots = MEM_NEW(&run->arena, flow_value *, flow->slot_count + widest);
    run->inputs = MEM_NEW(&run->arena, ir_tensor, widest);
    run->outputs = MEM_NEW(&run->arena, ir_tensor, widest);
    run->versions = MEM_NEW(&run->arena, uint64_t, widest);
    run->places = MEM_NEW(&run->arena, int, widest);
    for (int i = 0; i < r->call->input_count; i++)
        values[i] = take_input(run, r->call, i);
    flow_run_block(run, &flow->root, values);
    for (int i = 0; i < count; i++)
        values[i] = flow_own(run, &values[i]);
    for (int i = 0; i < count; i++) {
        r->outputs[i] = values[i]->tensor;
        values[i]->owns_data = false;
    }
}

bool runtime_flow_run(const runtime_flow *flow, const runtime_call *call, ir_tensor *outputs,
                      sw_error *error)
{
    request r = {{flow, .host_call = runtime_find_call()}, call, outputs};
    bool ok = error_catch(run_root, &r, error);

    flow_free_all(&r.run);
    return ok;
}
