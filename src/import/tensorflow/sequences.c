/* BlockLSTM and its gradient, as loops over the cell. The pass `batch` then takes the products that
 * no step waits for out of them, as it does for any other RNN. Only the nodes that multiply have
 * the op's type in their origin, by which mixed precision goes. */
#include "import/nest.h"
#include "import/tensorflow/flow.h"
#include "ops/cells.h"

#include <string.h>

/* The first states of either loop. */
enum { GOES_ON, TIME };

/* A loop in the making. */
typedef struct {
    import_nest loop;
    const tf_site *site;
    const ir_node *const *operands; /* From x on. */
    ir_dtype dtype;
    tf_ir_attrs attrs; /* Of the cell. */
} sequence;

static bool is_v2(const tf_site *s)
{
    return strstr(s->node->op, "V2") != NULL;
}

/* Takes the attributes that the cell's row would. */
static sequence start(const tf_site *s, int input_count, const char *cell)
{
    mem_arena *arena = s->g->context->scratch;

    if (s->in.count != input_count)
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): it must have %d inputs", s->node->name,
                    s->node->op, input_count);

    sequence q = {import_start_nest(s->g, false), s, s->in.at + 1, s->in.at[1]->dtype};
    q.attrs = tf_map_attrs(arena, tf_find_row(cell, strlen(cell)), s->node);
    VEC_PUSH(arena, &q.attrs, IR_INT("forget_first", is_v2(s)));
    VEC_PUSH(arena, &q.attrs, IR_INT("result", 0));
    return q;
}

static const ir_node *part(const sequence *q, int which)
{
    ir_attr attrs[] = {IR_DTYPE("dtype", which <= LSTM_LENGTH ? IR_I32 : q->dtype),
                       IR_INT("result", which),
                       IR_INT("use_peephole", tf_int(q->site->node, "use_peephole", 0))};

    return ops_emit(q->loop.outer, OP_LSTM_SEQUENCE, q->site->in.count, q->site->in.at, 3, attrs);
}

static const ir_node *pair(ir_graph *g, ops_id op, const ir_node *a, const ir_node *b, ir_attr attr)
{
    return ops_emit(g, op, 2, (const ir_node *[]){a, b}, attr.name != NULL, &attr);
}

static const ir_node *sum(ir_graph *g, const ir_node *a, const ir_node *b)
{
    return pair(g, OP_BINARY, a, b, IR_STRING("op", "add"));
}

/* Counts from `first` by `step` until it reaches `end`. Returns the body's time. */
static const ir_node *count(sequence *q, const ir_node *first, int step, const ir_node *end)
{
    const ir_node *goes_on =
        import_carry(&q->loop, pair(q->loop.outer, OP_COMPARE, first, end, IR_STRING("op", "ne")));
    const ir_node *time = import_carry(&q->loop, first);
    const ir_node *later = sum(q->loop.body, time, ops_integer(q->loop.body, IR_I32, step));

    import_next(&q->loop, time, later);
    import_next(
        &q->loop, goes_on,
        pair(q->loop.body, OP_COMPARE, later, import_carry(&q->loop, end), IR_STRING("op", "ne")));
    return time;
}

static const ir_node *any_shape(ir_graph *g)
{
    return ops_integer(g, IR_I32, -1);
}

static const ir_node *rows_of(const sequence *q, const ir_node *x)
{
    return pair(q->loop.outer, OP_LIST_UNSTACK, x, any_shape(q->loop.outer), (ir_attr){0});
}

/* The row of x that this step reads. */
static const ir_node *row(sequence *q, const ir_node *x)
{
    const ir_node *in[] = {import_carry(&q->loop, rows_of(q, x)), q->loop.body->inputs.at[TIME],
                           NULL};

    in[2] = any_shape(q->loop.body);
    return ops_emit(q->loop.body, OP_LIST_GET, 3, in, 1, &IR_DTYPE("dtype", q->dtype));
}

static const ir_node *shape_of(const sequence *q, const ir_node *x)
{
    return ops_emit(q->loop.outer, OP_SHAPE_OF, 1, &x, 1, &IR_DTYPE("dtype", IR_I64));
}

/* A state with an unwritten element of that shape for each time. */
static const ir_node *carry_list(sequence *q, const ir_node *shape)
{
    const ir_node *length = part(q, LSTM_LENGTH);

    return import_carry(&q->loop, pair(q->loop.outer, OP_LIST_RESERVE, shape, length,
                                       IR_DTYPE("element", q->dtype)));
}

static const ir_node *stacked(const sequence *q, const ir_node *list)
{
    list = import_final(&q->loop, list);
    return pair(q->loop.outer, OP_LIST_STACK, list, any_shape(q->loop.outer),
                IR_DTYPE("dtype", q->dtype));
}

static const ir_node *cell(const sequence *q, ops_id op, int input_count, const ir_node *const *in,
                           int result)
{
    q->attrs.at[q->attrs.count - 1].i = result;
    return ops_emit(q->loop.body, op, input_count, in, q->attrs.count, q->attrs.at);
}

ir_nodes tf_import_lstm(const tf_site *s)
{
    sequence q = start(s, 1 + LSTM_INPUTS, "LSTMBlockCell");
    const ir_node *steps = part(&q, LSTM_STEPS), *in[LSTM_INPUTS + 1], *lists[LSTM_RESULTS];
    const ir_node *time = count(&q, ops_integer(q.loop.outer, IR_I32, 0), 1, steps);
    const ir_node *shape = shape_of(&q, q.operands[LSTM_CS_PREV]);
    ir_nodes results = {0};

    for (int i = 0; i < LSTM_INPUTS; i++)
        in[i] = i == LSTM_X ? row(&q, q.operands[i]) : import_carry(&q.loop, q.operands[i]);

    const ir_node *weights = import_carry(&q.loop, part(&q, LSTM_INPUT_WEIGHTS)), *ys[LSTM_RESULTS];
    q.loop.body->origin.op = is_v2(s) ? "BlockLSTMV2" : "BlockLSTM";
    in[LSTM_INPUTS] = pair(q.loop.body, OP_MATMUL, in[LSTM_X], weights, IR_DTYPE("dtype", q.dtype));
    for (int i = 0; i < LSTM_RESULTS; i++)
        ys[i] = cell(&q, OP_LSTM_BLOCK, BASE_COUNT(in), in, i);
    q.loop.body->origin.op = NULL;
    for (int i = 0; i < LSTM_RESULTS; i++) {
        const ir_node *y = ys[i];
        lists[i] = carry_list(&q, shape);
        import_next(
            &q.loop, lists[i],
            ops_emit(q.loop.body, OP_LIST_SET, 3, (const ir_node *[]){lists[i], time, y}, 0, NULL));
        if (i == LSTM_CS - LSTM_I || i == LSTM_RESULTS - 1)
            import_next(&q.loop, in[i == LSTM_RESULTS - 1 ? LSTM_H_PREV : LSTM_CS_PREV], y);
    }
    import_finish_nest(&q.loop);
    for (int i = 0; i < LSTM_RESULTS; i++) {
        const ir_node *y = stacked(&q, lists[i]);
        VEC_PUSH(q.loop.outer->context->scratch, &results, y);
    }
    return results;
}

static const ir_node *row_shape(const sequence *q, const ir_node *x)
{
    static const int64_t from = 1, all = -1;
    const ir_node *in[] = {shape_of(q, x), NULL, NULL};

    in[1] = ops_constant_vector(q->loop.outer, IR_I64, 1, &from);
    in[2] = ops_constant_vector(q->loop.outer, IR_I64, 1, &all);
    return ops_emit(q->loop.outer, OP_CROP, 3, in, 0, NULL);
}

/* Fills in a step's operands, of which the two gradients have the states in `sums` added. */
static void read_step(sequence *q, const ir_node *const *sums, const ir_node **in)
{
    in[LSTM_X] = row(q, q->operands[LSTM_X]);
    in[LSTM_CS_PREV] = row(q, part(q, LSTM_EACH_CS_PREV));
    in[LSTM_H_PREV] = row(q, part(q, LSTM_EACH_H_PREV));
    for (int i = LSTM_W; i < LSTM_CS_GRAD; i++)
        in[i] = i < LSTM_INPUTS ? import_carry(&q->loop, q->operands[i]) : row(q, q->operands[i]);

    /* The sequence's h lies before these two. */
    in[LSTM_CS_GRAD] = sum(q->loop.body, sums[LSTM_CS_PREV], row(q, q->operands[LSTM_CS_GRAD + 1]));
    in[LSTM_H_GRAD] = sum(q->loop.body, sums[LSTM_H_PREV], row(q, q->operands[LSTM_H_GRAD + 1]));
}

/* It has a result, and so a state, for each of the cell's inputs. */
ir_nodes tf_import_lstm_grad(const tf_site *s)
{
    sequence q = start(s, 2 + LSTM_GRAD_INPUTS, "LSTMBlockCellGrad");
    const ir_node *steps = part(&q, LSTM_STEPS), *end = ops_integer(q.loop.outer, IR_I32, -1);
    const ir_node *time = count(&q, sum(q.loop.outer, steps, end), -1, end);
    const ir_node *sums[LSTM_INPUTS], *terms[LSTM_INPUTS], *in[LSTM_GRAD_INPUTS];
    ir_nodes results = {0};

    sums[LSTM_X] = carry_list(&q, row_shape(&q, q.operands[LSTM_X]));
    for (int i = LSTM_CS_PREV; i < LSTM_INPUTS; i++)
        sums[i] = import_carry(&q.loop, ops_emit(q.loop.outer, OP_FILL_LIKE, 1, q.operands + i, 1,
                                                 &IR_INT("value", 0)));
    read_step(&q, sums, in);

    const ir_node *gates = cell(&q, OP_LSTM_BLOCK_GRAD, LSTM_GRAD_INPUTS, in, 1);
    const ir_node *joined[] = {in[LSTM_X], in[LSTM_H_PREV], gates};
    terms[LSTM_CS_PREV] = cell(&q, OP_LSTM_BLOCK_GRAD, LSTM_GRAD_INPUTS, in, 0);
    for (int i = LSTM_WCI; i <= LSTM_WCO; i++)
        terms[i] = cell(&q, OP_LSTM_BLOCK_GRAD, LSTM_GRAD_INPUTS, in, 2 + i - LSTM_WCI);
    q.loop.body->origin.op = is_v2(s) ? "BlockLSTMGradV2" : "BlockLSTMGrad";
    for (int i = 0; i < 2; i++) {
        terms[i ? LSTM_H_PREV : LSTM_X] =
            pair(q.loop.body, OP_LSTM_INPUT_GRAD, gates, in[LSTM_W], IR_INT("result", i));
        terms[i ? LSTM_B : LSTM_W] =
            ops_emit(q.loop.body, OP_LSTM_WEIGHT_GRAD, 3, joined, 1, &IR_INT("result", i));
    }
    q.loop.body->origin.op = NULL;

    const ir_node *added[] = {sums[LSTM_X], time, terms[LSTM_X],
                              import_carry(&q.loop, part(&q, LSTM_LENGTH))};
    import_next(&q.loop, sums[LSTM_X], ops_emit(q.loop.body, OP_LIST_ADD_AT, 4, added, 0, NULL));
    for (int i = LSTM_CS_PREV; i < LSTM_INPUTS; i++)
        import_next(&q.loop, sums[i], i < LSTM_W ? terms[i] : sum(q.loop.body, sums[i], terms[i]));
    import_finish_nest(&q.loop);
    for (int i = 0; i < LSTM_INPUTS; i++) {
        const ir_node *y = i == LSTM_X ? stacked(&q, sums[i]) : import_final(&q.loop, sums[i]);
        VEC_PUSH(q.loop.outer->context->scratch, &results, y);
    }
    return results;
}
