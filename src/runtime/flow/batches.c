/* A product with a few rows in each step of a loop becomes one with many rows for many steps. A
 * batch is bounded, so a long loop needs no more memory than a short one, and it is cut by shapes
 * alone, so the bits are. Nothing is computed for a loop of no steps. */
#include "runtime/flow/run.h"

enum { MOST_ROWS = 1024, ROWS_THAT_SUFFICE = 256, MOST_BYTES = 1 << 24 };

/* How many steps with such an operand make a batch. */
static int64_t steps_per_batch(flow_run *run, const ir_tensor *x)
{
    int64_t rows = x->rank ? x->dim[0] : 1, bytes = flow_bytes(run, x);

    if (!bytes || bytes > MOST_BYTES || rows >= ROWS_THAT_SUFFICE)
        return 1;
    return MOST_ROWS / rows < MOST_BYTES / bytes ? MOST_ROWS / rows : MOST_BYTES / bytes;
}

/* Of items of one shape. Scalars become a vector. */
static flow_value *join_rows(flow_run *run, flow_value *const *items, int64_t count, int64_t stride)
{
    ir_tensor header = items[0]->tensor;

    if (count == 1)
        return flow_hold(items[0]);
    header.dim[0] = header.rank ? header.dim[0] * count : count;
    header.rank += !header.rank;
    header.fixed &= ~1U;
    return flow_join(run, items, count, stride, &header);
}

static bool are_like(flow_value *const *items, int64_t count, const ir_tensor *x)
{
    for (int64_t i = 0; i < count; i++)
        if (!items[i] || items[i]->tensor.dtype != x->dtype ||
            !flow_same_shape(&items[i]->tensor, x))
            return false;
    return true;
}

/* Appends each item, and after it its product with the matrix. */
static void multiply(flow_run *run, flow_value *memory, flow_value *const *items, int64_t count,
                     flow_value *matrix)
{
    flow_value *values[] = {join_rows(run, items, count, 1), flow_hold(matrix)};

    flow_run_block(run, run->step->blocks.at, values);
    for (int64_t i = 0; i < count; i++) {
        flow_value *product = flow_share(run, values[0], i, count);
        if (count > 1)
            product->tensor.fixed |= items[i]->tensor.fixed & 1;
        flow_append(run, memory, flow_hold(items[i]));
        flow_append(run, memory, product);
    }
    flow_drop(run, values[0]);
}

/* The memory has pairs of an element and its product, and then the product for this step. The
 * index has been used to read the element, so it is good. The matrix never changes. */
flow_value *flow_ahead(flow_run *run, flow_value **in)
{
    flow_value *memory = flow_own(run, &in[0]), *list = in[1], *x = in[3];
    int64_t index = ir_load_integer(in[2]->tensor.dtype, in[2]->tensor.data, 0);
    int64_t steps = x->tensor.rank == 2 ? steps_per_batch(run, &x->tensor) : 1;
    int64_t place = index % steps, first = index - place;

    ERROR_ASSERT(index >= 0 && index < list->count);
    flow_resize(run, memory, memory->count / 2 * 2);
    if (2 * place >= memory->count || memory->items[2 * place] != x) {
        int64_t count = steps < list->count - first ? steps : list->count - first;
        bool is_regular =
            list->items[index] == x && are_like(list->items + first, count, &x->tensor);
        flow_resize(run, memory, 0);
        multiply(run, memory, is_regular ? list->items + first : &x, is_regular ? count : 1, in[4]);
        place = is_regular ? place : 0;
    }
    flow_append(run, memory, flow_hold(memory->items[2 * place + 1]));
    return memory;
}

/* The memory of a defer has its sums, and then the operands of each step that waits. The first
 * `shared` of those are the same values in all steps, and the others have the same shapes. */
typedef struct {
    int64_t sums, width, shared;
} layout;

/* The first operand that is the same value as operand i in every step that waits. */
static int64_t first_twin(const flow_value *memory, layout l, int64_t i)
{
    for (int64_t k = l.shared; k < i; k++) {
        int64_t at = l.sums;
        while (at < memory->count && memory->items[at + k] == memory->items[at + i])
            at += l.width;
        if (at == memory->count)
            return k;
    }
    return i;
}

/* Newest first, which is the order in memory of what a gradient's loop reads and writes. */
static void flush(flow_run *run, flow_value *memory, layout l)
{
    int64_t steps = (memory->count - l.sums) / l.width;

    if (!steps)
        return;

    flow_value *values = flow_new_list(run, IR_NONE, NULL);
    flow_value **newest = memory->items + memory->count - l.width;
    for (int64_t i = 0; i < l.sums; i++)
        flow_append(run, values, flow_take(&memory->items[i]));
    for (int64_t i = 0; i < l.width; i++) {
        int64_t twin = first_twin(memory, l, i);
        flow_append(run, values,
                    twin < i ? flow_hold(values->items[l.sums + twin])
                             : join_rows(run, newest + i, i < l.shared ? 1 : steps, -l.width));
    }
    flow_resize(run, memory, l.sums);
    flow_run_block(run, run->step->blocks.at, values->items);
    for (int64_t i = 0; i < l.sums; i++)
        memory->items[i] = flow_take(&values->items[i]);
    flow_drop(run, values);
}

static bool continues_batch(const flow_value *memory, layout l, flow_value *const *operands)
{
    for (int64_t i = 0; memory->count > l.sums && i < l.width; i++) {
        const flow_value *first = memory->items[l.sums + i];
        if (i < l.shared ? first != operands[i]
                         : !flow_same_shape(&first->tensor, &operands[i]->tensor))
            return false;
    }
    return true;
}

/* Without operands, it finishes the sums. */
flow_value *flow_defer(flow_run *run, flow_value **in)
{
    const ir_graph *body = run->step->blocks.at->graph;
    layout l = {body->outputs.count, body->inputs.count - body->outputs.count,
                ir_int(run->step->node, "shared", 0)};
    flow_value *memory = flow_own(run, &in[0]), **operands = in + 1;
    int64_t most = INT64_MAX;

    if (run->step->in.count == 1 || !continues_batch(memory, l, operands))
        flush(run, memory, l);
    for (int i = 0; i < run->step->in.count - 1; i++) {
        int64_t steps = i < l.shared ? most : steps_per_batch(run, &operands[i]->tensor);
        most = steps < most ? steps : most;
        flow_append(run, memory, flow_take(&operands[i]));
    }
    if ((memory->count - l.sums) / l.width >= most)
        flush(run, memory, l);
    return memory;
}
