/* A program's own ops and import mappings, and loading through the public interface. */
#include "graphdefs.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static sw_status refuse(sw_error *error, const char *why)
{
    snprintf(error->message, sizeof error->message, "%s", why);
    return SW_INVALID_ARGUMENT;
}

/* Scale: x times its attribute `factor`, and x over its length, if that is known. */
static sw_status lower_scale(const sw_node *node, sw_graph *g, const sw_value **outputs,
                             sw_error *error)
{
    double factor = 1;

    for (int i = 0; i < node->attr_count; i++)
        factor = strcmp(node->attrs[i].name, "factor") ? factor : node->attrs[i].f;
    if (factor < 0)
        return refuse(error, "the factor is negative");

    const sw_tensor *x = &node->inputs[0];
    double length = x->rank == 1 && x->shape[0] != SW_UNKNOWN ? (double)x->shape[0] : 1;
    outputs[0] = OP(g, "Mul", node->values[0], sw_graph_scalar(g, x->dtype, factor));
    if (node->output_count > 1)
        outputs[1] = OP(g, "RealDiv", node->values[0], sw_graph_scalar(g, x->dtype, length));
    return SW_OK;
}

/* The op that `user` names, after a check of the input. */
static sw_status lower_alias(const sw_node *node, sw_graph *g, const sw_value **outputs,
                             sw_error *error)
{
    const sw_value *x = sw_graph_op(g, "CheckNumerics", 1, node->values,
                                    LIST(sw_attr, {"message", SW_ATTR_STRING, .string = "alias"}));

    outputs[0] = OP(g, node->user, x);
    return SW_OK;
}

static sw_status lower_reshape(const sw_node *node, sw_graph *g, const sw_value **outputs,
                               sw_error *error)
{
    outputs[0] = OP(g, "Reshape", node->values[0], node->values[1]);
    return SW_OK;
}

/* Halves: the first half of a vector, and how many of its elements are positive. */
static sw_status halves_types(const sw_node *node, sw_tensor *outputs, sw_error *error)
{
    outputs[1].dtype = SW_INT64;
    return node->inputs[0].dtype == SW_FLOAT32 ? SW_OK : refuse(error, "it takes float32");
}

static sw_status halves_shapes(const sw_node *node, sw_tensor *outputs, sw_error *error)
{
    outputs[0].shape[0] /= 2;
    if (node->output_count > 1)
        outputs[1].rank = 0;
    return node->inputs[0].shape[0] % 2 ? refuse(error, "the length is odd") : SW_OK;
}

static sw_status halves(const sw_node *node, sw_tensor *outputs, sw_error *error)
{
    const float *x = node->inputs[0].data;
    int64_t *positive = outputs[1].data;

    memcpy(outputs[0].data, x, sw_tensor_bytes(&outputs[0]));
    *positive = 0;
    for (int64_t i = 0; i < node->inputs[0].shape[0]; i++)
        *positive += x[i] > 0;
    return *positive ? SW_OK : refuse(error, "none is positive");
}

static void end_registry(void *registry)
{
    sw_registry_free(registry);
}

static sw_registry *own_ops(mem_arena *arena)
{
    const sw_op ops[] = {
        {sizeof(sw_op), "Scale", 1, 2, .lower = lower_scale},
        {sizeof(sw_op), "Nested", 1, .user = "Scale", .lower = lower_alias},
        {sizeof(sw_op), "Endless", 1, .user = "Endless", .lower = lower_alias},
        {sizeof(sw_op), "Retyped", 1, .user = "IsNan", .lower = lower_alias},
        {sizeof(sw_op), "OfKernel", 1, .user = "Halves", .lower = lower_alias},
        {sizeof(sw_op), "Resized", 1, .infer_shapes = halves_shapes, .lower = lower_scale},
        {sizeof(sw_op), "Shaped", 2, .lower = lower_reshape},
        {sizeof(sw_op), "Halves", 1, 2, NULL, halves_types, halves_shapes, .kernel = halves},
    };
    sw_registry *registry = sw_registry_new();

    mem_on_free(arena, end_registry, registry);
    for (int i = 0; i < BASE_COUNT(ops); i++)
        CHECK_OK(sw_registry_add_op(registry, &ops[i], &failure));
    return registry;
}

/* y = op(x)[0] + op(x)[result], for x of that length. */
static int64_t add_call(sw_session *s, const sw_registry *registry, const char *op, int64_t length,
                        int result, double factor)
{
    sw_graph *g = sw_graph_new(registry);
    const sw_value *x = sw_graph_input(g, &(sw_tensor){"x", SW_FLOAT32, 1, {length}});
    const sw_value *first = sw_graph_op(g, op, 1, &x,
                                        LIST(sw_attr, {"factor", SW_ATTR_FLOAT, .f = factor},
                                             {"name", SW_ATTR_STRING, .string = "mine"}));
    const sw_value *other = sw_graph_result(g, first, result);

    other = sw_graph_op(g, "Cast", 1, &other,
                        LIST(sw_attr, {"DstT", SW_ATTR_DTYPE, .dtype = SW_FLOAT32}));
    sw_graph_output(g, "y", OP(g, "AddV2", first, other));
    return hand_over(s, g);
}

static void test_lowerings(mem_arena *arena)
{
    sw_registry *r = own_ops(arena);
    sw_session *s = start_session(arena, NULL);
    sw_tensor x = VECTOR("x", 2, 4), y;

    CHECK_GIVES(s, add_call(s, r, "Scale", 2, 1, 10), x, VECTOR(NULL, 21, 42));
    CHECK_GIVES(s, add_call(s, r, "Scale", SW_UNKNOWN, 1, 10), x, VECTOR(NULL, 22, 44));
    CHECK_GIVES(s, add_call(s, r, "Nested", 2, 0, 0), x, VECTOR(NULL, 4, 8));

#define RUN_OP(op, factor) run_on(s, add_call(s, r, op, 2, 0, factor), x, &y)
    CHECK_FAILS(RUN_OP("Scale", -1), SW_INVALID_ARGUMENT, "mine (Scale): the factor is negative");
    CHECK_FAILS(RUN_OP("Endless", 0), SW_UNSUPPORTED, "nest over 32");
    CHECK_FAILS(RUN_OP("Retyped", 0), SW_INVALID_ARGUMENT,
                "as bool [2], but its inference as float32");
    CHECK_FAILS(RUN_OP("Resized", 0), SW_INVALID_ARGUMENT, "[2], but its inference as float32 [1]");
    CHECK_FAILS(RUN_OP("OfKernel", 0), SW_UNSUPPORTED, "cannot use an op that has a kernel");
    x = VECTOR("x", 1, __builtin_inff());
    CHECK_FAILS(RUN_OP("Nested", 0), SW_INVALID_ARGUMENT, "alias");

    /* A shape that depends on data cuts the graph, as it does for the engine's own ops. */
    sw_graph *g = sw_graph_new(r);
    const sw_value *in = vector_input(g, "x");
    const sw_value *shape =
        sw_graph_op(g, "Cast", 1, &in, LIST(sw_attr, {"DstT", SW_ATTR_DTYPE, .dtype = SW_INT32}));
    sw_graph_output(g, "y", OP(g, "Shaped", in, shape));
    x = VECTOR("x", 2, 1);
    CHECK_GIVES(s, hand_over(s, g), x, (sw_tensor){NULL, SW_FLOAT32, 2, {2, 1}, x.data});
}

static void test_kernels(mem_arena *arena)
{
    static const char *const options[] = {"level=0", "level=3", "isa=reference"};
    sw_registry *r = own_ops(arena);
    sw_tensor y;

    for (int i = 0; i < BASE_COUNT(options); i++) {
        sw_session *s = start_session(arena, options[i]);
        int64_t id = add_call(s, r, "Halves", SW_UNKNOWN, 1, 0);
        CHECK_OK(sw_session_compile(s, id, 0, NULL, &failure));
        CHECK_GIVES(s, id, VECTOR("x", 1, -2, 3, 4), VECTOR(NULL, 4, 1));
        CHECK_GIVES(s, id, VECTOR("x", 5, 0), VECTOR(NULL, 6));
        CHECK_FAILS(run_on(s, id, VECTOR("x", 1), &y), SW_INVALID_ARGUMENT,
                    "mine (Halves): the length is odd");
        CHECK_FAILS(run_on(s, id, VECTOR("x", 0, 0), &y), SW_INVALID_ARGUMENT, "none is positive");
    }

    sw_graph *g = sw_graph_new(r);
    OP(g, "Halves", sw_graph_scalar(g, SW_INT8, 1));
    CHECK_FAILS(sw_graph_status(g, &failure), SW_INVALID_ARGUMENT, "it takes float32");
    sw_graph_free(g);
}

static void test_what_is_registered_is_checked(mem_arena *arena)
{
    sw_registry *r = own_ops(arena);
    struct {
        sw_op op;
        size_t later;
    } newer = {{sizeof newer, "New", 1, .lower = lower_scale}, 1};

#define ADD_OP(...) sw_registry_add_op(r, &(sw_op){__VA_ARGS__}, &failure)
#define ADD_MAPPING(...)                                                                           \
    sw_registry_add_mapping(r, &(sw_mapping){sizeof(sw_mapping), __VA_ARGS__}, &failure)
    CHECK_FAILS(ADD_OP(0, "New", .kernel = halves), SW_INVALID_ARGUMENT, "struct_size");
    CHECK_FAILS(ADD_OP(sizeof(sw_op), "New"), SW_INVALID_ARGUMENT, "a lowering or a kernel");
    CHECK_FAILS(ADD_OP(sizeof(sw_op), "Scale", .kernel = halves), SW_INVALID_ARGUMENT, "already");
    CHECK_FAILS(sw_registry_add_op(r, &newer.op, &failure), SW_UNSUPPORTED, "a field is set");
    newer.later = 0;
    CHECK_OK(sw_registry_add_op(r, &newer.op, &failure));
    CHECK_FAILS(ADD_MAPPING("caffe", "A", "Relu"), SW_INVALID_ARGUMENT, "onnx or tensorflow");
    CHECK_FAILS(ADD_MAPPING("onnx", "A", "B"), SW_INVALID_ARGUMENT, "no op 'B'");
    CHECK_FAILS(ADD_MAPPING("onnx", "A", "Relu", .formats = "in0=NCHW out=NC"), SW_INVALID_ARGUMENT,
                "'out=NC'");
}

/* Cancelling. The kernel Gate copies its input once it is let through. */

typedef struct {
    sw_session *session;
    int64_t id;
    atomic_bool is_reached, is_open;
    sw_status status;
} gate;

static sw_status pass_gate(const sw_node *node, sw_tensor *outputs, sw_error *error)
{
    gate *g = node->user;

    g->is_reached = true;
    while (!g->is_open)
        sched_yield();
    memcpy(outputs[0].data, node->inputs[0].data, sw_tensor_bytes(&outputs[0]));
    return SW_OK;
}

static void *run_to_gate(void *state)
{
    gate *g = state;
    sw_tensor y;

    g->status = run_on(g->session, g->id, VECTOR("x", 1), &y);
    sw_tensor_release(&y);
    return NULL;
}

static sw_status interrupt(gate *g, sw_status (*action)(sw_session *, int64_t, sw_error *))
{
    pthread_t thread;

    g->is_reached = g->is_open = false;
    pthread_create(&thread, NULL, run_to_gate, g);
    while (!g->is_reached)
        sched_yield();
    CHECK_OK(action(g->session, g->id, &failure));
    g->is_open = true;
    pthread_join(thread, NULL);
    return g->status;
}

static void test_cancelling_and_removing_during_a_run(mem_arena *arena)
{
    gate state = {start_session(arena, NULL)};
    sw_registry *r = sw_registry_new();
    sw_tensor total;

    CHECK_OK(ADD_OP(sizeof(sw_op), "Gate", 1, .user = &state, .kernel = pass_gate));

    sw_graph *g = sw_graph_new(r);
    const sw_value *sum = sw_graph_variable(g, &VECTOR("total", 0));
    sw_registry_free(r);
    sum = OP(g, "AddV2", sum, OP(g, "Gate", vector_input(g, "x")));
    sw_graph_output(g, "y", sum);
    sw_graph_assign(g, "total", sum);
    state.id = hand_over(state.session, g);

    CHECK(interrupt(&state, sw_session_cancel) == SW_CANCELLED, "%d", state.status);
    CHECK_GIVES(state.session, state.id, VECTOR("x", 2), VECTOR(NULL, 2));
    CHECK(interrupt(&state, sw_session_remove) == SW_OK, "%d", state.status);
    CHECK_OK(sw_session_read_variable(state.session, "total", &total, &failure));
    CHECK(holds(&total, VECTOR(NULL, 3)), "the run that was removed must have ended");
}

/* Loading. */

static int64_t add_bytes(sw_session *s, const sw_registry *registry, const char *bytes, size_t size)
{
    sw_graph *g;

    return sw_graph_load_bytes(bytes, size, NULL, registry, &g, &failure) ? 0 : hand_over(s, g);
}

static void test_mappings(mem_arena *arena)
{
    sw_registry *r = own_ops(arena);
    sw_session *s = start_session(arena, NULL);
    mem_text def = {arena};

    put_input(&def, "x");
    PUT_NODE(&def, "a", "Rectify", "x", OF_FLOATS);
    PUT_NODE(&def, "b", "Times", "a", OF_FLOATS, IR_FLOAT("factor", 3));
    PUT_NODE(&def, "c", "Neg", "b", OF_FLOATS, IR_FLOAT("factor", 3));
    PUT_NODE(&def, "y", "Front", "c", OF_FLOATS);
    add_bytes(s, r, def.data, def.length);
    CHECK_FAILS(failure.status, SW_UNSUPPORTED, "lacks these ops: Rectify, Times, Neg, Front");

    CHECK_OK(ADD_MAPPING("tensorflow", "Rectify", "Relu"));
    CHECK_OK(ADD_MAPPING("tensorflow", "Times", "Scale"));
    CHECK_OK(ADD_MAPPING("tensorflow", "Neg", .function = lower_scale));
    CHECK_OK(ADD_MAPPING("tensorflow", "Front", "Halves"));
    CHECK_GIVES(s, add_bytes(s, r, def.data, def.length), VECTOR("x", 1, -1, 2, 2),
                VECTOR(NULL, 9, 0));
}

/* A tag changes how a tensor is stored, and never what it is, even if it does not fit. */
static void test_format_tags(mem_arena *arena)
{
    static const char *const tags[] = {"in0=NCHW out0=NCHW", "in0=OIHW out0=HWIO in7=NC",
                                       "in0=NC out0=NCDHW", "in0=OI out0=OIDHW"};
    sw_session *s = start_session(arena, NULL);
    sw_tensor x = {"x", SW_FLOAT32, 4, {1, 2, 1, 3}, (float[]){1, -2, 3, -4, 5, 6}}, y = x;
    mem_text def = {arena};

    y.data = (float[]){1, 0, 3, 0, 5, 6};
    put_input(&def, "x");
    PUT_NODE(&def, "y", "Rectify", "x", OF_FLOATS);
    for (int i = 0; i < BASE_COUNT(tags); i++) {
        sw_registry *r = own_ops(arena);
        CHECK_OK(ADD_MAPPING("tensorflow", "Rectify", "Relu", .formats = tags[i]));
        CHECK_GIVES(s, add_bytes(s, r, def.data, def.length), x, y);
    }
}

enum { SIDE = 83 };

static sw_status copy_floats(const sw_node *node, sw_tensor *outputs, sw_error *error)
{
    if ((uintptr_t)node->inputs[0].data % sizeof(float))
        return refuse(error, "its input is not aligned");
    memcpy(outputs[0].data, node->inputs[0].data, sw_tensor_bytes(&outputs[0]));
    return SW_OK;
}

/* With x the identity, y = w · x + x · w + w * w + the running sums of w's rows + a copy of w. */
static void test_weights_at_any_address(mem_arena *arena)
{
    static const char *const options[] = {"isa=auto", "isa=portable", "isa=reference"};
    static float w[SIDE * SIDE], identity[SIDE * SIDE], wanted[SIDE * SIDE];
    sw_registry *r = own_ops(arena);
    mem_text def = {arena};

    for (int i = 0, sum = 0; i < SIDE * SIDE; i++) {
        w[i] = (float)(i % 97);
        sum = (i % SIDE ? sum : 0) + i % 97;
        identity[i] = i % (SIDE + 1) ? 0 : 1;
        wanted[i] = 3 * w[i] + w[i] * w[i] + (float)sum;
    }
    CHECK_OK(ADD_OP(sizeof(sw_op), "Copy", 1, .kernel = copy_floats));
    CHECK_OK(ADD_MAPPING("tensorflow", "Twin", "Copy"));
    put_input(&def, "x");
    put_constant(&def, "w", (ir_tensor){IR_F32, 2, {SIDE, SIDE}, w});
    put_constant(&def, "axis", (ir_tensor){IR_I32, .data = &(int32_t){1}});
    PUT_NODE(&def, "a", "MatMul", "w x", OF_FLOATS);
    PUT_NODE(&def, "b", "MatMul", "x w", OF_FLOATS);
    PUT_NODE(&def, "c", "Mul", "w w", OF_FLOATS);
    PUT_NODE(&def, "d", "Cumsum", "w axis", OF_FLOATS);
    PUT_NODE(&def, "e", "Twin", "w", OF_FLOATS);
    PUT_NODE(&def, "y", "AddN", "a b c d e", OF_FLOATS);
    for (int i = 0; i < 2 * BASE_COUNT(options); i++) {
        char *moved = (char *)mem_alloc(arena, def.length + 1, 1) + i % 2;
        sw_session *s = start_session(arena, options[i / 2]);
        CHECK_GIVES(s, add_bytes(s, r, memcpy(moved, def.data, def.length), def.length),
                    (sw_tensor){"x", SW_FLOAT32, 2, {SIDE, SIDE}, identity},
                    (sw_tensor){NULL, SW_FLOAT32, 2, {SIDE, SIDE}, wanted});
    }
}

int main(void)
{
    RUN(test_lowerings);
    RUN(test_kernels);
    RUN(test_what_is_registered_is_checked);
    RUN(test_cancelling_and_removing_during_a_run);
    RUN(test_mappings);
    RUN(test_format_tags);
    RUN(test_weights_at_any_address);
    return DONE;
}
