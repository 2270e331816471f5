/* A scatter into a loop's state, which costs only its updates. It checks what the op's lowering
 * does. */
#include "runtime/flow/run.h"
#include "runtime/scatter.h"

/* The rule of scatter_depth, which would need a graph and its sizes in each step of the loop. */
static bool updates_fit(const ir_tensor *x, const ir_tensor *indices, const ir_tensor *updates)
{
    int points = indices->rank - 1;
    int64_t depth = points < 0 ? 0 : indices->dim[points];
    bool is_empty = !ir_tensor_count(indices), is_idle = is_empty && !ir_tensor_count(updates);
    bool fits = points >= !is_empty && x->rank > 0 && updates->rank > 0 && depth <= x->rank &&
                updates->rank == points + x->rank - depth &&
                (is_idle || (depth && ir_tensor_count(x)));

    for (int d = 0; fits && d < updates->rank; d++)
        fits = updates->dim[d] == (d < points ? indices->dim[d] : x->dim[d - points + depth]);
    return fits;
}

/* For each point, its row of x, whose first `depth` axes count as one. */
static flow_value *find_rows(flow_run *run, const ir_tensor *x, const ir_tensor *indices, int depth)
{
    flow_value *rows =
        flow_allocate(run, &(ir_tensor){IR_I64, 1, {ir_tensor_count(indices) / depth}});

    for (int64_t i = 0; i < rows->tensor.dim[0]; i++) {
        int64_t row = 0;
        for (int d = 0; d < depth; d++) {
            int64_t index = ir_load_integer(indices->dtype, indices->data, i * depth + d);
            if (index < 0 || index >= x->dim[d])
                flow_fail(run, "index %lld is not in [0, %lld)", (long long)index,
                          (long long)x->dim[d]);
            row = row * x->dim[d] + index;
        }
        ((int64_t *)rows->tensor.data)[i] = row;
    }
    return rows;
}

flow_value *flow_scatter(flow_run *run, flow_value **in)
{
    const ir_tensor *x = &in[0]->tensor, *indices = &in[1]->tensor, *updates = &in[2]->tensor;
    const ir_node *n = run->step->node;
    const runtime_graph *graph = run->flow->graph;

    if (!updates_fit(x, indices, updates))
        flow_fail(run, "indices %s and updates %s do not fit an output of shape %s",
                  flow_shape_text(run, indices), flow_shape_text(run, updates),
                  flow_shape_text(run, x));
    if (!ir_tensor_count(updates))
        return flow_take(&in[0]);

    flow_value *rows = find_rows(run, x, indices, (int)indices->dim[indices->rank - 1]);
    kernel_routine routine = {OP_SCATTER, ir_int(n, "negate", 0) ? OP_SUB : ops_combiner(n),
                              x->dtype, IR_I64, .length = rows->tensor.dim[0]};
    routine.inner = ir_tensor_count(updates) / routine.length;
    routine.outer = ir_tensor_count(x) / routine.inner;

    flow_value *result = flow_own(run, &in[0]);
    runtime_scatter_in_place(
        graph->passes.target, graph->threads, routine,
        (const void *[]){result->tensor.data, rows->tensor.data, updates->data});
    flow_drop(run, rows);
    return result;
}
