/* Sessions, from adding a graph to its results. */
#include "check.h"

#include "ops/build.h"
#include "ops/values.h"
#include "runtime/session.h"

#include <ftw.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define GROWTH(counter, since) (runtime_read_stats().counter - (since).counter)

/* Composites of the tests' own, which make the compiler ask the questions that the tests need.
 * Passes index tables by an op's id, so these borrow that of a composite that no pass looks into.
 */

static ir_dtype like_first(ir_graph *g, const ir_node *n)
{
    return n->in[0]->dtype;
}

static const ir_node *lower_sum(ir_graph *g, const ir_node *n)
{
    return ops_binary(g, OP_ADD, n->in[0], n->in[1]);
}

/* The first in[1] elements of in[0]. */
static const ir_node *lower_head(ir_graph *g, const ir_node *n)
{
    ops_values sizes = ops_need_sizes(g, n->in[1]);

    if (sizes.count != 1 || !sym_ask_le(ir_size(g, 0), sizes.at[0]) ||
        !sym_ask_le(sizes.at[0], n->in[0]->shape.dim[0]))
        ir_reject(g, n, "the length does not fit");
    return ops_slice(g, n->in[0], 0, ir_size(g, 0), sizes.at[0], 1);
}

/* in[0], a scalar, in the shape in[1]. */
static const ir_node *lower_spread(ir_graph *g, const ir_node *n)
{
    ops_values sizes = ops_need_sizes(g, n->in[1]);
    ir_shape shape = {0};

    for (int i = 0; i < sizes.count; i++) {
        if (!sym_ask_le(ir_size(g, 0), sizes.at[i]))
            ir_reject(g, n, "a size is negative");
        ir_shape_push(&shape, sizes.at[i]);
    }
    return ops_broadcast(g, n->in[0], &shape);
}

static const ir_node *lower_largest(ir_graph *g, const ir_node *n)
{
    return ops_reshape(g, ops_reduce(g, OP_MAX, n->in[0], 1), &(ir_shape){0});
}

static const ir_node *lower_positive(ir_graph *g, const ir_node *n)
{
    const ir_node *least = ops_reshape(g, ops_reduce(g, OP_MIN, n->in[0], 1), &(ir_shape){0});

    ops_check(g, ops_binary(g, OP_LT, ops_scalar(g, IR_F32, 0), least), "found {}", 1, &least, 3);
    return n->in[0];
}

static int picky_lowerings;

/* Needs a variant for each length, and cannot compile for 13. */
static const ir_node *lower_picky(ir_graph *g, const ir_node *n)
{
    picky_lowerings++;
    if (sym_ask_value(n->in[0]->shape.dim[0]) == 13)
        ir_unsupported(g, n, "not thirteen");
    return ops_binary(g, OP_ADD, n->in[0], n->in[0]);
}

#define COMPOSITE(name, inputs)                                                                    \
    static const ir_op name = {OP_BUCKETIZE, #name, inputs, 0, like_first, NULL, lower_##name}
COMPOSITE(sum, 2);
COMPOSITE(head, 2);
COMPOSITE(spread, 2);
COMPOSITE(largest, 1);
COMPOSITE(positive, 1);
COMPOSITE(picky, 1);

static const ir_node *apply(ir_graph *g, const ir_op *op, const ir_node *a, const ir_node *b)
{
    g->origin.name = op->name;
    return ir_emit(g, &(ir_node){op, .input_count = op->inputs, .in = (const ir_node *[]){a, b}});
}

static const ir_node *input(ir_graph *g, ir_dtype dtype)
{
    g->origin.name = "input";
    return ops_input(g, dtype, IR_UNKNOWN, NULL, true);
}

static void output(ir_graph *g, const ir_node *n)
{
    VEC_PUSH(g->context->scratch, &g->outputs, n);
}

/* A graph of one op. */
typedef struct {
    const ir_op *op;
    ir_dtype second;
    const ir_tensor *constant; /* In place of a second input. */
} one_op;

static const ir_graph *build_one_op(ir_context *context, void *state)
{
    const one_op *spec = state;
    ir_graph *g = ir_graph_new(context, false);
    const ir_node *a = input(g, IR_F32), *b = NULL;

    if (spec->op->inputs == 2)
        b = spec->constant ? ops_tensor(g, spec->constant) : input(g, spec->second);
    output(g, apply(g, spec->op, a, b));
    return g;
}

/* Gives 2 * x, cut to the largest of some lengths; that largest; and the lengths, cut to their own
 * largest after the same cut. Two shapes depend on data, one after the other. */
static const ir_graph *build_cuts(ir_context *context, void *state)
{
    ir_graph *g = ir_graph_new(context, false);
    const ir_node *x = input(g, IR_F32);
    const ir_node *lengths = input(g, IR_I32);
    const ir_node *longest = apply(g, &largest, lengths, NULL);
    const ir_node *cut = apply(g, &head, lengths, longest);

    output(g, apply(g, &head, apply(g, &sum, x, x), longest));
    output(g, longest);
    output(g, apply(g, &head, lengths, apply(g, &largest, cut, NULL)));
    return g;
}

static const char *isa;

static runtime_session *open_session(const char *option, const char *value)
{
    runtime_options options;
    sw_error error;

    runtime_options_init(&options);
    bool ok = runtime_options_set(&options, "isa", isa, &error) &&
              runtime_options_set(&options, "threads", "3", &error) &&
              (!option || runtime_options_set(&options, option, value, &error));
    runtime_session *session = ok ? runtime_session_new(&options, &error) : NULL;
    if (!session)
        error_raise(error.status, "%s", error.message);
    return session;
}

static int64_t add(runtime_session *session, one_op spec)
{
    sw_error error;
    int64_t id;

    if (!runtime_add(session, "a/../graph", build_one_op, &spec, &id, &error))
        error_raise(error.status, "%s", error.message);
    return id;
}

/* Small whole numbers, so that every sum is exact. With 0 rows, it is a vector. */
static ir_tensor floats(mem_arena *arena, int64_t rows, int64_t columns, int seed)
{
    ir_tensor t =
        rows ? (ir_tensor){IR_F32, 2, {rows, columns}} : (ir_tensor){IR_F32, 1, {columns}};
    int64_t count = ir_tensor_count(&t);
    float *data = t.data = count ? MEM_NEW(arena, float, count) : NULL;

    for (int64_t i = 0; i < count; i++)
        data[i] = (float)((i * 7 + i / 5 + seed) % 11 + 1);
    return t;
}

static float at(const ir_tensor *t, int64_t i)
{
    ERROR_ASSERT(t->data);
    return ((const float *)t->data)[i];
}

static bool doubles(runtime_session *session, int64_t id, int input_count, ir_tensor x,
                    sw_error *error)
{
    ir_tensor out;

    if (!runtime_run(session, id, input_count, (ir_tensor[]){x, x}, NULL, 1, &out, error))
        return false;

    bool right = out.rank == x.rank && ir_tensor_count(&out) == ir_tensor_count(&x) && out.data;
    for (int64_t i = 0; right && i < ir_tensor_count(&x); i++)
        right = at(&out, i) == 2 * at(&x, i);
    runtime_release(out.data);
    return right || error_set(error, SW_INTERNAL, "wrong sum");
}

/* input_count is 1 if w is the graph's constant. */
static bool multiplies(runtime_session *session, int64_t id, int input_count, ir_tensor x,
                       ir_tensor w, uint64_t version, sw_error *error)
{
    int64_t k = w.dim[0], n = w.dim[1];
    ir_tensor out;

    if (!runtime_run(session, id, input_count, (ir_tensor[]){x, w}, (uint64_t[]){0, version}, 1,
                     &out, error))
        return false;

    bool right = out.dim[0] == x.dim[0] && out.dim[1] == n;
    for (int64_t i = 0; right && i < x.dim[0] * n; i += 7) {
        float total = 0;
        for (int64_t j = 0; j < k; j++)
            total += at(&x, i / n * k + j) * at(&w, j * n + i % n);
        right = at(&out, i) == total;
    }
    runtime_release(out.data);
    return right || error_set(error, SW_INTERNAL, "wrong product");
}

#define CHECK_OK(call) CHECK(call, "%s: %s", isa, error.message)
#define CHECK_FAILS(call, code, text)                                                              \
    CHECK(!(call) && error.status == (code) && strstr(error.message, text), "%s: %s", isa,         \
          error.message)

static void graphs_come_and_go_by_id(mem_arena *arena)
{
    runtime_stats before = runtime_read_stats();
    runtime_session *session = open_session(NULL, NULL);
    int64_t first = add(session, (one_op){&sum, IR_F32}), second = add(session, (one_op){&picky});
    ir_tensor x = floats(arena, 0, 37, 0), out;
    sw_error error;

    CHECK(first != second && GROWTH(graphs_live, before) == 0, "nothing is compiled yet");
    CHECK_OK(runtime_compile(session, second, 1, &x, &error));
    CHECK(GROWTH(compilations, before) == 1 && GROWTH(runs, before) == 0, "compiled, not run");
    CHECK_OK(doubles(session, first, 2, x, &error));
    CHECK(GROWTH(graphs_live, before) == 2, "both hold code");
    CHECK_OK(runtime_remove(session, first, &error));
    CHECK_FAILS(doubles(session, first, 2, x, &error), SW_NOT_FOUND, "no graph");
    CHECK_FAILS(runtime_remove(session, first, &error), SW_NOT_FOUND, "no graph");
    CHECK_FAILS(doubles(session, second, 2, x, &error), SW_INVALID_ARGUMENT, "takes 1 inputs");
    CHECK_FAILS(runtime_run(session, second, 1, &x, NULL, 0, NULL, &error), SW_INVALID_ARGUMENT,
                "1 outputs");
    CHECK_FAILS(doubles(session, second, 1, (ir_tensor){IR_I32, 1, {3}, x.data}, &error),
                SW_INVALID_ARGUMENT, "must be f32");
    CHECK_FAILS(doubles(session, second, 1, (ir_tensor){IR_F32, 1, {-3}, x.data}, &error),
                SW_INVALID_ARGUMENT, "negative");
    CHECK_OK(runtime_run(session, second, 1, &x, NULL, 1, &out, &error));
    CHECK(GROWTH(compilations, before) == 2, "the run used what was compiled");

    runtime_session_free(session);
    CHECK(at(&out, 36) == 2 * at(&x, 36), "an output outlives its session");
    runtime_release(out.data);
    CHECK(GROWTH(graphs_live, before) == 0 && runtime_read_stats().bytes_held == 0, "all is freed");
}

static void new_sizes_only_bind(mem_arena *arena)
{
    runtime_stats before = runtime_read_stats();
    runtime_session *session = open_session(NULL, NULL);
    int64_t id = add(session, (one_op){&sum, IR_F32});
    sw_error error;

    for (int n = 2; n < 302; n++)
        CHECK_OK(doubles(session, id, 2, floats(arena, 0, n, n), &error));
    CHECK_OK(doubles(session, id, 2, floats(arena, 0, 500009, 0), &error));
    CHECK(GROWTH(compilations, before) == 1 && GROWTH(bindings, before) == 301, "one variant");

    before = runtime_read_stats();
    for (int n = 290; n < 302; n++)
        CHECK_OK(doubles(session, id, 2, floats(arena, 0, n, n), &error));
    CHECK(GROWTH(bindings, before) == 0 && GROWTH(allocations, before) == 0, "steady steps");
    CHECK_OK(doubles(session, id, 2, floats(arena, 0, 2, 0), &error));
    CHECK(GROWTH(bindings, before) == 1, "the oldest binding was dropped");

    CHECK_OK(doubles(session, id, 2, floats(arena, 0, 0, 0), &error));
    CHECK_OK(doubles(session, id, 2, floats(arena, 3, 5, 0), &error));
    CHECK(GROWTH(compilations, before) == 2, "an empty input and another rank are variants");
    runtime_session_free(session);
}

static void variants_are_bounded_and_refusals_remembered(mem_arena *arena)
{
    runtime_stats before = runtime_read_stats();
    runtime_session *session = open_session(NULL, NULL);
    int64_t id = add(session, (one_op){&picky});
    sw_error error;

    picky_lowerings = 0;
    for (int i = 0; i < 3; i++)
        CHECK_FAILS(doubles(session, id, 1, floats(arena, 0, 13, i), &error), SW_UNSUPPORTED,
                    "not thirteen");
    CHECK(picky_lowerings == 1 && GROWTH(compilations, before) == 0, "it was tried once");
    for (int n = 14; n < 54; n++)
        CHECK_OK(doubles(session, id, 1, floats(arena, 0, n, 0), &error));
    CHECK_OK(doubles(session, id, 1, floats(arena, 0, 40, 0), &error));
    CHECK(GROWTH(compilations, before) == 40, "a recent variant is kept");
    CHECK_OK(doubles(session, id, 1, floats(arena, 0, 14, 0), &error));
    CHECK(GROWTH(compilations, before) == 41, "the oldest was dropped");
    runtime_session_free(session);
}

static void many_broadcasts_end_in_one_variant(mem_arena *arena)
{
    runtime_stats before = runtime_read_stats();
    runtime_session *session = open_session(NULL, NULL);
    int64_t id = add(session, (one_op){&sum, IR_F32});
    sw_error error;

    for (int ones = 0; ones < 64; ones++) {
        ir_tensor in[2] = {floats(arena, 0, 27, 0), floats(arena, 0, 27, 4)}, out;
        for (int i = 0; i < 6; i++) {
            in[i / 3].rank = 3;
            in[i / 3].dim[i % 3] = ones >> i & 1 ? 1 : 3;
        }
        CHECK_OK(runtime_run(session, id, 2, in, NULL, 1, &out, &error));
        float last =
            at(&in[0], ir_tensor_count(&in[0]) - 1) + at(&in[1], ir_tensor_count(&in[1]) - 1);
        CHECK(at(&out, ir_tensor_count(&out) - 1) == last, "%s: pattern %d", isa, ones);
        runtime_release(out.data);
    }
    CHECK(GROWTH(compilations, before) <= 9, "%d", (int)GROWTH(compilations, before));
    runtime_session_free(session);
}

static void a_good_call_follows_an_error(mem_arena *arena)
{
    runtime_stats before = runtime_read_stats();
    runtime_session *session = open_session(NULL, NULL);
    int64_t product = add(session, (one_op){&ops_table[OP_CONTRACT], IR_F32});
    int64_t checked = add(session, (one_op){&positive});
    ir_tensor x = floats(arena, 3, 4, 0), v = floats(arena, 0, 50, 0), out;
    sw_error error;

    for (int i = 0; i < 2; i++) {
        CHECK_FAILS(multiplies(session, product, 2, x, floats(arena, 5, 6, 0), 0, &error),
                    SW_INVALID_ARGUMENT, "contract");
        CHECK_OK(multiplies(session, product, 2, x, floats(arena, 4, 6, 0), 0, &error));
        ((float *)v.data)[49] = -7;
        CHECK_FAILS(runtime_run(session, checked, 1, &v, NULL, 1, &out, &error),
                    SW_INVALID_ARGUMENT, "-7");
        ((float *)v.data)[49] = 7;
        CHECK_OK(runtime_run(session, checked, 1, &v, NULL, 1, &out, &error));
        runtime_release(out.data);
    }
    CHECK(GROWTH(compilations, before) == 2, "a shape error is no compilation");
    runtime_session_free(session);
}

static void elements_of_inputs_are_sizes(mem_arena *arena)
{
    runtime_session *session = open_session(NULL, NULL);
    int64_t id = add(session, (one_op){&spread, IR_I64}), sizes[3] = {2, 3, 4};
    ir_tensor in[2] = {{IR_F32, .data = &(float){5}}, {IR_I64, 1, {3}, sizes}}, out;
    sw_error error;

    for (sizes[1] = 3; sizes[1] < 6; sizes[1]++) {
        CHECK_OK(runtime_run(session, id, 2, in, NULL, 1, &out, &error));
        CHECK(out.dim[1] == sizes[1] && at(&out, 8 * sizes[1] - 1) == 5, "%s", isa);
        runtime_release(out.data);
    }
    if (strcmp(isa, "reference") != 0) {
        sizes[0] = sizes[1] = sizes[2] = INT32_MAX;
        CHECK_FAILS(runtime_run(session, id, 2, in, NULL, 1, &out, &error), SW_INVALID_ARGUMENT,
                    "overflows");
        sizes[0] = sizes[1] = sizes[2] = 1000000;
        CHECK_FAILS(runtime_run(session, id, 2, in, NULL, 1, &out, &error), SW_OUT_OF_MEMORY,
                    "memory");
    }

    in[1] = (ir_tensor){IR_I64, 1, {1}, mem_copy(arena, &(int64_t){9}, sizeof(int64_t))};
    CHECK_OK(runtime_run(session, id, 2, in, NULL, 1, &out, &error));
    CHECK(out.rank == 1 && out.dim[0] == 9, "a shorter shape is not read past its end");
    runtime_release(out.data);
    runtime_session_free(session);
}

static bool cuts(runtime_session *session, int64_t id, ir_tensor x, int32_t longest,
                 sw_error *error)
{
    int32_t lengths[40] = {2, 3, 1, [39] = longest};
    ir_tensor in[2] = {x, {IR_I32, 1, {40}, lengths}}, out[3];

    if (!runtime_run(session, id, 2, in, NULL, 3, out, error))
        return false;

    bool right = out[0].dim[0] == longest && at(&out[0], longest - 1) == 2 * at(&x, longest - 1) &&
                 *(int32_t *)out[1].data == longest && out[2].dim[0] == 3 &&
                 !memcmp(out[2].data, lengths, 3 * sizeof *lengths);
    for (int i = 0; i < 3; i++)
        runtime_release(out[i].data);
    return right || error_set(error, SW_INTERNAL, "wrong cuts");
}

static void shapes_from_data_start_segments(mem_arena *arena)
{
    runtime_stats before = runtime_read_stats();
    runtime_session *session = open_session(NULL, NULL);
    ir_tensor x = floats(arena, 0, 30, 0);
    sw_error error;
    int64_t id;

    CHECK_OK(runtime_add(session, "cuts", build_cuts, NULL, &id, &error));
    for (int32_t longest = 5; longest < 29; longest++)
        CHECK_OK(cuts(session, id, x, longest, &error));
    CHECK(GROWTH(compilations, before) == 3, "%d", (int)GROWTH(compilations, before));
    CHECK_FAILS(cuts(session, id, x, 35, &error), SW_INVALID_ARGUMENT, "does not fit");
    CHECK_OK(cuts(session, id, x, 7, &error));
    runtime_session_free(session);
    CHECK(runtime_read_stats().bytes_held == 0, "all is freed");
}

static void weights_are_packed_once(mem_arena *arena)
{
    runtime_session *session = open_session(NULL, NULL);
    ir_tensor w = floats(arena, 200, 150, 1), other = floats(arena, 200, 150, 2);
    int64_t id = add(session, (one_op){&ops_table[OP_CONTRACT], IR_F32});
    int64_t frozen = add(session, (one_op){&ops_table[OP_CONTRACT], .constant = &w});
    runtime_stats before = runtime_read_stats();
    bool wanted[2] = {false};
    sw_error error;

    for (int m = 40; m < 44; m++) {
        CHECK_OK(multiplies(session, id, 2, floats(arena, m, 200, m), w, 1, &error));
        CHECK_OK(multiplies(session, frozen, 1, floats(arena, m, 200, m), w, 0, &error));
    }
    CHECK(GROWTH(packings, before) == 2, "bindings share a pack");
    runtime_wanted_versions(session, id, 2, wanted);
    CHECK(!wanted[0] && wanted[1], "only the weight's version saves work");

    ir_tensor x = floats(arena, 40, 200, 0);
    int64_t held = runtime_read_stats().bytes_held;
    CHECK_OK(multiplies(session, id, 2, x, other, 2, &error));
    CHECK(runtime_read_stats().bytes_held == held, "a new version replaces the old");
    CHECK_OK(multiplies(session, id, 2, x, w, 0, &error));
    CHECK_OK(multiplies(session, id, 2, x, other, 0, &error));
    CHECK_OK(multiplies(session, id, 2, x, other, 2, &error));
    CHECK(GROWTH(packings, before) == 3, "runs without a version leave the pack alone");

    runtime_session_free(open_session("cache_bytes", "0"));
    CHECK(runtime_read_stats().bytes_held == 0, "a lower budget drops packs");
    CHECK_OK(multiplies(session, id, 2, x, other, 2, &error));
    CHECK_OK(multiplies(session, frozen, 1, x, w, 0, &error));
    CHECK(runtime_read_stats().bytes_held == 0, "without a budget nothing stays");
    runtime_session_free(session);
}

static void a_small_budget_serves_the_weights_in_use(mem_arena *arena)
{
    runtime_session *session = open_session("cache_bytes", "300000"); /* Room for one pack. */
    ir_tensor x = floats(arena, 40, 200, 0), w = floats(arena, 200, 150, 1);
    one_op product = {&ops_table[OP_CONTRACT], .constant = &w};
    int64_t ids[2] = {add(session, product), add(session, product)};
    runtime_stats before = runtime_read_stats();
    sw_error error;

    for (int i = 0; i < 8; i++) {
        CHECK_OK(multiplies(session, ids[i % 2], 1, x, w, 0, &error));
        CHECK(runtime_read_stats().bytes_held <= 300000, "over the budget");
    }
    CHECK(GROWTH(packings, before) == 5, "the first stays packed, instead of neither");
    for (int i = 0; i < 8; i++)
        CHECK_OK(multiplies(session, ids[1], 1, x, w, 0, &error));
    CHECK(GROWTH(packings, before) == 6, "the second takes over once the first lies unused");
    runtime_session_free(session);
}

enum { CALLERS = 4, CALLS = 40 };

typedef struct {
    runtime_session *session;
    int64_t product, cutting, doomed;
    ir_tensor x, w[2], v;
    pthread_barrier_t start;
} race;

static void *call_repeatedly(void *state)
{
    race *r = state;
    sw_error error;

    bool removes = pthread_barrier_wait(&r->start) != 0;
    for (int i = 0; i < CALLS; i++) {
        ir_tensor x = r->x;
        x.dim[0] -= i % 5;
        CHECK_OK(multiplies(r->session, r->product, 2, x, r->w[i / 3 % 2], 1 + i / 3 % 2, &error));
        CHECK_OK(cuts(r->session, r->cutting, r->v, 5 + i % 20, &error));
        CHECK_OK(doubles(r->session, r->doomed, 2, r->v, &error) || error.status == SW_NOT_FOUND);
        if (removes && i == CALLS / 2)
            CHECK_OK(runtime_remove(r->session, r->doomed, &error));
    }
    return NULL;
}

static void concurrent_calls_compile_once(mem_arena *arena)
{
    runtime_stats before = runtime_read_stats();
    race r = {open_session(NULL, NULL), .x = floats(arena, 20, 40, 0), .v = floats(arena, 0, 30, 0),
              .w = {floats(arena, 40, 70, 1), floats(arena, 40, 70, 2)}};
    pthread_t callers[CALLERS];
    sw_error error;

    r.product = add(r.session, (one_op){&ops_table[OP_CONTRACT], IR_F32});
    r.doomed = add(r.session, (one_op){&sum, IR_F32});
    CHECK_OK(runtime_add(r.session, "cuts", build_cuts, NULL, &r.cutting, &error));
    pthread_barrier_init(&r.start, NULL, CALLERS);
    for (int i = 0; i < CALLERS; i++)
        pthread_create(&callers[i], NULL, call_repeatedly, &r);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    pthread_barrier_destroy(&r.start);
    CHECK(GROWTH(compilations, before) == 5, "%d", (int)GROWTH(compilations, before));
    runtime_session_free(r.session);
    CHECK(runtime_read_stats().bytes_held == 0 && GROWTH(graphs_live, before) == 0, "all is freed");
}

static bool use_two_graphs(runtime_session *session, int64_t *ids, const race *r, sw_error *error)
{
    one_op product = {&ops_table[OP_CONTRACT], IR_F32};

    return (ids[0] || runtime_add(session, "product", build_one_op, &product, &ids[0], error)) &&
           (ids[1] || runtime_add(session, "cuts", build_cuts, NULL, &ids[1], error)) &&
           multiplies(session, ids[0], 2, r->x, r->w[0], 1, error) &&
           cuts(session, ids[1], r->v, 9, error);
}

/* A checked build makes thousands of requests, so later ones are sampled. */
static void any_allocation_may_fail(mem_arena *arena)
{
    race r = {
        .x = floats(arena, 9, 8, 0), .w = {floats(arena, 8, 7, 1)}, .v = floats(arena, 0, 12, 0)};
    bool is_reached = true;
    sw_error error;

    for (size_t nth = 1; is_reached; nth += 1 + nth / 50) {
        runtime_session *session = open_session("cache_bytes", "1000000");
        int64_t ids[2] = {0};

        mem_fail_at(nth);
        bool ok = use_two_graphs(session, ids, &r, &error);
        is_reached = mem_fail_at(0) == 0;
        CHECK(ok || (is_reached && error.status == SW_OUT_OF_MEMORY), "%s, request %zu: %s", isa,
              nth, error.message);
        CHECK_OK(use_two_graphs(session, ids, &r, &error));
        runtime_session_free(session);
        CHECK(runtime_read_stats().bytes_held == 0, "request %zu", nth);
    }
}

static int dump_folders, dump_files;

static int count_and_remove(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    dump_folders += kind == FTW_DP && where->level == 3;
    dump_files += kind == FTW_F && where->level == 4;
    return remove(path);
}

static void dumps_and_traces_are_written(mem_arena *arena)
{
    const char *temporary = getenv("TMPDIR");
    char *folder = mem_format(arena, "%s/spotweld-XXXXXX", temporary ? temporary : "/tmp");
    ir_tensor x = floats(arena, 0, 9, 0);
    sw_error error;

    ERROR_ASSERT(mkdtemp(folder));
    const char *trace = mem_format(arena, "%s/trace.json", folder);
    for (int i = 0; i < 4; i++) {
        runtime_session *session =
            i % 2 ? open_session("trace_file", trace)
                  : open_session("dump_dir", mem_format(arena, "%s/not/yet", folder));
        CHECK_OK(doubles(session, add(session, (one_op){&sum, IR_F32}), 2, x, &error));
        runtime_session_free(session);
    }

    runtime_session *session = open_session("dump_dir", mem_format(arena, "%s/below", trace));
    CHECK_FAILS(runtime_add(session, "", build_cuts, NULL, &(int64_t){0}, &error), SW_IO_ERROR,
                "dump_dir");
    runtime_session_free(session);

    char *text = MEM_NEW(arena, char, 1 << 16);
    FILE *file = fopen(trace, "r");
    ERROR_ASSERT(file && fread(text, 1, (1 << 16) - 1, file) && !fclose(file));
    const char *first = strstr(text, "\"kernel\"");
    CHECK(first && strstr(first + 1, "\"kernel\""), "both sessions' kernels are in the trace");
    nftw(folder, count_and_remove, 8, FTW_DEPTH | FTW_PHYS);
    CHECK(dump_folders == 2 && dump_files >= 8, "graphs of one name have a folder each");
}

int main(void)
{
    static const char *const isas[] = {"reference", "portable", "auto"};

    for (int i = 0; i < BASE_COUNT(isas); i++) {
        isa = isas[i];
        RUN(graphs_come_and_go_by_id);
        RUN(new_sizes_only_bind);
        RUN(variants_are_bounded_and_refusals_remembered);
        RUN(many_broadcasts_end_in_one_variant);
        RUN(a_good_call_follows_an_error);
        RUN(elements_of_inputs_are_sizes);
        RUN(shapes_from_data_start_segments);
        RUN(concurrent_calls_compile_once);
        RUN(any_allocation_may_fail);
    }
    RUN(weights_are_packed_once);
    RUN(a_small_budget_serves_the_weights_in_use);
    RUN(dumps_and_traces_are_written);
    return DONE;
}
