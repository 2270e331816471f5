/* Sizes are inferred before any check runs, even from values that a check would refuse: the element
 * at an index out of range, or a quotient by zero. So when shapes do not fit, the checks before
 * that node come first, as in eager mode, and the error names the cause rather than its
 * consequence. */
#include "ops/complaint.h"
#include "ops/values.h"
#include "passes/steps.h"

static bool is_small(const ir_node *n)
{
    double count = 1;

    for (int d = 0; d < n->shape.rank; d++)
        count *= (double)n->shape.dim[d]->hint;
    return count <= OPS_MAX_CONSTANT_VALUES;
}

static void check(mem_arena *arena, const ir_node *n, const ir_tensor *in)
{
    ops_complaint complaint = ops_complaint_of(arena, n);
    sw_error error;

    if (ir_load_integer(IR_BOOL, in[0].data, 0) || complaint.status == SW_UNSUPPORTED)
        return;
    ops_check_failure(&error, &complaint, n->input_count - 1, in + 1);
    error_raise(error.status, "%s", error.message);
}

void pass_run_small_checks(const ir_graph *inferred, int effect_count)
{
    ir_graph checks = *inferred;

    checks.outputs.count = 0;
    checks.effects.count = effect_count;

    const ir_graph *g = pass_lower(&checks, NULL);
    mem_arena *arena = g->context->scratch;
    ir_tensor *values = MEM_NEW(arena, ir_tensor, g->nodes.count);
    bool *is_known = MEM_NEW(arena, bool, g->nodes.count);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        ir_tensor *in = MEM_NEW(arena, ir_tensor, n->input_count);

        is_known[id] = is_small(n);
        for (int i = 0; i < n->input_count; i++) {
            is_known[id] &= is_known[n->in[i]->id];
            in[i] = values[n->in[i]->id];
        }
        if (!is_known[id])
            continue;
        if (ops_is(n, OP_INPUT))
            values[id] = g->context->inputs[ir_int(n, "index", 0)];
        else if (ops_is(n, OP_CONST))
            values[id] = *ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor;
        else if (ops_is(n, OP_CHECK))
            check(arena, n, in);
        else
            values[id] = ops_evaluate(arena, g, n, in);
    }
}
