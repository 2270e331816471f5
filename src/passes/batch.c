/* Takes the products that a recurrence does not wait for out of its steps, so that the runtime can
 * do those of many steps at once (runtime/flow/batches.c):
 * - a list's elements times a matrix that does not change: an RNN's input projection;
 * - sums over the steps of x' * y, and of rows: the gradients of its weights;
 * - products that only go into a list: the gradient of its input. */
#include "passes/flow.h"
#include "passes/precision/precision.h"
#include "passes/steps.h"

#include <string.h>

enum { DEEPEST = 4 }; /* Of the expressions that are looked into. */

typedef struct {
    mem_arena *arena;
    ir_graph *outer;
    const ir_node *loop;
    const ir_graph *old;
    int *readers; /* By id. Outputs and effects count. */

    ir_graph *body;
    const ir_node **image;
    ir_nodes initial; /* Of the new loop's states. */

    VEC(int) sums; /* The states that are deferred. */
    ir_nodes shared, items;
} batcher;

static bool is_invariant(const batcher *b, const ir_node *n, int depth)
{
    if (ops_is(n, OP_INPUT))
        return b->old->outputs.at[ir_int(n, "index", 0)] == n;
    for (int i = 0; i < n->input_count; i++)
        if (depth == DEEPEST || !is_invariant(b, n->in[i], depth + 1))
            return false;
    return true;
}

static bool is_binary(const ir_node *n, const char *op)
{
    return ops_is(n, OP_BINARY) && !strcmp(ir_string(n, "op", ""), op);
}

static bool is_counter(const batcher *b, const ir_node *n)
{
    const ir_node *next = ops_is(n, OP_INPUT) ? b->old->outputs.at[ir_int(n, "index", 0)] : NULL;

    if (!next || !(is_binary(next, "add") || is_binary(next, "sub")) || next->in[0] != n ||
        !ops_is(next->in[1], OP_CONST))
        return false;

    const ir_tensor *step = ir_need_attr(next->in[1], "value", IR_ATTR_TENSOR)->tensor;
    double size = step->rank ? 0 : ir_load_float(step->dtype, step->data, 0);
    return size == 1 || size == -1;
}

static bool is_product(const ir_node *n, bool turns_a)
{
    return ops_is(n, OP_MATMUL) && ir_is_float(n->dtype) && !ir_find_attr(n, "batch") &&
           (ir_int(n, "transpose_a", 0) != 0) == turns_a;
}

static bool is_projection(const batcher *b, const ir_node *n)
{
    return b->readers[n->id] && is_product(n, false) && ops_is(n->in[0], OP_LIST_GET) &&
           is_invariant(b, n->in[0]->in[0], 0) && is_counter(b, n->in[0]->in[1]) &&
           is_invariant(b, n->in[1], 0);
}

static const ir_node *untagged(const ir_node *n)
{
    return ops_is(n, OP_TAG) ? n->in[0] : n;
}

static bool sums_rows(const ir_node *n)
{
    return (is_product(n, true) && !ir_int(n, "transpose_b", 0)) ||
           ops_is(n, OP_LSTM_WEIGHT_GRAD) || (ops_is(n, OP_BIAS_ADD_GRAD) && ir_is_float(n->dtype));
}

/* These put together the gradient of a weight that the step cuts up. They commute with a sum. */
static bool is_linear(const ir_node *n)
{
    return ops_is(n, OP_TAG) || ops_is(n, OP_ADD_N) || ops_is(n, OP_JOIN) || ops_is(n, OP_STACK) ||
           ops_is(n, OP_STRIDED_SLICE_GRAD);
}

static bool is_row_sum(const batcher *b, const ir_node *n, int depth)
{
    if (b->readers[n->id] != 1 || depth > DEEPEST || !ir_is_float(n->dtype))
        return false;
    for (int i = 0; is_linear(n) && i < n->input_count; i++) {
        const ir_node *x = n->in[i];
        if (ir_is_float(x->dtype) ? !is_row_sum(b, x, depth + 1) : !is_invariant(b, x, 0))
            return false;
    }
    return is_linear(n) || sums_rows(n);
}

/* Whether it multiplies each row of its first input by a matrix that is likely to stay. */
static bool is_row_product(const batcher *b, const ir_node *n)
{
    if (b->readers[n->id] != 1 || !(is_product(n, false) || ops_is(n, OP_LSTM_INPUT_GRAD)))
        return false;
    return is_invariant(b, n->in[1], 0) || ops_is(untagged(n->in[1]), OP_LIST_LAST);
}

/* Whether nothing in the loop reads the state, and all that it gains can wait. */
static bool can_defer(const batcher *b, int state)
{
    const ir_node *sum = b->old->inputs.at[state], *next = b->old->outputs.at[state];
    int uses = 0;

    if (b->readers[sum->id] != 1 || b->readers[next->id] != 1)
        return false;
    if (ops_is(next, OP_LIST_ADD_AT))
        return next->in[0] == sum && is_row_product(b, next->in[2]);
    if (!ops_is(next, OP_ADD_N) && !is_binary(next, "add"))
        return false;
    for (int i = 0; i < next->input_count; i++) {
        uses += next->in[i] == sum;
        if (next->in[i] != sum && !is_row_sum(b, next->in[i], 0))
            return false;
    }
    return uses == 1;
}

static int place_among(const ir_nodes *nodes, const ir_node *n)
{
    for (int i = 0; i < nodes->count; i++)
        if (nodes->at[i] == n)
            return i;
    return -1;
}

static void note(const batcher *b, ir_nodes *nodes, const ir_node *n)
{
    if (place_among(nodes, n) < 0)
        VEC_PUSH(b->arena, nodes, n);
}

/* These two return whether there is a product. */
static bool note_terms(batcher *b, const ir_node *n)
{
    bool has_product = sums_rows(n) && n->input_count > 1;

    for (int i = 0; i < n->input_count; i++) {
        const ir_node *x = n->in[i];
        if (sums_rows(n))
            note(b, &b->items, x);
        else if (ir_is_float(x->dtype))
            has_product |= note_terms(b, x);
        else if (!ops_is(x, OP_CONST))
            note(b, &b->shared, x);
    }
    return has_product;
}

static bool note_operands(batcher *b, int state)
{
    const ir_node *next = b->old->outputs.at[state];

    if (ops_is(next, OP_LIST_ADD_AT)) {
        note(b, &b->items, next->in[1]);
        note(b, &b->items, next->in[2]->in[0]);
        note(b, &b->shared, untagged(next->in[2]->in[1]));
        note(b, &b->shared, next->in[3]);
        return true;
    }
    return note_terms(b, next);
}

/* Plain sums of rows alone are cheaper in the step, where they fuse. */
static void find_sums(batcher *b)
{
    bool pays = false;

    for (int i = 1; i < b->old->inputs.count; i++) {
        if (!can_defer(b, i))
            continue;
        VEC_PUSH(b->arena, &b->sums, i);
        pays |= note_operands(b, i);
    }
    for (int i = 0; i < b->shared.count; i++)
        pays &= place_among(&b->items, b->shared.at[i]) < 0;
    if (!pays)
        b->sums.count = b->shared.count = b->items.count = 0;
}

/* The part of the old body that gives those nodes from these, as a graph. */
static ir_attr cut_out(const batcher *b, const ir_nodes *inputs, const ir_nodes *outputs)
{
    ir_graph *g = ir_graph_new(b->old->context, false), part = *b->old;
    const ir_node **image = MEM_NEW(b->arena, const ir_node *, b->old->nodes.count);
    bool *inside = MEM_NEW(b->arena, bool, b->old->nodes.count);

    for (int i = 0; i < inputs->count; i++) {
        g->origin = inputs->at[i]->origin;
        image[inputs->at[i]->id] = ops_input(g, inputs->at[i]->dtype, IR_UNKNOWN, NULL, false);
    }
    for (int i = 0; i < outputs->count; i++)
        inside[outputs->at[i]->id] = true;
    for (int id = part.nodes.count - 1; id >= 0; id--) {
        for (int i = 0; inside[id] && !image[id] && i < part.nodes.at[id]->input_count; i++)
            inside[part.nodes.at[id]->in[i]->id] = true;
        if (!inside[id]) /* Nothing that is copied reads it. */
            image[id] = g->inputs.at[0];
    }
    part.outputs = *outputs;
    part.effects.count = 0;
    g->outputs = pass_inline(g, &part, image);
    return (ir_attr){"body", IR_ATTR_GRAPH, .graph = g};
}

/* Copies what those nodes of the old body need into the new one. */
static ir_nodes copy_up_to(const batcher *b, const ir_nodes *nodes)
{
    ir_graph part = *b->old;

    part.outputs = *nodes;
    part.effects.count = 0;
    return pass_inline(b->body, &part, b->image);
}

static const ir_node *add_state(batcher *b, const ir_nodes *contents)
{
    const ir_node *initial = ops_emit(b->outer, OP_LIST_OF, contents->count, contents->at, 0, NULL);

    VEC_PUSH(b->arena, &b->initial, initial);
    return ops_input(b->body, IR_LIST, IR_UNKNOWN, NULL, false);
}

static const ir_node *read_list(ir_graph *g, const ir_node *list, int index, ir_dtype dtype)
{
    const ir_node *in[] = {list, ops_integer(g, IR_I32, index), NULL};

    in[2] = ops_integer(g, IR_I32, -1);
    return ops_emit(g, index < 0 ? OP_LIST_LAST : OP_LIST_GET, index < 0 ? 2 : 3, in, 1,
                    &IR_DTYPE("dtype", dtype));
}

/* Returns the next value of its new state. */
static const ir_node *project_ahead(batcher *b, const ir_node *product)
{
    const ir_node *get = product->in[0], *matrix = product->in[1];

    /* A weight's cast goes along, so that the weight can stay packed. */
    matrix = precision_is_rounding(matrix) ? matrix->in[0] : matrix;

    const ir_node *operands[] = {get->in[0], get->in[1], get, matrix};
    ir_nodes copies = copy_up_to(b, &(ir_nodes){operands, 4});
    ir_attr body = cut_out(b, &(ir_nodes){operands + 2, 2}, &(ir_nodes){&product, 1});

    b->body->origin = product->origin;

    const ir_node *in[] = {add_state(b, &(ir_nodes){0}), copies.at[0], copies.at[1], copies.at[2],
                           copies.at[3]};
    const ir_node *memory = ops_emit(b->body, OP_AHEAD, 5, in, 1, &body);
    b->image[product->id] = read_list(b->body, memory, -1, product->dtype);
    return memory;
}

static void append(const batcher *b, ir_nodes *to, const ir_nodes *more)
{
    for (int i = 0; i < more->count; i++)
        VEC_PUSH(b->arena, to, more->at[i]);
}

/* Returns the next value of its new state. The old states only pass through, for the pass
 * `flow` to drop. */
static const ir_node *defer_sums(batcher *b)
{
    ir_nodes initial = {0}, inputs = {0}, outputs = {0}, operands = {0}, in = {0};

    for (int i = 0; i < b->sums.count; i++) {
        const ir_node *sum = b->old->inputs.at[b->sums.at[i]];
        VEC_PUSH(b->arena, &initial, b->loop->in[b->sums.at[i]]);
        VEC_PUSH(b->arena, &inputs, sum);
        VEC_PUSH(b->arena, &outputs, b->old->outputs.at[b->sums.at[i]]);
    }
    append(b, &operands, &b->shared);
    append(b, &operands, &b->items);
    append(b, &inputs, &operands);

    ir_attr attrs[] = {cut_out(b, &inputs, &outputs), IR_INT("shared", b->shared.count)};
    const ir_node *memory = add_state(b, &initial);
    ir_nodes copies = copy_up_to(b, &operands);
    VEC_PUSH(b->arena, &in, memory);
    append(b, &in, &copies);
    for (int i = 0; i < b->sums.count; i++) {
        int state = b->sums.at[i];
        b->image[b->old->outputs.at[state]->id] = b->body->inputs.at[state];
    }
    b->body->origin = b->loop->origin;
    return ops_emit(b->body, OP_DEFER, in.count, in.at, 2, attrs);
}

static void count_readers(batcher *b)
{
    const ir_graph *g = b->old;
    const bool *live = pass_live(b->arena, g);

    b->readers = MEM_NEW(b->arena, int, g->nodes.count);
    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        for (int i = 0; live[id] && i < n->input_count + n->control_count; i++)
            b->readers[(i < n->input_count ? n->in[i] : n->control[i - n->input_count])->id]++;
    }
    for (int i = 0; i < g->outputs.count; i++)
        b->readers[g->outputs.at[i]->id]++;
    for (int i = 0; i < g->effects.count; i++)
        b->readers[g->effects.at[i]->id]++;
}

static const ir_node *batch_loop(ir_graph *g, const ir_node *loop, const ir_node **results)
{
    batcher b = {g->context->scratch, g, loop, pass_body(loop)};
    ir_nodes memories = {0};

    count_readers(&b);
    find_sums(&b);
    b.body = pass_graph_like(b.old, &b.image);
    append(&b, &b.initial, &(ir_nodes){(const ir_node **)loop->in, loop->input_count});
    for (int id = 0; id < b.old->nodes.count; id++) {
        if (!is_projection(&b, b.old->nodes.at[id]))
            continue;

        const ir_node *memory = project_ahead(&b, b.old->nodes.at[id]);
        VEC_PUSH(b.arena, &memories, memory);
    }

    const ir_node *defer = b.sums.count ? defer_sums(&b) : NULL;
    if (defer)
        VEC_PUSH(b.arena, &memories, defer);
    b.body->outputs = pass_inline(b.body, b.old, b.image);
    append(&b, &b.body->outputs, &memories);

    const ir_node *made = ops_emit(g, OP_WHILE, b.initial.count, b.initial.at, 1,
                                   &(ir_attr){"body", IR_ATTR_GRAPH, .graph = b.body});
    const ir_node *sums = defer ? pass_result(g, made, b.initial.count - 1) : NULL;
    if (defer)
        sums = ops_emit(g, OP_DEFER, 1, &sums, defer->attr_count, defer->attrs);
    for (int i = 0; i < b.sums.count; i++)
        results[b.sums.at[i]] = read_list(g, sums, i, loop->in[b.sums.at[i]]->dtype);
    return made;
}

const ir_graph *pass_batch(const ir_graph *g, const pass_options *options)
{
    return pass_rewrite_loops(g, batch_loop);
}
