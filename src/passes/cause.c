/* Sizes are inferred before any check runs, even from values that a check would refuse: the element
 * at an index out of range, or a quotient by zero. So when shapes do not fit, the checks before
 * that node come first, as in eager mode, and the error names the cause rather than its
 * consequence. */
#include "ops/complaint.h"
#include "ops/values.h"
#include "passes/steps.h"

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

        is_known[id] = ops_hinted_count(n) <= OPS_MAX_CONSTANT_VALUES;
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
        else if (!ops_is(n, OP_CHECK))
            values[id] = ops_evaluate(arena, g, n, in);
        else if (ops_complaint_of(arena, n).status != SW_UNSUPPORTED)
            ops_run_check(arena, n, in);
    }
}
