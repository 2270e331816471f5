/* Spotweld's own ops: the identity matrix, and an LSTM cell with the parts of its gradient. */
#include "ops/cells.h"

#include <string.h>

const ir_node *ops_lower_eye(ir_graph *g, const ir_node *n)
{
    const ir_attr *batch = ir_find_attr(n, "batch_shape");
    int64_t rows = ir_int(n, "num_rows", 0), columns = ir_int(n, "num_columns", 0);
    ir_shape shape = {0};

    if (rows <= 0)
        ir_reject(g, n, "num_rows must be positive, not %lld", (long long)rows);
    for (int i = 0; batch && batch->kind == IR_ATTR_INTS && i < batch->count; i++) {
        if (batch->ints[i] <= 0)
            ir_reject(g, n, "batch_shape must be positive, not %lld", (long long)batch->ints[i]);
        ir_shape_push(&shape, ir_size(g, batch->ints[i]));
    }
    ir_shape_push(&shape, ir_size(g, rows));
    ir_shape_push(&shape, ir_size(g, columns > 0 ? columns : rows));

    ir_dtype index = rows > INT32_MAX || columns > INT32_MAX ? IR_I64 : IR_I32;
    const ir_node *row = ops_iota(g, index, &shape, shape.rank - 2);
    const ir_node *column = ops_iota(g, index, &shape, shape.rank - 1);
    return ops_cast(g, ops_binary(g, OP_EQ, row, column), n->dtype);
}

static void need_settings(ir_graph *g, const ir_node *n)
{
    const char *activation = ir_string(n, "activation", "tanh");
    double keep_prob = ir_float(n, "keep_prob", 1);

    if (keep_prob != 1)
        ir_reject(g, n, "keep_prob must be 1, not %g: there is no mask", keep_prob);
    if (strcmp(activation, "tanh") != 0)
        ir_reject(g, n, "the activation must be tanh, not %s", activation);
}

void ops_need_matrix(ir_graph *g, const ir_node *n, const ir_node *x, const sym *rows,
                     const sym *columns, const char *what)
{
    ops_need_rank(g, n, x, 2, what);

    ir_shape wanted = {2, {rows ? rows : x->shape.dim[0], columns ? columns : x->shape.dim[1]}};
    if (!ops_ask_same_shape(&x->shape, &wanted))
        ir_reject(g, n, "%s must have shape %s, not %s", what, ir_shape_text(g, &wanted),
                  ops_shape_text(g, x));
}

void ops_need_vector(ir_graph *g, const ir_node *n, const ir_node *x, const sym *length,
                     const char *what)
{
    if (!length)
        ops_need_rank(g, n, x, 1, what);
    else if (!ops_ask_same_shape(&x->shape, &(ir_shape){1, {length}}))
        ir_reject(g, n, "%s must have shape [%lld], not %s", what, ops_hint(length),
                  ops_shape_text(g, x));
}

int ops_result_of(ir_graph *g, const ir_node *n, int count)
{
    int64_t result = ir_int(n, "result", 0);

    if (result < 0 || result >= count)
        ir_reject(g, n, "it has no result %lld", (long long)result);
    return (int)result;
}

const ir_node *ops_widened(ir_graph *g, const ir_node *x)
{
    return ops_cast(g, x, ir_accumulator(x->dtype));
}

static const ir_node *transposed(ir_graph *g, const ir_node *x)
{
    return ops_transpose(g, x, (const int64_t[]){1, 0});
}

const ir_node *ops_times_rows(ir_graph *g, const ir_node *a, const ir_node *w, const sym *first,
                              const sym *rows)
{
    return ops_contract(g, a, transposed(g, ops_slice(g, w, 0, first, rows, 1)));
}

const ir_node *ops_gate(ir_graph *g, const ir_node *sums, const sym *width, int i)
{
    return ops_slice(g, sums, 1, sym_times(width, i), width, 1);
}

/* [x|h], from the first two inputs. */
static const ir_node *joined(ir_graph *g, const ir_node *n)
{
    ops_need_matrix(g, n, n->in[0], NULL, NULL, "x");
    ops_need_matrix(g, n, n->in[1], n->in[0]->shape.dim[0], NULL, "h");
    return ops_concat(g, 2, n->in, 1);
}

const ir_node *ops_lower_lstm_cell(ir_graph *g, const ir_node *n)
{
    need_settings(g, n);

    const ir_node *xh = joined(g, n), *c = n->in[2], *w = n->in[3], *b = n->in[4],
                  *z[OPS_LSTM_GATES];
    const sym *hidden = n->in[1]->shape.dim[1], *width = sym_times(hidden, OPS_LSTM_GATES);
    ops_need_matrix(g, n, c, xh->shape.dim[0], hidden, "c");
    ops_need_matrix(g, n, w, xh->shape.dim[1], width, "w");
    ops_need_vector(g, n, b, width, "b");

    const ir_node *sums = ops_contract(g, xh, w);
    sums = ops_binary(g, OP_ADD, sums, ops_widened(g, b));
    for (int i = 0; i < OPS_LSTM_GATES; i++)
        z[i] = ops_gate(g, sums, hidden, i);

    const ir_node *bias = ops_scalar(g, sums->dtype, ir_float(n, "forget_bias", 1));
    c = ops_widened(g, c);

    /* The first seven names end up as the results; `h` and `t` start as anything. */
    const ir_node *operands[] = {c, c, z[0], z[1], z[2], z[3], c, bias};
    const char *text = "c h i j f o t bias: i = sigmoid(i); j = tanh(j); f = sigmoid(f + bias);"
                       "o = sigmoid(o); c = f * c + i * j; t = tanh(c); h = o * t";
    return ops_cast(g, ops_formula_operand(g, text, operands, ops_result_of(g, n, 7)), n->dtype);
}

const ir_node *ops_lower_lstm_state_grad(ir_graph *g, const ir_node *n)
{
    static const char *const names[] = {"c", "dht", "dct", "it", "jt", "ft", "ot", "tanhct"};
    const char *text = "c dh dc i j f o t: dc = dc + dh * o * (1 - t * t);"
                       "di = dc * j * i * (1 - i); j = dc * i * (1 - j * j); i = di;"
                       "o = dh * t * o * (1 - o); t = dc * f; f = dc * c * f * (1 - f)";
    enum { FIRST_GATE = 3, PREVIOUS_STATE = 7 }; /* The names that end up as their gradients. */
    const ir_node *operands[BASE_COUNT(names)], *parts[OPS_LSTM_GATES];

    need_settings(g, n);
    ops_need_matrix(g, n, n->in[0], NULL, NULL, "c");
    for (int i = 0; i < BASE_COUNT(names); i++) {
        ops_need_matrix(g, n, n->in[i], n->in[0]->shape.dim[0], n->in[0]->shape.dim[1], names[i]);
        operands[i] = ops_widened(g, n->in[i]);
    }
    if (ops_result_of(g, n, 2) == 1)
        return ops_cast(g, ops_formula_operand(g, text, operands, PREVIOUS_STATE), n->dtype);
    for (int i = 0; i < OPS_LSTM_GATES; i++)
        parts[i] = ops_cast(g, ops_formula_operand(g, text, operands, FIRST_GATE + i), n->dtype);
    return ops_concat(g, OPS_LSTM_GATES, parts, 1);
}

const ir_node *ops_lower_lstm_weight_grad(ir_graph *g, const ir_node *n)
{
    const ir_node *xh = joined(g, n), *dgate = n->in[2];

    ops_need_matrix(g, n, dgate, xh->shape.dim[0],
                    sym_times(n->in[1]->shape.dim[1], OPS_LSTM_GATES), "dgate");
    if (ops_result_of(g, n, 2) == 1)
        return ops_drop_axes(g, ops_reduce(g, OP_ADD, dgate, 1), 1);
    return ops_cast(g, ops_contract(g, transposed(g, xh), dgate), n->dtype);
}

/* A product for each result, since that for x often has no reader. */
const ir_node *ops_lower_lstm_input_grad(ir_graph *g, const ir_node *n)
{
    const ir_node *dgate = n->in[0], *w = n->in[1];

    need_settings(g, n);
    ops_need_matrix(g, n, dgate, NULL, NULL, "dgate");
    ops_need_matrix(g, n, w, NULL, dgate->shape.dim[1], "w");

    const sym *hidden = sym_div(w->shape.dim[1], ir_size(g, OPS_LSTM_GATES));
    if (!sym_ask_eq(sym_times(hidden, OPS_LSTM_GATES), w->shape.dim[1]) ||
        !sym_ask_le(hidden, w->shape.dim[0]))
        ir_reject(g, n, "w must have shape [I + H, 4H], not %s", ops_shape_text(g, w));

    const sym *inputs = sym_sub(w->shape.dim[0], hidden);
    if (ops_result_of(g, n, 2))
        return ops_cast(g, ops_times_rows(g, dgate, w, inputs, hidden), n->dtype);
    return ops_cast(g, ops_times_rows(g, dgate, w, ir_size(g, 0), inputs), n->dtype);
}
