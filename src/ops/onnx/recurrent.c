#include "ops/onnx/recurrent.h"
#include "ops/onnx/common.h"

/* RNN, GRU and LSTM. */

const ops_activation ops_activations[] = {
    {"Sigmoid", "x a b: sigmoid(x)"},
    {"Tanh", "x a b: tanh(x)"},
    {"Relu", "x a b: max(x, 0)"},
    {"Softsign", "x a b: x / (1 + abs(x))"},
    {"Softplus", "x a b: max(x, 0) + log1p(exp(-abs(x)))"},
    {"Elu", "x a b: x < 0 ? a * expm1(x) : x", 1, 1},
    {"LeakyRelu", "x a b: x < 0 ? a * x : x", 1, 0.01F},
    {"ThresholdedRelu", "x a b: x > a ? x : 0", 1, 1},
    {"Affine", "x a b: a * x + b", 2, 1, 0},
    {"ScaledTanh", "x a b: a * tanh(b * x)", 2, 1, 1},
    {"HardSigmoid", "x a b: min(max(a * x + b, 0), 1)", 2, 0.2F, 0.5F},
    {0},
};

typedef struct {
    ir_graph *g;
    const ir_node *n;
    int64_t gates, direction;
    const sym *directions, *hidden;
} cell;

/* This direction's part of an input of shape [directions, rows * hidden] or, with `columns`, of
 * [directions, rows * hidden, columns]. NULL if it is left out. */
static const ir_node *weight(const cell *c, int input, int64_t rows, const sym *columns,
                             const char *what)
{
    const ir_node *w = ops_operand(c->n, input);

    if (!w)
        return NULL;
    ops_need_shape(
        c->g, c->n, w,
        &(ir_shape){columns ? 3 : 2, {c->directions, sym_times(c->hidden, rows), columns}}, what);
    return ops_widen(c->g, ops_at(c->g, w, 0, c->direction));
}

static const ir_node *gates_of(const cell *c, const ir_node *x, int axis, int64_t first,
                               int64_t count)
{
    const sym *start = sym_times(c->hidden, first);

    return ops_slice(c->g, x, axis, start, sym_times(c->hidden, count), 1);
}

static const ir_node *gate(const cell *c, const ir_node *x, int64_t which)
{
    return gates_of(c, x, x->shape.rank - 1, which, 1);
}

static const ir_node *activate(const cell *c, int which, const ir_node *x, bool clips)
{
    const ir_attr *list = ir_need_attr(c->n, "activations", IR_ATTR_FLOATS);
    const double *own =
        list->floats + c->direction * (list->count / c->directions->low) + 3L * which;

    if (clips && ir_find_attr(c->n, "clip"))
        x = OPS_MIXED(c->g, "x limit: min(max(x, -limit), limit)", {x},
                      {.number = ir_float(c->n, "clip", 0)});
    return OPS_MIXED(c->g, ops_activations[(int)own[0]].formula, {x}, {.number = own[1]},
                     {.number = own[2]});
}

/* Those gates of h times R, with their bias. */
static const ir_node *recur(const cell *c, const ir_node *h, int64_t first, int64_t count)
{
    const ir_node *r = weight(c, RECUR_R, c->gates, c->hidden, "R");
    const ir_node *bias = weight(c, RECUR_B, 2 * c->gates, NULL, "B");

    h = ops_multiply(c->g, h, gates_of(c, r, 0, first, count), true);
    return bias ? ops_binary(c->g, OP_ADD, h, gates_of(c, bias, 0, c->gates + first, count)) : h;
}

static const ir_node *gru_step(const cell *c, const ir_node *x, const ir_node *h)
{
    ir_graph *g = c->g;
    bool resets_late = ir_int(c->n, "linear_before_reset", 0);
    const ir_node *own = recur(c, h, 0, resets_late ? 3 : 2), *opened[2];

    for (int i = 0; i < 2; i++) {
        opened[i] = gate(c, x, i);
        opened[i] = activate(c, 0, ops_binary(g, OP_ADD, opened[i], gate(c, own, i)), true);
    }
    own = resets_late ? ops_binary(g, OP_MUL, opened[1], gate(c, own, 2))
                      : recur(c, ops_binary(g, OP_MUL, opened[1], h), 2, 1);
    own = activate(c, 1, ops_binary(g, OP_ADD, gate(c, x, 2), own), true);
    return OPS_FORMULA(g, "new z h: (1 - z) * new + z * h", own, opened[0], h);
}

enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE };

static const ir_node *lstm_gate(const cell *c, const ir_node *sums, int which, const ir_node *state)
{
    const ir_node *x = gate(c, sums, which), *peepholes = weight(c, RECUR_P, 3, NULL, "P");

    if (peepholes)
        x = OPS_FORMULA(c->g, "x p c: x + p * c", x, gate(c, peepholes, which), state);
    return activate(c, 0, x, true);
}

static const ir_node *lstm_step(const cell *c, const ir_node *sums, bool wants_state)
{
    ir_graph *g = c->g;
    const ir_node *in[4] = {ops_widen(g, ops_need_operand(g, c->n, RECUR_C))};

    in[1] = lstm_gate(c, sums, INPUT_GATE, in[0]);
    in[2] = ir_int(c->n, "input_forget", 0) ? OPS_FORMULA(g, "i: 1 - i", in[1])
                                            : lstm_gate(c, sums, FORGET_GATE, in[0]);
    in[3] = activate(c, 1, gate(c, sums, CELL_GATE), true);

    const ir_node *state = ops_formula(g, "c i f new: f * c + i * new", in);
    if (wants_state)
        return state;

    const ir_node *opened = lstm_gate(c, sums, OUTPUT_GATE, state);
    return ops_binary(g, OP_MUL, opened, activate(c, 2, state, false));
}

/* Beyond its length a sequence keeps its states, and gives zeros. */
static const ir_node *step(const cell *c, int64_t part)
{
    ir_graph *g = c->g;
    const ir_node *x = ops_widen(g, c->n->in[0]),
                  *h = ops_widen(g, ops_need_operand(g, c->n, RECUR_H));
    const ir_node *lengths = ops_operand(c->n, RECUR_LENGTHS), *next;

    if (c->gates == 3) {
        next = gru_step(c, x, h);
    } else {
        x = ops_binary(g, OP_ADD, x, recur(c, h, 0, c->gates));
        next = c->gates == 1 ? activate(c, 0, x, true) : lstm_step(c, x, part == RECUR_NEXT_C);
    }
    next = ops_cast(g, next, c->n->dtype);
    if (!lengths)
        return next;

    const ir_node *old = part == RECUR_OUTPUT
                             ? ops_scalar(g, next->dtype, 0)
                             : ops_operand(c->n, part == RECUR_NEXT_C ? RECUR_C : RECUR_H);
    lengths = ops_extend(g, ops_cast(g, lengths, IR_I64), 2);
    return ops_select(g, ops_binary(g, OP_LT, ops_need_operand(g, c->n, RECUR_TIME), lengths), next,
                      old);
}

static const ir_node *before_steps(const cell *c, int64_t part)
{
    ir_graph *g = c->g;
    const ir_node *n = c->n, *x = n->in[0], *lengths = ops_operand(n, RECUR_LENGTHS);
    bool batch_first = ir_int(n, "layout", 0);

    ops_need_rank(g, n, x, 3, "X");
    x = batch_first ? ops_move_axis(g, x, 0, 1) : x;
    if (part != RECUR_PROJECTED) {
        const ir_node *first = ops_operand(n, part == RECUR_FIRST_H ? RECUR_H : RECUR_C);
        ir_shape shape = {3, {c->directions, c->directions, c->hidden}};
        shape.dim[!batch_first] = x->shape.dim[1];
        first = first ? first : ops_filled(g, n->dtype, 0, &shape);
        ops_need_shape(g, n, first, &shape, "a first state");
        return ops_at(g, first, batch_first, c->direction);
    }
    if (lengths) {
        ops_need_shape(g, n, lengths, &(ir_shape){1, {x->shape.dim[1]}}, "sequence_lens");
        ops_check_indices(g, ops_as_indices(g, lengths), sym_plus(x->shape.dim[0], 1),
                          x->shape.dim[1], "length");
    }

    const ir_node *w = weight(c, RECUR_W, c->gates, x->shape.dim[2], "W");
    const ir_node *bias = weight(c, RECUR_B, 2 * c->gates, NULL, "B");
    x = ops_multiply(g, ops_widen(g, x), w, true);
    return ops_cast(g, bias ? ops_binary(g, OP_ADD, x, gates_of(c, bias, 0, 0, c->gates)) : x,
                    n->dtype);
}

const ir_node *ops_lower_recur(ir_graph *g, const ir_node *n)
{
    const ir_node *r = ops_need_operand(g, n, RECUR_R);
    int64_t part = ir_int(n, "result", 0);

    ops_need_rank(g, n, r, 3, "R");

    cell c = {g,
              n,
              ir_int(n, "gates", 1),
              ir_int(n, "direction", 0),
              ir_size(g, ir_int(n, "directions", 1)),
              r->shape.dim[2]};
    if (ir_find_attr(n, "hidden_size") && !ops_ask_is(g, c.hidden, ir_int(n, "hidden_size", 0)))
        ir_reject(g, n, "hidden_size does not fit R, of shape %s", ops_shape_text(g, r));
    return part < RECUR_NEXT_H ? before_steps(&c, part) : step(&c, part);
}

/* LinearAttention. */

typedef struct {
    int64_t queries, keys, values; /* The numbers of heads. A state has those of the values. */
} heads;

static heads count_heads(ir_graph *g, const ir_node *n)
{
    heads h = {ops_positive(g, n, "q_num_heads", 0), ops_positive(g, n, "kv_num_heads", 0)};

    h.values = ir_int(n, "v_num_heads", 0) ? ops_positive(g, n, "v_num_heads", 0) : h.keys;
    if (h.queries % h.keys || h.values % h.keys || (h.values != h.keys && h.queries != h.keys))
        ir_reject(g, n, "its numbers of heads do not fit together");
    return h;
}

/* The last axis becomes [count * repeats, size]. */
static const ir_node *by_head(ir_graph *g, const ir_node *n, int input, int64_t count,
                              int64_t repeats)
{
    const ir_node *x = ops_cast(g, ops_need_operand(g, n, input), ir_accumulator(n->in[0]->dtype));
    int last = x->shape.rank - 1;

    return ops_repeat_each(g, ops_split_axis(g, n, x, last, ir_size(g, count)), last, repeats);
}

static const ir_node *before_attending(ir_graph *g, const ir_node *n, heads h, int64_t part)
{
    int rule = ops_choice(g, n, "update_rule", "gated_delta gated delta linear");
    const ir_node *past = ops_operand(n, LINEAR_STATE);
    ir_shape steps = n->in[0]->shape;

    if ((ops_operand(n, LINEAR_DECAY) == NULL) != (rule >= 2) ||
        (ops_operand(n, LINEAR_BETA) == NULL) != rule % 2)
        ir_reject(g, n, "decay and beta must be given just where its update_rule has them");
    steps.rank = 2;
    for (int i = 0; i < LINEAR_OPERANDS; i++) {
        const ir_node *x = i == LINEAR_STATE ? NULL : ops_operand(n, i);
        if (x && (x->shape.rank != 3 || !ops_ask_starts_with(&x->shape, &steps)))
            ir_reject(g, n, "input %d has shape %s, not the query's [batch, time, any]", i,
                      ops_shape_text(g, x));
    }

    const sym *key_size = by_head(g, n, LINEAR_KEY, h.keys, 1)->shape.dim[3];
    ir_shape state = by_head(g, n, LINEAR_VALUE, h.values, 1)->shape;
    if (part == LINEAR_OUTPUT_SHAPE) {
        state.dim[1] = sym_times(state.dim[3], h.queries > h.values ? h.queries : h.values);
        return ops_size_vector(g, n->dtype, 2, state.dim);
    }
    state.dim[1] = state.dim[2];
    state.dim[2] = key_size;
    past = past ? ops_cast(g, past, n->dtype) : ops_filled(g, n->dtype, 0, &state);
    ops_need_shape(g, n, past, &state, "past_state");
    return past;
}

const ir_node *ops_lower_linear_attention(ir_graph *g, const ir_node *n)
{
    heads h = count_heads(g, n);
    int64_t part = ir_int(n, "result", 0), repeats = h.values / h.keys;

    if (part < LINEAR_NEXT_STATE)
        return before_attending(g, n, h, part);

    /* The state is [batch, heads, key size, value size]. */
    const ir_node *state = ops_need_operand(g, n, LINEAR_STATE),
                  *beta = ops_operand(n, LINEAR_BETA);
    const ir_node *k = ops_extend(g, by_head(g, n, LINEAR_KEY, h.keys, repeats), 4);
    const ir_node *v = ops_insert_axis(g, by_head(g, n, LINEAR_VALUE, h.values, 1), 2);
    if (ops_operand(n, LINEAR_DECAY)) {
        const ir_node *kept =
            ops_unary(g, OP_EXP, ops_extend(g, by_head(g, n, LINEAR_DECAY, h.values, 1), 4));
        state = ops_binary(g, OP_MUL, state, ops_fit(g, n, kept, &state->shape, "decay"));
    }
    if (beta) {
        beta = ops_fit(g, n, ops_extend(g, ops_cast(g, beta, state->dtype), 4), &v->shape, "beta");
        v = OPS_FORMULA(g, "v known beta: beta * (v - known)", v,
                        ops_reduce(g, OP_ADD, ops_binary(g, OP_MUL, state, k), 1U << 2), beta);
    }
    state = OPS_FORMULA(g, "state k v: state + k * v", state, k, v);
    if (part == LINEAR_NEXT_STATE)
        return state;

    const ir_node *q = ops_split_axis(g, n, by_head(g, n, LINEAR_QUERY, h.queries, repeats), 1,
                                      ir_size(g, h.values));
    const ir_node *y =
        OPS_MIXED(g, "y scale size: y * (scale == 0 ? 1 / sqrt(size) : scale)",
                  {ops_multiply(g, q, state, false)}, {.number = ir_float(n, "scale", 0)},
                  {.size = state->shape.dim[2]});
    return ops_merge_axes(g, ops_cast(g, y, n->dtype), 1, 4);
}

/* NonMaxSuppression. */

/* NULL for one that is left out or empty. */
static const ir_node *setting(ir_graph *g, const ir_node *n, int input)
{
    const ir_node *x = ops_operand(n, input);

    return x && !ops_ask_is(g, ir_count(g, x), 0) ? ops_as_scalar(g, n, x, "a limit") : NULL;
}

static const ir_node *before_picking(ir_graph *g, const ir_node *n, const ir_node *scores,
                                     int64_t part)
{
    const sym *const *dim = scores->shape.dim;
    const ir_node *most = setting(g, n, SUPPRESS_MOST),
                  *least = setting(g, n, SUPPRESS_LEAST_SCORE);

    ops_need_shape(g, n, n->in[SUPPRESS_BOXES], &(ir_shape){3, {dim[0], dim[2], ir_size(g, 4)}},
                   "the boxes");
    if (part == SUPPRESS_PICKS_SHAPE)
        return ops_size_vector(g, n->dtype, 3, (const sym *[]){dim[0], dim[1], ir_size(g, 3)});
    if (part == SUPPRESS_FIRST_LEFT)
        return least ? ops_binary(g, OP_LT, least, scores) : ops_binary(g, OP_EQ, scores, scores);
    return most ? OPS_MIXED(g, "most boxes: min(most, boxes)", {ops_cast(g, most, n->dtype)},
                            {.size = dim[2]})
                : ops_integer(g, n->dtype, 0);
}

/* The area that each box shares with the picked one, over the area that they cover. */
static const ir_node *overlaps(ir_graph *g, const ir_node *n, const ir_node *picked)
{
    bool is_centered = ir_int(n, "center_point_box", 0);
    const ir_node *boxes[2] = {ops_insert_axis(g, n->in[SUPPRESS_BOXES], 1)}, *sides[6], *ends[4];

    boxes[1] = ops_gather(g, n->in[SUPPRESS_BOXES], picked, 1, 1);
    for (int axis = 0; axis < 2; axis++) {
        for (int b = 0; b < 2; b++) {
            const ir_node *given[2] = {ops_at(g, boxes[b], 3, axis)};
            given[1] = ops_at(g, boxes[b], 3, axis + 2);
            ends[b] = ops_formula(g, is_centered ? "a b: a - b / 2" : "a b: min(a, b)", given);
            ends[2 + b] = ops_formula(g, is_centered ? "a b: a + b / 2" : "a b: max(a, b)", given);
            sides[3 * axis + b] = ops_binary(g, OP_SUB, ends[2 + b], ends[b]);
        }
        sides[3 * axis + 2] = ops_formula(g, "a b c d: max(min(c, d) - max(a, b), 0)", ends);
    }
    return ops_formula(g, "a b s c d t: shared = s * t; shared / (a * c + b * d - shared)", sides);
}

const ir_node *ops_lower_suppress(ir_graph *g, const ir_node *n)
{
    const ir_node *scores = ops_need_operand(g, n, SUPPRESS_SCORES);
    int64_t part = ir_int(n, "result", 0);

    ops_need_rank(g, n, scores, 3, "the scores");
    if (part < SUPPRESS_PICKS)
        return before_picking(g, n, scores, part);

    const ir_node *left = ops_need_operand(g, n, SUPPRESS_LEFT),
                  *limit = setting(g, n, SUPPRESS_OVERLAP);
    const ir_node *box = ops_iota(g, IR_I32, &scores->shape, 2);
    const ir_node *best =
        ops_reduce(g, OP_MAX, OPS_FORMULA(g, "x left: left ? x : -inf", scores, left), 1U << 2);
    best = OPS_FORMULA(g, "box x best left: left & x == best ? box : inf", box, scores, best, left);
    best = OPS_FORMULA(g, "box: box == inf ? -1 : box", ops_reduce(g, OP_MIN, best, 1U << 2));
    if (part == SUPPRESS_PICKS) {
        const ir_node *columns[3];
        for (int i = 0; i < 3; i++)
            columns[i] =
                i < 2 ? ops_iota(g, n->dtype, &best->shape, i) : ops_cast(g, best, n->dtype);
        return ops_concat(g, 3, columns, 2);
    }
    left = OPS_MIXED(g, "overlap limit left box best: left & box != best & not(overlap > limit)",
                     {overlaps(g, n, best)}, {limit}, {left}, {box}, {best});
    return part == SUPPRESS_NEXT_LEFT ? left : ops_reduce_all(g, OP_MAX, left);
}
