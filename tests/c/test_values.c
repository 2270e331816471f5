/* The symbolic elements of tensors, against the reference interpreter. */
#include "graphs.h"

#include "ops/build.h"
#include "ops/values.h"
#include "passes/passes.h"

typedef struct {
    ir_graph *g;
    const ir_node *x;
    ops_values values;
} question;

static void ask(void *context)
{
    question *q = context;

    q->values = ops_need_sizes(q->g, q->x);
}

static ir_tensor *vector(mem_arena *arena, ir_dtype dtype, int count, const int64_t *values)
{
    ir_tensor *t = mem_copy(arena, &(ir_tensor){dtype, 1, {count}}, sizeof *t);

    graphs_fill(arena, t, false);
    for (int i = 0; values && i < count; i++)
        ir_store_integer(dtype, t->data, i, values[i]);
    return t;
}

/* A graph with one input, of unknown length. */
static ir_graph *graph_of(mem_arena *arena, const ir_tensor *input)
{
    ir_graph *g = ir_graph_new(ir_context_new(arena, arena), true);
    const sym *length = sym_dimension(g->context->sizes, 0, 0, input->dim[0]);

    g->context->inputs = input;
    ops_shaped_input(g, input->dtype, &(ir_shape){1, {length}}, false);
    return g;
}

/* Whether the guards let the input in. If they do, the values must be the interpreter's. */
static bool check_on(question *q, const ir_tensor *input, const char *what)
{
    mem_arena *arena = q->g->context->scratch;
    const int64_t *symbols = graphs_bind(arena, q->g, input);
    ir_tensor truth;

    if (!symbols)
        return false;
    q->g->outputs = (ir_nodes){&q->x, 1};
    ops_reference_run(arena, q->g, input, symbols, &truth);
    CHECK(q->values.count == ir_tensor_count(&truth), "%s", what);
    for (int i = 0; i < q->values.count; i++)
        CHECK(sym_eval(q->values.at[i], symbols) == ir_load_integer(truth.dtype, truth.data, i),
              "%s of %s, element %d", what, ir_dtype_name(input->dtype), i);
    return true;
}

static const ir_node *element(ir_graph *g, int i)
{
    return ops_slice(g, g->inputs.at[0], 0, ir_size(g, i), ir_size(g, 1), 1);
}

static void check_op(mem_arena *arena, ops_id op, ir_dtype dtype, ir_dtype to)
{
    ir_graph *g = graph_of(arena, vector(arena, dtype, 2, (int64_t[]){7, 1}));
    const ir_node *a = element(g, 0), *b = element(g, 1);
    question q = {g};
    int served = 0;

    if (op == OP_CAST)
        q.x = ops_cast(g, a, to);
    else if (op == OP_SELECT)
        q.x = ops_select(g, ops_binary(g, OP_LT, a, b), a, b);
    else
        q.x = ops_emit(g, op, ops_table[op].inputs, (const ir_node *[]){a, b}, 0, NULL);
    ask(&q);
    for (int i = 0; i < GRAPHS_SPECIALS * GRAPHS_SPECIALS; i++) {
        ir_tensor *input = vector(arena, dtype, 2, NULL);

        graphs_store_special(dtype, input->data, 0, i % GRAPHS_SPECIALS);
        graphs_store_special(dtype, input->data, 1, i / GRAPHS_SPECIALS);
        served += check_on(&q, input, ops_table[op].name);
    }
    CHECK(served >= 16, "%s of %s serves only %d", ops_table[op].name, ir_dtype_name(dtype),
          served);
}

static void test_elementwise(mem_arena *arena)
{
    static const ops_id numeric[] = {OP_ADD, OP_SUB, OP_MUL, OP_DIV,  OP_MOD,       OP_MIN,
                                     OP_MAX, OP_ABS, OP_EQ,  OP_SIGN, OP_FLOOR_DIV, OP_FLOOR_MOD,
                                     OP_NE,  OP_LT,  OP_LE,  OP_COPY, OP_SELECT};
    static const ops_id logical[] = {OP_NOT, OP_AND, OP_OR, OP_XOR, OP_EQ, OP_MIN, OP_SELECT};

    for (ir_dtype dtype = IR_I8; dtype <= IR_U64; dtype++) {
        for (int i = 0; i < BASE_COUNT(numeric); i++)
            check_op(arena, numeric[i], dtype, dtype);
        for (ir_dtype to = IR_BOOL; to <= IR_U64; to++)
            check_op(arena, OP_CAST, dtype, to);
        if (!ir_is_unsigned(dtype))
            check_op(arena, OP_NEG, dtype, dtype);
    }
    for (int i = 0; i < BASE_COUNT(logical); i++)
        check_op(arena, logical[i], IR_BOOL, IR_BOOL);
}

static void test_moves_and_totals(mem_arena *arena)
{
    ir_graph *g = graph_of(arena, vector(arena, IR_I32, 6, (int64_t[]){1, 2, 3, 4, 5, 6}));
    const ir_node *x =
        ops_reshape(g, g->inputs.at[0], &(ir_shape){2, {ir_size(g, 2), ir_size(g, 3)}});
    const ir_node *rows = ops_tensor(g, vector(arena, IR_I32, 2, (int64_t[]){1, 1}));
    const ir_node *made[9];
    int count = 0;

    made[count++] = ops_transpose(g, x, (int64_t[]){1, 0});
    made[count++] = ops_concat(g, 2, (const ir_node *[]){x, x}, 1);
    made[count++] = ops_gather(g, x, rows, 1, 0);
    made[count++] = ops_scatter(g, OP_ADD, x, rows, x);
    made[count++] = ops_scatter(g, OP_COPY, x, rows, x);
    made[count++] = ops_reduce(g, OP_MUL, x, 1);
    made[count++] = ops_reduce(g, OP_MAX, x, 3);
    made[count++] = ops_scan(g, OP_ADD, x, 1, true, true);
    made[count++] = ops_scan(g, OP_MUL, x, 0, false, false);
    for (int i = 0; i < count; i++) {
        question q = {g, made[i]};

        ask(&q);
        CHECK(
            check_on(&q, vector(arena, IR_I32, 6, (int64_t[]){9, -4, 0, 7, 2, -1}), q.x->op->name),
            "%s pins its input", q.x->op->name);
    }
}

static void test_what_is_known_without_guards(mem_arena *arena)
{
    ir_graph *g = graph_of(arena, vector(arena, IR_I32, 5, NULL));
    const ir_node *input = g->inputs.at[0], *length = ops_size(g, IR_I32, input->shape.dim[0]);
    const ir_node *root = ops_unary(g, OP_SQRT, ops_scalar(g, IR_F32, 17));
    const ir_node *four = ops_cast(g, root, IR_I32);
    question q = {g, ops_binary(g, OP_MUL, length, four)};
    ops_values values;

    CHECK(ops_known_sizes(g, q.x, &q.values) && q.values.at[0] == sym_times(input->shape.dim[0], 4),
          "constants of any dtype take part");
    CHECK(check_on(&q, vector(arena, IR_I32, 1000, NULL), "a product"), "the length is free");
    CHECK(!sym_guards_hold(g->context->sizes, (int64_t[]){1 << 30}), "the product must not wrap");
    CHECK(!ops_known_sizes(g, element(g, 0), &values), "an input is data");
    CHECK(!ops_known_sizes(g, ops_cast(g, length, IR_I8), &values), "an i8 may well wrap");

    const ir_node *huge = ops_integer(g, IR_I32, INT32_MAX);
    CHECK(!ops_known_sizes(g, ops_binary(g, OP_MUL, length, huge), &values), "it wraps now");
    CHECK(g->context->sizes->symbols.count == 1, "no element became a symbol");
}

static void test_long_inputs_and_constants(mem_arena *arena)
{
    ir_graph *g = graph_of(arena, vector(arena, IR_I64, OPS_MAX_CONSTANT_VALUES, NULL));
    question q = {g, g->inputs.at[0]};
    sw_error error;

    ask(&q);
    CHECK(check_on(&q, vector(arena, IR_I64, OPS_MAX_CONSTANT_VALUES, NULL), "an input"), "any");
    CHECK(!check_on(&q, vector(arena, IR_I64, 7, NULL), "an input"), "its length is guarded");
    CHECK(ops_need_sizes(g, ops_tensor(g, vector(arena, IR_U8, 10000, NULL))).count == 10000,
          "all");

    /* No earlier segment could make this one any shorter. */
    g = graph_of(arena, vector(arena, IR_I64, OPS_MAX_CONSTANT_VALUES + 1, NULL));
    q = (question){g, g->inputs.at[0]};
    CHECK(!error_catch(ask, &q, &error) && error.status == SW_UNSUPPORTED && !g->context->wanted,
          "%s", error.message);
}

static void test_long_chains_count_as_data(mem_arena *arena)
{
    ir_graph *g = graph_of(arena, vector(arena, IR_I64, 2, (int64_t[]){1, 1}));
    const ir_node *x = element(g, 0), *y = element(g, 1);
    sw_error error;

    for (int i = 0; i < 5000; i++) {
        x = ops_binary(g, OP_MUL, x, x);
        y = ops_binary(g, OP_MAX, y, ops_unary(g, OP_NEG, y));
        if (i == 40 || i == 4999) {
            CHECK(!error_catch(ask, &(question){g, x}, &error) && g->context->wanted == x, "%d", i);
            CHECK(error.status == SW_UNSUPPORTED, "%s", error.message);
        }
    }
    CHECK(!error_catch(ask, &(question){g, y}, &error) && g->context->wanted == y, "too deep");
}

static const ir_node *lower_count_to(ir_graph *g, const ir_node *n)
{
    return ops_iota(g, IR_I32, &(ir_shape){1, {ops_need_sizes(g, n->in[0]).at[0]}}, 0);
}

typedef struct {
    ir_context *variant;
    const ir_graph *prepared;
} compilation;

static void compile(void *context)
{
    const compilation *c = context;

    pass_specialize(c->variant, c->prepared, &(pass_options){3});
}

static void test_data_is_wanted_by_its_prepared_node(mem_arena *arena)
{
    static const ir_op count_to = {OP_COUNT - 1, "count_to", 1, .dtype = ops_dtype_first,
                                   .lower = lower_count_to};
    ir_graph *g = ir_graph_new(ir_context_new(arena, arena), false);
    const ir_node *size = ops_cast(g, ops_input(g, IR_F32, IR_UNKNOWN, NULL, false), IR_I32);
    compilation c = {ir_context_new(arena, arena), g};
    sw_error error;

    g->origin.name = "counter";
    VEC_PUSH(arena, &g->outputs, ir_emit(g, &(ir_node){&count_to, .input_count = 1, .in = &size}));
    c.variant->inputs = &(ir_tensor){IR_F32, .data = &(float){3}};
    CHECK(!error_catch(compile, &c, &error) && error.status == SW_UNSUPPORTED &&
              !strcmp(error.message, "counter (count_to): its shape depends on data"),
          "%s", error.message);
    CHECK(c.variant->wanted == size, "it names the node of the graph without shapes");
}

int main(void)
{
    RUN(test_elementwise);
    RUN(test_moves_and_totals);
    RUN(test_what_is_known_without_guards);
    RUN(test_long_inputs_and_constants);
    RUN(test_long_chains_count_as_data);
    RUN(test_data_is_wanted_by_its_prepared_node);
    return DONE;
}
