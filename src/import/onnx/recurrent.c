/* The ops that are loops over a step: ops/onnx/recurrent.h says what each part computes. */
#include "ops/onnx/recurrent.h"
#include "import/onnx/table.h"

#include <string.h>
#include <strings.h>

enum { MOST_OPERANDS = 12 };

/* One part of the row's op, from the site's own inputs. */
static const ir_node *part_of_inputs(const onnx_site *s, ir_dtype dtype, int part)
{
    const ir_node *in[MOST_OPERANDS] = {0};

    for (int i = 0; i < s->in.count; i++)
        in[i] = onnx_input(s, i);
    return onnx_emit(s, s->g, s->row->op, s->in.count, in, dtype, part);
}

static const ir_node *shape_of(ir_graph *g, const ir_node *x)
{
    return ops_emit(g, OP_SHAPE_OF, 1, &x, 1, &IR_DTYPE("dtype", IR_I64));
}

/* RNN, GRU and LSTM. */

static double next_parameter(const onnx_site *s, const char *name, int *used, double fallback)
{
    const onnx_attr *list = onnx_attr_of(s, name, ONNX_FLOATS);

    return list && *used < list->floats.count ? list->floats.at[(*used)++] : fallback;
}

/* For each direction and each of `each` places: the number of its activation, alpha and beta. */
static ir_attr read_activations(const onnx_site *s, int directions, int each)
{
    const onnx_attr *names = onnx_attr_of(s, "activations", ONNX_STRINGS);
    double *triples = MEM_NEW(s->arena, double, 3 * directions * each), *at = triples;
    int alphas = 0, betas = 0;

    if (names && names->strings.count < directions * each)
        onnx_reject(s, "it needs %d activations", directions * each);
    for (int i = 0; i < directions * each; i++) {
        const char *usual = each > 1 && i % each == 0 ? "Sigmoid" : "Tanh";
        const char *name = names ? names->strings.at[i] : usual;
        const ops_activation *a = ops_activations;
        while (a->name && strcasecmp(a->name, name) != 0)
            a++;
        if (!a->name)
            onnx_reject(s, "there is no activation '%s'", name);
        *at++ = (double)(a - ops_activations);
        *at++ = a->parameters > 0 ? next_parameter(s, "activation_alpha", &alphas, a->alpha) : 0;
        *at++ = a->parameters > 1 ? next_parameter(s, "activation_beta", &betas, a->beta) : 0;
    }
    return (ir_attr){"activations", IR_ATTR_FLOATS, 3 * directions * each, .floats = triples};
}

/* Sets Y, Y_h and, for an LSTM, Y_c, each without its axis of directions. */
static void run_direction(const onnx_site *s, bool backwards, int states, const ir_node **results)
{
    ir_dtype dtype = onnx_input(s, 0)->dtype;
    const ir_node *projected = part_of_inputs(s, dtype, RECUR_PROJECTED);
    onnx_loop loop = onnx_start_loop(s->g, onnx_size_of_axis(s->g, projected, 0), NULL);
    import_nest *nest = &loop.nest;
    const ir_node *in[RECUR_OPERANDS] = {0}, *place = onnx_place(&loop, backwards), *first = NULL;

    for (int i = RECUR_R; i <= RECUR_P; i++)
        if (i != RECUR_H && i != RECUR_C)
            in[i] = import_capture(nest, nest->body, onnx_input(s, i));
    in[RECUR_X] = onnx_row_of(&loop, projected, place);
    in[RECUR_TIME] = in[RECUR_LENGTHS] ? place : NULL;
    for (int i = 0; i < states; i++) {
        first = part_of_inputs(s, dtype, RECUR_FIRST_H + i);
        in[RECUR_H + i] = import_carry(nest, first);
    }
    for (int i = 0; i < states; i++)
        import_next(
            nest, in[RECUR_H + i],
            onnx_emit(s, nest->body, OP_RECUR, RECUR_OPERANDS, in, dtype, RECUR_NEXT_H + i));

    const ir_node *y = onnx_emit(s, nest->body, OP_RECUR, RECUR_OPERANDS, in, dtype,
                                 in[RECUR_LENGTHS] ? RECUR_OUTPUT : RECUR_NEXT_H);
    y = onnx_collect(&loop, y, place);
    onnx_finish_loop(&loop, NULL);
    results[0] = onnx_stacked(&loop, y, dtype, shape_of(s->g, first));
    for (int i = 0; i < states; i++)
        results[1 + i] = import_final(nest, in[RECUR_H + i]);
}

void onnx_import_recurrent(onnx_site *s)
{
    const char *direction = onnx_string(s, "direction", "forward");
    bool is_reversed = strcmp(direction, "reverse") == 0, batch_first = onnx_int(s, "layout", 0);
    int directions = strcmp(direction, "bidirectional") == 0 ? 2 : 1;
    bool is_lstm = strcmp(s->row->name, "LSTM") == 0, is_gru = strcmp(s->row->name, "GRU") == 0;
    const ir_node *results[2][3] = {0};

    if (directions == 1 && !is_reversed && strcmp(direction, "forward") != 0)
        onnx_reject(s, "there is no direction '%s'", direction);
    onnx_add_attr(s, read_activations(s, directions, is_lstm ? 3 : 1 + is_gru));
    onnx_add_attr(s, IR_INT("directions", directions));
    onnx_add_attr(s, IR_INT("direction", 0));
    for (int d = 0; d < directions; d++) {
        s->attrs.at[s->attrs.count - 1].i = d;
        run_direction(s, d || is_reversed, 1 + is_lstm, results[d]);
    }
    for (int r = 0; r < 2 + is_lstm; r++) {
        const ir_node *both[] = {results[0][r], results[1][r]};
        const ir_node *x = ops_emit(s->g, OP_STACK, directions, both, 1, &IR_INT("axis", r == 0));
        onnx_give(s, batch_first ? onnx_move_axis(s->g, x, r == 0 ? 2 : 1, 0) : x);
    }
}

void onnx_import_linear_attention(onnx_site *s)
{
    const ir_node *query = onnx_input(s, LINEAR_QUERY), *past = onnx_input(s, LINEAR_STATE);
    ir_dtype kept = past ? past->dtype : query->dtype, wide = ir_accumulator(query->dtype);
    onnx_loop loop = onnx_start_loop(s->g, onnx_size_of_axis(s->g, query, 1), NULL);
    const ir_node *in[LINEAR_OPERANDS] = {0}, *first = part_of_inputs(s, wide, LINEAR_FIRST_STATE);
    ir_graph *body = loop.nest.body;

    for (int i = 0; i < LINEAR_OPERANDS; i++)
        if (i != LINEAR_STATE && onnx_input(s, i))
            in[i] = onnx_row_of(&loop, onnx_move_axis(s->g, onnx_input(s, i), 1, 0), loop.step);
    in[LINEAR_STATE] = import_carry(&loop.nest, first);

    const ir_node *next =
        onnx_emit(s, body, s->row->op, LINEAR_OPERANDS, in, wide, LINEAR_NEXT_STATE);
    const ir_node *y =
        onnx_emit(s, body, s->row->op, LINEAR_OPERANDS, in, query->dtype, LINEAR_OUTPUT);
    import_next(&loop.nest, in[LINEAR_STATE], next);
    y = onnx_collect(&loop, y, NULL);

    const ir_node *states = onnx_collect(&loop, ops_cast(body, next, kept), NULL);
    onnx_finish_loop(&loop, NULL);
    y = onnx_stacked(&loop, y, query->dtype, part_of_inputs(s, IR_I64, LINEAR_OUTPUT_SHAPE));
    onnx_give(s, onnx_move_axis(s->g, y, 0, 1));
    onnx_give(s, ops_cast(s->g, import_final(&loop.nest, in[LINEAR_STATE]), kept));
    states = onnx_stacked(&loop, states, kept, shape_of(s->g, first));
    onnx_give(s, onnx_move_axis(s->g, states, 0, 1));
}

/* Each step picks the best box that is left, for every class at once. */
void onnx_import_suppression(onnx_site *s)
{
    const ir_node *in[SUPPRESS_OPERANDS] = {0};
    onnx_loop loop = onnx_start_loop(s->g, part_of_inputs(s, IR_I64, SUPPRESS_STEPS), NULL);
    const ir_node *first = part_of_inputs(s, IR_BOOL, SUPPRESS_FIRST_LEFT);
    import_nest *nest = &loop.nest;

    for (int i = 0; i <= SUPPRESS_OVERLAP; i++)
        in[i] = i == SUPPRESS_MOST ? NULL : import_capture(nest, nest->body, onnx_input(s, i));
    in[SUPPRESS_LEFT] = import_carry(nest, first);
    import_next(
        nest, in[SUPPRESS_LEFT],
        onnx_emit(s, nest->body, OP_SUPPRESS, SUPPRESS_OPERANDS, in, IR_BOOL, SUPPRESS_NEXT_LEFT));

    const ir_node *picks =
        onnx_emit(s, nest->body, OP_SUPPRESS, SUPPRESS_OPERANDS, in, IR_I64, SUPPRESS_PICKS);
    picks = onnx_collect(&loop, picks, NULL);
    onnx_finish_loop(&loop, onnx_emit(s, nest->body, OP_SUPPRESS, SUPPRESS_OPERANDS, in, IR_BOOL,
                                      SUPPRESS_GOES_ON));
    picks = onnx_stacked(&loop, picks, IR_I64, part_of_inputs(s, IR_I64, SUPPRESS_PICKS_SHAPE));

    /* From [steps, batch, classes, 3] to the rows that name a box, by batch and class. */
    const ir_node *rows[3] = {onnx_move_axis(s->g, picks, 0, 2)};
    rows[1] = ops_integer(s->g, IR_I64, 2);
    rows[1] = ops_emit(s->g, OP_PICK, 2, rows, 1, &IR_INT("axis", -1));
    rows[1] = onnx_binary(s->g, OP_LE, ops_integer(s->g, IR_I64, 0), rows[1]);
    rows[2] = ops_emit(s->g, OP_COUNT_TRUE, 1, &rows[1], 1, &IR_DTYPE("dtype", IR_I64));
    onnx_give(s, ops_emit(s->g, OP_COMPRESS, 3, rows, 0, NULL));
}
