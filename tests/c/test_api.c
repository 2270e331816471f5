/* The public builder and sessions. */
#include "import/tensorflow/import.h"
#include "public.h"
#include "runtime/session.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void test_ops_take_attributes_and_infer_types(mem_arena *arena)
{
    sw_session *s = start_session(arena, NULL);
    sw_graph *g = sw_graph_new(NULL);
    const sw_value *x = sw_graph_input(g, &(sw_tensor){"x", SW_FLOAT32, 2, {SW_UNKNOWN, 2}});
    float weights[] = {1, 0, 0, -1, 1, 1, 2, 0};
    const sw_value *w = sw_graph_constant(g, &(sw_tensor){NULL, SW_FLOAT32, 2, {4, 2}, weights});

    weights[0] = 100; /* The graph has its own copy. */
    x = sw_graph_op(g, "MatMul", LIST(const sw_value *, x, w),
                    LIST(sw_attr, {"transpose_b", SW_ATTR_INT, .i = 1}));
    x = sw_graph_op(g, "LeakyRelu", 1, &x, LIST(sw_attr, {"alpha", SW_ATTR_FLOAT, .f = 0.5}));

    const sw_value *axis = sw_graph_scalar(g, SW_INT32, 1);
    const sw_value *left = sw_graph_op(g, "Split", LIST(const sw_value *, axis, x),
                                       LIST(sw_attr, {"num_split", SW_ATTR_INT, .i = 2}));
    const sw_value *right = sw_graph_result(g, left, 1);
    x = OP(g, "SelectV2", OP(g, "Less", left, right), left, right);
    x = sw_graph_op(g, "Squeeze", 1, &x,
                    LIST(sw_attr, {"squeeze_dims", SW_ATTR_INTS, 1, .ints = (int64_t[]){0}}));
    sw_graph_output(g, "least", x);
    sw_graph_output(
        g, "whole",
        sw_graph_op(g, "Cast", 1, &x, LIST(sw_attr, {"DstT", SW_ATTR_DTYPE, .dtype = SW_INT64})));
    CHECK(sw_graph_input_count(g) == 1 && sw_graph_input_at(g, 0)->tensor.shape[1] == 2 &&
              sw_graph_output_at(g, 1)->tensor.dtype == SW_INT64 && !sw_graph_output_at(g, 2),
          "ports");

    int64_t id = hand_over(s, g);
    sw_tensor input = {NULL, SW_FLOAT32, 2, {1, 2}, (float[]){3, 4}}, outputs[2] = {0};
    CHECK_OK(sw_session_run(s, id, 1, &input, 2, outputs, &failure));
    CHECK(!strcmp(outputs[1].name, "whole") && (uintptr_t)outputs[0].data % 64 == 0, "outputs");
    CHECK(holds(&outputs[0], VECTOR(NULL, 3, -2)), "least");
    CHECK(holds(&outputs[1], (sw_tensor){NULL, SW_INT64, 1, {2}, (int64_t[]){3, -2}}), "whole");
}

static void check_refused(sw_session *s, sw_graph *g, sw_status status, const char *words)
{
    sw_graph_output(g, "later", sw_graph_scalar(g, SW_BOOL, 1));
    CHECK(hand_over(s, g) == 0, "it was added despite: %s", words);
    CHECK_FAILS(failure.status, status, words);
}

static void test_the_first_failure_of_building_sticks(mem_arena *arena)
{
    sw_session *s = start_session(arena, NULL);
    sw_graph *g = sw_graph_new(NULL), *other = sw_graph_new(NULL);

    CHECK(!OP(g, "Relu", OP(g, "Frobnicate", vector_input(g, "x"))), "a value");
    check_refused(s, g, SW_UNSUPPORTED, "no op 'Frobnicate'");

    g = sw_graph_new(NULL);
    const sw_value *x = vector_input(g, "x"), *one = sw_graph_scalar(g, SW_INT32, 1);
    sw_graph_op(g, "AddV2", LIST(const sw_value *, x, one),
                LIST(sw_attr, {"name", SW_ATTR_STRING, .string = "total"}));
    check_refused(s, g, SW_INVALID_ARGUMENT, "total (");

    g = sw_graph_new(NULL);
    x = vector_input(g, "x");
    sw_graph_op(g, "Relu", 1, &x, LIST(sw_attr, {"slope", SW_ATTR_INT, .i = 1}));
    check_refused(s, g, SW_INVALID_ARGUMENT, "attribute slope is unknown");

    g = sw_graph_new(NULL);
    OP(g, "Relu", vector_input(other, "x"));
    check_refused(s, g, SW_INVALID_ARGUMENT, "of another graph");

    g = sw_graph_new(NULL);
    sw_graph_result(g, OP(g, "Relu", vector_input(g, "x")), 1);
    check_refused(s, g, SW_INVALID_ARGUMENT, "has no output 1");

    g = sw_graph_new(NULL);
    sw_graph_constant(g, &(sw_tensor){NULL, SW_INT8, 1, {4}});
    check_refused(s, g, SW_INVALID_ARGUMENT, "has no data");

    vector_input(other, "x");
    check_refused(s, other, SW_INVALID_ARGUMENT, "'x' is used twice");
    check_refused(s, NULL, SW_INVALID_ARGUMENT, "the graph is NULL");
}

/* Each op with too few or too many inputs of each kind: it may be refused, but only politely. */
static void test_any_op_on_any_inputs(mem_arena *arena)
{
    sw_session *s = start_session(arena, "level=0");
    int compiled = 0;

    for (int i = 0; tf_op_name(i); i++) {
        for (int count = 0; count < 6; count++) {
            sw_graph *g = sw_graph_new(NULL);
            const sw_value *in[5];
            for (int k = 0; k < count; k++)
                in[k] = k && (i + k + count) % 2 ? sw_graph_scalar(g, SW_INT32, k - 1)
                                                 : sw_graph_constant(g, &VECTOR(NULL, 1, 2));
            sw_graph_output(g, "y", sw_graph_op(g, tf_op_name(i), count, in, 0, NULL));

            int64_t id = hand_over(s, g);
            compiled += id && sw_session_compile(s, id, 0, NULL, &failure) == SW_OK;
            CHECK(failure.status != SW_INTERNAL, "%s of %d: %s", tf_op_name(i), count,
                  failure.message);
            sw_session_remove(s, id, NULL);
        }
    }
    CHECK(compiled > 100, "%d", compiled);
}

static sw_graph *difference(void)
{
    sw_graph *g = sw_graph_new(NULL);
    const sw_value *a = sw_graph_input(g, &(sw_tensor){"a", SW_FLOAT32, 1, {2}});

    sw_graph_output(g, "y", OP(g, "Sub", a, vector_input(g, "b")));
    return g;
}

static void test_inputs_are_matched_and_checked(mem_arena *arena)
{
    sw_session *s = start_session(arena, NULL);
    int64_t id = hand_over(s, difference());
    sw_tensor a = VECTOR("a", 5, 7), b = VECTOR("b", 1), y;
    sw_tensor integers = {"b", SW_INT32, 1, {1}, b.data}, empty = {"b", SW_FLOAT32, 1, {1}};

#define RUN_WITH(...) sw_session_run(s, id, LIST(sw_tensor, __VA_ARGS__), 1, &y, &failure)
    CHECK(RUN_WITH(b, a) == SW_OK && holds(&y, VECTOR(NULL, 4, 6)), "%s", failure.message);
    CHECK_FAILS(RUN_WITH(a), SW_INVALID_ARGUMENT, "'b' is missing: it must be float32 [?]");
    CHECK_FAILS(RUN_WITH(a, b, VECTOR("c", 1)), SW_INVALID_ARGUMENT,
                "no input 'c': its inputs are 'a', 'b'");
    CHECK_FAILS(RUN_WITH(a, b, VECTOR(NULL, 1)), SW_INVALID_ARGUMENT, "no input number 2");
    CHECK_FAILS(RUN_WITH(a, a), SW_INVALID_ARGUMENT, "'a' is given twice");
    CHECK_FAILS(RUN_WITH(a, integers), SW_INVALID_ARGUMENT,
                "'b' must be float32 [?], but is int32 [1]");
    CHECK_FAILS(RUN_WITH(VECTOR("a", 1), b), SW_INVALID_ARGUMENT,
                "must be float32 [2], but is float32 [1]");
    CHECK_FAILS(RUN_WITH(a, empty), SW_INVALID_ARGUMENT, "'b' has no data");
    y.data = &y;
    CHECK_FAILS(RUN_WITH(a, VECTOR("b", 1, 2, 3)), SW_INVALID_ARGUMENT, "Sub_");
    CHECK(!y.data, "a failed run left data");
    CHECK_FAILS(sw_session_run(s, id, 1, &a, 0, NULL, &failure), SW_INVALID_ARGUMENT, "1 outputs");

    CHECK_OK(RUN_WITH(a, b));
    CHECK_OK(sw_session_remove(s, id, &failure));
    CHECK(holds(&y, VECTOR(NULL, 4, 6)), "an output must outlive its graph");
    CHECK_FAILS(RUN_WITH(a, b), SW_NOT_FOUND, "no graph");
    CHECK_FAILS(sw_session_cancel(s, id, &failure), SW_NOT_FOUND, "no graph");
    CHECK(sw_session_remove(s, id, NULL) == SW_NOT_FOUND && hand_over(s, difference()) > id, "ids");
}

static void test_any_division_by_zero_is_an_invalid_argument(mem_arena *arena)
{
    static const char *const ops[] = {"FloorDiv", "TruncateDiv", "TruncateMod"};
    sw_session *s = start_session(arena, NULL);
    sw_tensor zero = {"x", SW_INT32, 1, {1}, &(int32_t){0}}, y;

    for (int i = 0; i < BASE_COUNT(ops); i++) {
        sw_graph *g = sw_graph_new(NULL);
        const sw_value *x = sw_graph_input(g, &zero);
        sw_graph_output(g, "y", OP(g, ops[i], x, x));

        int64_t id = hand_over(s, g);
        CHECK_OK(sw_session_compile(s, id, 0, NULL, &failure));
        CHECK_FAILS(run_on(s, id, zero, &y), SW_INVALID_ARGUMENT, "division by zero");
    }
}

static void test_options(mem_arena *arena)
{
    sw_session *s;

#define START_WITH(option) sw_session_new((const char *[]){option, NULL}, &s, &failure)
    CHECK_FAILS(START_WITH("thread=2"), SW_INVALID_ARGUMENT, "no option 'thread'");
    CHECK_FAILS(START_WITH("threads"), SW_INVALID_ARGUMENT, "name=value");
    setenv("SPOTWELD_LEVEL", "9", 1);
    CHECK_FAILS(START_WITH("threads=1"), SW_INVALID_ARGUMENT, "SPOTWELD_LEVEL: option level");
    start_session(arena, "level=2");
    start_session(arena, "level=");
    unsetenv("SPOTWELD_LEVEL");

    start_session(arena, "precision_mode=mixed_float16");
    CHECK(sw_take_warning(&failure) && strstr(failure.message, "float16"), "no warning");
    CHECK(!sw_take_warning(&failure), "%s", failure.message);
}

enum { WIDTH = 256, MOST_ROWS = 90 };

/* y = x · w, where the variable w starts as all ones. */
static sw_graph *product(mem_arena *arena)
{
    sw_graph *g = sw_graph_new(NULL);
    float *ones = MEM_NEW(arena, float, WIDTH *WIDTH);

    for (int i = 0; i < WIDTH * WIDTH; i++)
        ones[i] = 1;

    const sw_value *w =
        sw_graph_variable(g, &(sw_tensor){"w", SW_FLOAT32, 2, {WIDTH, WIDTH}, ones});
    const sw_value *x = sw_graph_input(g, &(sw_tensor){"x", SW_FLOAT32, 2, {SW_UNKNOWN, WIDTH}});
    sw_graph_output(g, "y", OP(g, "MatMul", x, w));
    return g;
}

/* The last element of a product with that many rows of x, which starts with 1; or -1. */
static float multiply(sw_session *s, int64_t id, int rows)
{
    static float all_rows[MOST_ROWS][WIDTH] = {[MOST_ROWS - 1] = {1}};
    float *x = all_rows[MOST_ROWS - rows], last = -1;
    sw_tensor y;

    if (run_on(s, id, (sw_tensor){"x", SW_FLOAT32, 2, {rows, WIDTH}, x}, &y) == SW_OK && y.data)
        last = ((const float *)y.data)[rows * WIDTH - 1];
    sw_tensor_release(&y);
    return last;
}

static void test_compiling_leaves_nothing_to_a_run(mem_arena *arena)
{
    sw_session *s = start_session(arena, NULL);
    int64_t id = hand_over(s, product(arena));
    runtime_stats before = runtime_read_stats();

    CHECK_OK(sw_session_compile(s, id, LIST(sw_tensor, {"x", SW_FLOAT32, 2, {32, SW_UNKNOWN}}),
                                &failure));

    runtime_stats compiled = runtime_read_stats();
    CHECK(multiply(s, id, 32) == 1, "%s", failure.message);

    runtime_stats after = runtime_read_stats();
    CHECK(compiled.compilations > before.compilations && compiled.packings > before.packings,
          "idle");
    CHECK(after.compilations == compiled.compilations && after.packings == compiled.packings,
          "late");

    /* What was packed from the old value must not be used. */
    sw_tensor w;
    CHECK_OK(sw_session_read_variable(s, "w", &w, &failure));
    ((float *)w.data)[WIDTH - 1] = 5;
    CHECK(multiply(s, id, 32) == 1, "a read is a copy");
    CHECK_OK(sw_session_write_variable(s, &w, &failure));
    sw_tensor_release(&w);
    CHECK(multiply(s, id, 32) == 5, "%s", failure.message);
}

/* Adds x to the variable `total` and 1 to `steps`, and gives the total as it was. */
static sw_graph *counter(float start)
{
    sw_graph *g = sw_graph_new(NULL);
    const sw_value *steps = sw_graph_variable(g, &VECTOR("steps", 0));
    const sw_value *total = sw_graph_variable(g, &VECTOR("total", start));
    const sw_value *x = vector_input(g, "x");

    x = sw_graph_op(g, "CheckNumerics", 1, &x,
                    LIST(sw_attr, {"message", SW_ATTR_STRING, .string = "x"}));
    sw_graph_assign(g, "total", OP(g, "AddV2", total, x));
    sw_graph_output(g, "before", total);
    sw_graph_assign(g, "steps", OP(g, "AddV2", steps, sw_graph_scalar(g, SW_FLOAT32, 1)));
    return g;
}

static bool variable_is(sw_session *s, sw_tensor wanted)
{
    sw_tensor found;

    return sw_session_read_variable(s, wanted.name, &found, &failure) == SW_OK &&
           holds(&found, wanted);
}

static void test_variables_belong_to_the_session(mem_arena *arena)
{
    sw_session *s = start_session(arena, NULL), *other = start_session(arena, NULL);
    sw_graph *g = counter(10);
    int64_t id, twin;
    sw_tensor y;

    CHECK_OK(sw_session_add(other, g, &twin, &failure));
    id = hand_over(s, g);
    CHECK_OK(sw_session_compile(s, id, LIST(sw_tensor, VECTOR("x", 1)), &failure));
    CHECK_GIVES(s, id, VECTOR("x", 2), VECTOR(NULL, 10));
    CHECK_FAILS(run_on(s, id, VECTOR("x", __builtin_nanf("")), &y), SW_INVALID_ARGUMENT, "NaN");
    CHECK(variable_is(s, VECTOR("total", 12)) && variable_is(s, VECTOR("steps", 1)), "one step");
    CHECK_GIVES(other, twin, VECTOR("x", 1), VECTOR(NULL, 10));

    CHECK_OK(sw_session_remove(s, id, &failure));
    id = hand_over(s, counter(0));
    CHECK_GIVES(s, id, VECTOR("x", 1, 2), VECTOR(NULL, 12));
    CHECK_GIVES(s, id, VECTOR("x", 0), VECTOR(NULL, 13, 14));

    sw_tensor flag = {"total", SW_BOOL, 0, {0}, ""};
    CHECK_FAILS(sw_session_write_variable(s, &flag, &failure), SW_INVALID_ARGUMENT,
                "float32, not bool");
    CHECK_FAILS(sw_session_read_variable(s, "sum", &y, &failure), SW_NOT_FOUND, "'sum'");
    g = sw_graph_new(NULL);
    sw_graph_variable(g, &flag);
    check_refused(s, g, SW_INVALID_ARGUMENT, "'total' is float32, not bool");
}

enum { THREADS = 4, STEPS = 50 };

typedef struct {
    sw_session *session;
    int64_t counter, product;
    atomic_int started, wrong, steps;
    atomic_bool goes_on;
} crowd;

/* AddressSanitizer's heap stays locked in the child if a thread is in it during a fork. So the
 * forks wait until all have started, and they use the heap only inside calls, which a fork awaits.
 */
static void *take_steps(void *state)
{
    crowd *c = state;
    sw_tensor y;

    c->started++;
    for (int i = 0; i < STEPS || c->goes_on; i++) {
        c->wrong += run_on(c->session, c->counter, VECTOR("x", 2), &y) != SW_OK;
        c->steps++;
        sw_tensor_release(&y);
        c->wrong += multiply(c->session, c->product, 1 + i * 7 % MOST_ROWS) != 1;
    }
    return NULL;
}

/* Runs `meanwhile` while they work. No step may be lost or half done. */
static bool crowd_works(crowd *c, void (*meanwhile)(crowd *c))
{
    pthread_t threads[THREADS];
    sw_tensor steps;

    if (sw_session_read_variable(c->session, "steps", &steps, NULL) != SW_OK)
        return false;
    c->steps = (int)*(const float *)steps.data;
    sw_tensor_release(&steps);
    c->started = 0;
    c->goes_on = true;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, take_steps, c);
    if (meanwhile)
        meanwhile(c);
    c->goes_on = false;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return !c->wrong && variable_is(c->session, VECTOR("steps", (float)c->steps)) &&
           variable_is(c->session, VECTOR("total", 2 * (float)c->steps));
}

/* ThreadSanitizer ends a child whose new thread gets the address of one that the fork left behind.
 */
#ifdef __SANITIZE_THREAD__
enum { FOLLOWS_FORKS = false };
#else
enum { FOLLOWS_FORKS = true };
#endif

static void fork_often(crowd *c)
{
    for (int i = 0; i < 3; i++) {
        int status = -1;
        for (int seen = c->steps; c->started < THREADS || c->steps < seen + THREADS;)
            sched_yield();

        pid_t child = fork();
        if (!child)
            _exit(!crowd_works(c, NULL));
        waitpid(child, &status, 0);
        CHECK(status == 0, "the child ended with %d", status);
    }
}

static void test_threads_and_forks(mem_arena *arena)
{
    crowd c = {start_session(arena, "threads=2")};

    c.counter = hand_over(c.session, counter(0));
    c.product = hand_over(c.session, product(arena));
    CHECK(crowd_works(&c, NULL), "%d wrong", c.wrong);
    if (FOLLOWS_FORKS)
        CHECK(crowd_works(&c, fork_often), "%d wrong", c.wrong);
}

/* The sanitizers see to leaks. */
static void test_every_allocation_may_fail(mem_arena *arena)
{
    for (size_t nth = 1, left = 0; !left; nth += 1 + nth / 200) {
        sw_session *s = NULL;
        sw_tensor y = {0};

        mem_fail_at(nth);
        sw_graph *g = counter(1);
        bool is_built = g;
        sw_status status = sw_session_new(NULL, &s, &failure);
        if (status == SW_OK)
            status = run_on(s, hand_over(s, g), VECTOR("x", 1), &y);
        else
            sw_graph_free(g);
        left = mem_fail_at(0);
        CHECK(status == SW_OK ? holds(&y, VECTOR(NULL, 1)) && variable_is(s, VECTOR("total", 2))
                              : !left && (status == SW_OUT_OF_MEMORY || !is_built),
              "at %zu: %s", nth, failure.message);
        sw_session_free(s);
    }
}

int main(void)
{
    RUN(test_ops_take_attributes_and_infer_types);
    RUN(test_the_first_failure_of_building_sticks);
    RUN(test_any_op_on_any_inputs);
    RUN(test_inputs_are_matched_and_checked);
    RUN(test_any_division_by_zero_is_an_invalid_argument);
    RUN(test_options);
    RUN(test_compiling_leaves_nothing_to_a_run);
    RUN(test_variables_belong_to_the_session);
    RUN(test_threads_and_forks);
    RUN(test_every_allocation_may_fail);
    return DONE;
}
