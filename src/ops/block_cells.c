/* TensorFlow's fused LSTM and GRU cells. Like Spotweld's own, they compute in float32. */
#include "ops/cells.h"

static const char *const lstm_names[] = {"x",   "cs_prev", "h_prev",  "w",     "wci", "wcf",
                                         "wco", "b",       "i",       "cs",    "f",   "o",
                                         "ci",  "co",      "cs_grad", "h_grad"};

static bool has_peephole(const ir_node *n)
{
    return ir_int(n, "use_peephole", 0);
}

/* Where the gate i, ci, f or o, in that order, lies among the columns. */
static int place_of_gate(const ir_node *n, int gate)
{
    return ir_int(n, "forget_first", 0) && (gate == 1 || gate == 2) ? 3 - gate : gate;
}

/* Of the inputs from cs_prev to b. Returns the size of the cell. */
static const sym *need_operands(ir_graph *g, const ir_node *n, const ir_node *const *in,
                                const sym *batch, const sym *features, bool reads_peepholes)
{
    ops_need_matrix(g, n, in[LSTM_CS_PREV], batch, NULL, "cs_prev");

    const sym *hidden = in[LSTM_CS_PREV]->shape.dim[1], *width = sym_times(hidden, OPS_LSTM_GATES);
    ops_need_matrix(g, n, in[LSTM_H_PREV], batch, hidden, "h_prev");
    ops_need_matrix(g, n, in[LSTM_W], sym_add(features, hidden), width, "w");
    for (int i = LSTM_WCI; i <= LSTM_WCO; i++)
        ops_need_vector(g, n, in[i], reads_peepholes ? hidden : NULL, lstm_names[i]);
    ops_need_vector(g, n, in[LSTM_B], width, "b");
    return hidden;
}

static const sym *need_step(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[LSTM_X];

    ops_need_matrix(g, n, x, NULL, NULL, "x");
    return need_operands(g, n, n->in, x->shape.dim[0], x->shape.dim[1], has_peephole(n));
}

/* x as the cell's products read it. */
static const ir_node *factor(ir_graph *g, const ir_node *n, const ir_node *x)
{
    const ir_attr *narrow = x->dtype == IR_F32 ? ir_find_attr(n, "factors") : NULL;

    return narrow ? ops_cast(g, ops_cast(g, x, narrow->dtype), IR_F32) : x;
}

static const ir_node *times_rows(ir_graph *g, const ir_node *n, const ir_node *a, const ir_node *w,
                                 const sym *first, const sym *rows)
{
    a = factor(g, n, a);
    return ops_times_rows(g, a, factor(g, n, w), first, rows);
}

static const ir_node *affine(ir_graph *g, const ir_node *n, const ir_node *x, const ir_node *h,
                             const ir_node *w, const ir_node *b)
{
    x = factor(g, n, x);
    h = factor(g, n, h);
    w = factor(g, n, w);

    const ir_node *sums = ops_contract(g, ops_concat(g, 2, (const ir_node *[]){x, h}, 1), w);

    return ops_binary(g, OP_ADD, sums, ops_widened(g, b));
}

static const ir_node *lstm_sums(ir_graph *g, const ir_node *n, const sym *hidden)
{
    const ir_node *const *in = n->in;

    if (n->input_count == LSTM_INPUTS) {
        /* TensorFlow's sequences may have empty steps, but its single cell may not. */
        if (ops_ask_is(g, ir_count(g, in[LSTM_CS_PREV]), 0))
            ir_reject(g, n, "cs_prev is empty, with shape %s", ops_shape_text(g, in[LSTM_CS_PREV]));
        return affine(g, n, in[LSTM_X], in[LSTM_H_PREV], in[LSTM_W], in[LSTM_B]);
    }

    const ir_node *w = ops_slice(g, in[LSTM_W], 0, in[LSTM_X]->shape.dim[1], hidden, 1);
    const ir_node *h = factor(g, n, in[LSTM_H_PREV]);
    const ir_node *sums = ops_contract(g, h, factor(g, n, w));
    sums = ops_binary(g, OP_ADD, sums, ops_widened(g, in[LSTM_INPUTS]));
    return ops_binary(g, OP_ADD, sums, ops_widened(g, in[LSTM_B]));
}

/* z, and what it sees of the state through that peephole. */
static const ir_node *peeping(ir_graph *g, const ir_node *n, const ir_node *z, const ir_node *state,
                              int peephole)
{
    if (!has_peephole(n))
        return z;
    return OPS_FORMULA(g, "z state w: z + state * w", z, state, ops_widened(g, n->in[peephole]));
}

const ir_node *ops_lower_lstm_block(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, LSTM_INPUTS);

    const sym *hidden = need_step(g, n);
    const ir_node *sums = lstm_sums(g, n, hidden), *z[OPS_LSTM_GATES];
    const ir_node *before = ops_widened(g, n->in[LSTM_CS_PREV]);
    double clip = ir_float(n, "cell_clip", 0);
    for (int gate = 0; gate < OPS_LSTM_GATES; gate++)
        z[gate] = ops_gate(g, sums, hidden, place_of_gate(n, gate));
    z[2] = ops_binary(g, OP_ADD, z[2], ops_scalar(g, sums->dtype, ir_float(n, "forget_bias", 0)));

    const ir_node *i = ops_unary(g, OP_SIGMOID, peeping(g, n, z[0], before, LSTM_WCI));
    const ir_node *ci = ops_unary(g, OP_TANH, z[1]);
    const ir_node *f = ops_unary(g, OP_SIGMOID, peeping(g, n, z[2], before, LSTM_WCF));
    const ir_node *cs = OPS_FORMULA(g, "i ci f c: i * ci + f * c", i, ci, f, before);
    if (clip > 0)
        cs = OPS_FORMULA(g, "c most: min(max(c, -most), most)", cs, ops_scalar(g, cs->dtype, clip));

    const ir_node *o = ops_unary(g, OP_SIGMOID, peeping(g, n, z[3], cs, LSTM_WCO));
    const ir_node *co = ops_unary(g, OP_TANH, cs);
    const ir_node *results[] = {i, cs, f, o, ci, co, ops_binary(g, OP_MUL, o, co)};
    return ops_cast(g, results[ops_result_of(g, n, LSTM_RESULTS)], n->dtype);
}

static const ir_node *peephole_grad(ir_graph *g, const ir_node *n, int peephole, const ir_node *dz,
                                    const ir_node *state)
{
    if (!has_peephole(n))
        return ops_filled(g, n->dtype, 0, &n->in[peephole]->shape);

    const ir_node *sum = ops_reduce(g, OP_ADD, ops_binary(g, OP_MUL, dz, state), 1);
    return ops_cast(g, ops_drop_axes(g, sum, 1), n->dtype);
}

const ir_node *ops_lower_lstm_block_grad(ir_graph *g, const ir_node *n)
{
    const sym *hidden = need_step(g, n);
    const ir_node *in[LSTM_GRAD_INPUTS], *dz[OPS_LSTM_GATES], *parts[OPS_LSTM_GATES];
    const ir_node *before = ops_widened(g, n->in[LSTM_CS_PREV]);

    for (int i = LSTM_INPUTS; i < LSTM_GRAD_INPUTS; i++) {
        ops_need_matrix(g, n, n->in[i], before->shape.dim[0], hidden, lstm_names[i]);
        in[i] = ops_widened(g, n->in[i]);
    }
    dz[3] =
        OPS_FORMULA(g, "o dh co: o * (1 - o) * dh * co", in[LSTM_O], in[LSTM_H_GRAD], in[LSTM_CO]);

    const ir_node *dc = OPS_FORMULA(g, "co dh o dc: (1 - co * co) * dh * o + dc", in[LSTM_CO],
                                    in[LSTM_H_GRAD], in[LSTM_O], in[LSTM_CS_GRAD]);
    dc = peeping(g, n, dc, dz[3], LSTM_WCO);
    dz[0] = OPS_FORMULA(g, "i dc ci: i * (1 - i) * dc * ci", in[LSTM_I], dc, in[LSTM_CI]);
    dz[1] = OPS_FORMULA(g, "ci dc i: (1 - ci * ci) * dc * i", in[LSTM_CI], dc, in[LSTM_I]);
    dz[2] = OPS_FORMULA(g, "f dc c: f * (1 - f) * dc * c", in[LSTM_F], dc, before);
    switch (ops_result_of(g, n, 5)) {
    case 0:
        dc = peeping(g, n, ops_binary(g, OP_MUL, dc, in[LSTM_F]), dz[0], LSTM_WCI);
        return ops_cast(g, peeping(g, n, dc, dz[2], LSTM_WCF), n->dtype);
    case 1:
        for (int gate = 0; gate < OPS_LSTM_GATES; gate++)
            parts[place_of_gate(n, gate)] = ops_cast(g, dz[gate], n->dtype);
        return ops_concat(g, OPS_LSTM_GATES, parts, 1);
    case 2: return peephole_grad(g, n, LSTM_WCI, dz[0], before);
    case 3: return peephole_grad(g, n, LSTM_WCF, dz[2], before);
    default: return peephole_grad(g, n, LSTM_WCO, dz[3], in[LSTM_CS]);
    }
}

/* The state before each step, from the first and those after each. */
static const ir_node *shifted(ir_graph *g, const ir_node *first, const ir_node *after)
{
    const ir_node *all =
        ops_concat(g, 2, (const ir_node *[]){ops_insert_axis(g, first, 0), after}, 0);

    return ops_slice(g, all, 0, ir_size(g, 0), after->shape.dim[0], 1);
}

const ir_node *ops_lower_lstm_sequence(ir_graph *g, const ir_node *n)
{
    static const char *const further[] = {"i",  "cs", "f",       "o",     "ci",
                                          "co", "h",  "cs_grad", "h_grad"};
    enum { H = LSTM_CO + 1 };
    const ir_node *const *in = n->in + 1;
    int result = ops_result_of(g, n, LSTM_EACH_H_PREV + 1);
    bool is_gradient = n->input_count > 1 + LSTM_INPUTS || result >= LSTM_EACH_CS_PREV;

    ops_need_inputs(g, n, 1 + LSTM_INPUTS + (is_gradient ? BASE_COUNT(further) : 0));
    ops_need_rank(g, n, in[LSTM_X], 3, "x");

    const sym *const *x = in[LSTM_X]->shape.dim;
    const sym *hidden = need_operands(g, n, in, x[1], x[2], !is_gradient || has_peephole(n));
    ir_shape states = {3, {x[0], x[1], hidden}};
    for (int i = 0; is_gradient && i < BASE_COUNT(further); i++)
        if (!ops_ask_same_shape(&in[LSTM_INPUTS + i]->shape, &states))
            ir_reject(g, n, "%s must have shape %s, not %s", further[i], ir_shape_text(g, &states),
                      ops_shape_text(g, in[LSTM_INPUTS + i]));
    if (result == LSTM_LENGTH)
        return ops_size(g, n->dtype, x[0]);
    if (result == LSTM_INPUT_WEIGHTS)
        return ops_slice(g, in[LSTM_W], 0, ir_size(g, 0), x[2], 1);
    if (result == LSTM_EACH_CS_PREV)
        return shifted(g, in[LSTM_CS_PREV], in[LSTM_CS]);
    if (result == LSTM_EACH_H_PREV)
        return shifted(g, in[LSTM_H_PREV], in[H]);

    const sym *steps = ops_read_scalar(g, n, n->in[0], "seq_len_max");
    if (ops_ask_negative(g, steps) || !sym_ask_le(steps, x[0]))
        ir_reject(g, n, "seq_len_max must be from 0 to %lld, not %lld", ops_hint(x[0]),
                  ops_hint(steps));
    return ops_size(g, n->dtype, steps);
}

enum { GRU_X, GRU_H, GRU_W_RU, GRU_W_C, GRU_B_RU, GRU_B_C, GRU_R, GRU_U, GRU_C, GRU_DH };

/* Returns the size of the cell. */
static const sym *need_gru(ir_graph *g, const ir_node *n)
{
    static const char *const further[] = {"r", "u", "c", "d_h"};
    const ir_node *const *in = n->in;

    ops_need_matrix(g, n, in[GRU_X], NULL, NULL, "x");
    ops_need_matrix(g, n, in[GRU_H], in[GRU_X]->shape.dim[0], NULL, "h_prev");

    const sym *hidden = in[GRU_H]->shape.dim[1], *rows = sym_add(in[GRU_X]->shape.dim[1], hidden);
    ops_need_matrix(g, n, in[GRU_W_RU], rows, sym_times(hidden, 2), "w_ru");
    ops_need_matrix(g, n, in[GRU_W_C], rows, hidden, "w_c");
    ops_need_vector(g, n, in[GRU_B_RU], sym_times(hidden, 2), "b_ru");
    ops_need_vector(g, n, in[GRU_B_C], hidden, "b_c");
    for (int i = GRU_R; i < n->input_count; i++)
        ops_need_matrix(g, n, in[i], in[GRU_X]->shape.dim[0], hidden, further[i - GRU_R]);
    return hidden;
}

const ir_node *ops_lower_gru_block(ir_graph *g, const ir_node *n)
{
    const sym *hidden = need_gru(g, n);
    const ir_node *const *in = n->in, *results[4];
    const ir_node *sums = affine(g, n, in[GRU_X], in[GRU_H], in[GRU_W_RU], in[GRU_B_RU]);

    for (int i = 0; i < 2; i++)
        results[i] = ops_unary(g, OP_SIGMOID, ops_gate(g, sums, hidden, i));
    sums = affine(g, n, in[GRU_X], ops_binary(g, OP_MUL, in[GRU_H], results[0]), in[GRU_W_C],
                  in[GRU_B_C]);
    results[2] = ops_unary(g, OP_TANH, sums);
    results[3] = OPS_FORMULA(g, "u h c: u * (h - c) + c", results[1], in[GRU_H], results[2]);
    return results[ops_result_of(g, n, BASE_COUNT(results))];
}

const ir_node *ops_lower_gru_block_grad(ir_graph *g, const ir_node *n)
{
    const sym *hidden = need_gru(g, n), *features = n->in[GRU_X]->shape.dim[1];
    const ir_node *const *in = n->in, *dh = in[GRU_DH], *gates[2];
    const ir_node *dc =
        OPS_FORMULA(g, "dh u c: dh * (1 - u) * (1 - c * c)", dh, in[GRU_U], in[GRU_C]);
    const ir_node *dhr = times_rows(g, n, dc, in[GRU_W_C], features, hidden);
    int result = ops_result_of(g, n, 4);

    gates[0] = OPS_FORMULA(g, "dhr h r: dhr * h * r * (1 - r)", dhr, in[GRU_H], in[GRU_R]);
    gates[1] =
        OPS_FORMULA(g, "dh h c u: dh * (h - c) * u * (1 - u)", dh, in[GRU_H], in[GRU_C], in[GRU_U]);

    const ir_node *dru = ops_concat(g, 2, gates, 1);
    if (result >= 2)
        return result == 2 ? dc : dru;
    if (result == 1)
        return OPS_FORMULA(g, "d dhr r dh u: d + dhr * r + dh * u",
                           times_rows(g, n, dru, in[GRU_W_RU], features, hidden), dhr, in[GRU_R],
                           dh, in[GRU_U]);

    const ir_node *dx = times_rows(g, n, dru, in[GRU_W_RU], ir_size(g, 0), features);
    return ops_binary(g, OP_ADD, dx, times_rows(g, n, dc, in[GRU_W_C], ir_size(g, 0), features));
}
