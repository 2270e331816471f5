/* The interpreter, against values worked out by hand. */
#include "check.h"

#include "base/pool.h"
#include "ops/build.h"
#include "ops/reference.h"
#include "ops/special.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    int count;
    const double *at;
} list;

#define LIST(...) ((list){BASE_COUNT(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__}})
#define EMPTY ((list){0})

static ir_graph *new_graph(mem_arena *arena)
{
    return ir_graph_new(ir_context_new(arena, arena), true);
}

static ir_shape shape_of(ir_graph *g, list dims)
{
    ir_shape shape = {0};

    for (int d = 0; d < dims.count; d++)
        ir_shape_push(&shape, ir_size(g, (int64_t)dims.at[d]));
    return shape;
}

static const ir_node *tensor(ir_graph *g, ir_dtype dtype, list dims, list values)
{
    ir_tensor *t = MEM_NEW(g->context->lasting, ir_tensor, 1);

    *t = (ir_tensor){dtype, dims.count, .data = MEM_NEW(g->context->lasting, double, values.count)};
    for (int d = 0; d < dims.count; d++)
        t->dim[d] = (int64_t)dims.at[d];
    for (int i = 0; i < values.count; i++)
        ir_store_float(dtype, t->data, i, values.at[i]);
    return ops_tensor(g, t);
}

static const ir_node *vector(ir_graph *g, ir_dtype dtype, list values)
{
    return tensor(g, dtype, LIST(values.count), values);
}

/* [[1, 2, 3], [4, 5, 6]] */
static const ir_node *matrix(ir_graph *g, ir_dtype dtype)
{
    return tensor(g, dtype, LIST(2, 3), LIST(1, 2, 3, 4, 5, 6));
}

static void expect_tensor(int line, const ir_tensor *got, list want)
{
    CHECK(ir_tensor_count(got) == want.count, "line %d", line);
    for (int i = 0; i < want.count && i < ir_tensor_count(got); i++) {
        double x = ir_load_float(got->dtype, got->data, i), y = want.at[i];
        CHECK(isnan(y) ? isnan(x) : x == y && !signbit(x) == !signbit(y),
              "line %d: element %d is %.17g, not %.17g", line, i, x, y);
    }
}

static void expect(int line, ir_graph *g, const ir_node *n, list want)
{
    ir_tensor got;

    g->outputs.count = 0;
    VEC_PUSH(g->context->scratch, &g->outputs, n);
    ops_reference_run(g->context->scratch, g, NULL, NULL, &got);
    expect_tensor(line, &got, want);
}

#define EXPECT(node, ...) expect(__LINE__, g, node, LIST(__VA_ARGS__))

static const ir_node *binary(ir_graph *g, ops_id op, ir_dtype dtype, list x, list y)
{
    const ir_node *left = vector(g, dtype, x);

    return ops_binary(g, op, left, vector(g, dtype, y));
}

static void casts(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = vector(g, IR_F32, LIST(-1.5, 300, 3e9, NAN, -0.0));

    EXPECT(ops_cast(g, x, IR_I32), -1, 300, -0x1p31, -0x1p31, 0);
    EXPECT(ops_cast(g, x, IR_U32), 0x1p32 - 1, 300, 3e9, 0x1p31, 0);
    EXPECT(ops_cast(g, x, IR_I64), -1, 300, 3e9, -0x1p63, 0);
    EXPECT(ops_cast(g, x, IR_I8), -1, 127, -128, -128, 0);
    EXPECT(ops_cast(g, x, IR_U8), 0, 255, 0, 0, 0);
    EXPECT(ops_cast(g, x, IR_BOOL), 1, 1, 1, 1, 0);
    EXPECT(ops_cast(g, vector(g, IR_I32, LIST(300, -1)), IR_U8), 44, 255);
    EXPECT(ops_cast(g, ops_integer(g, IR_I64, 0x4000004000000001), IR_F32), 0x1p62 + 0x1p39);
    EXPECT(ops_cast(g, ops_integer(g, IR_U64, -1), IR_F32), 0x1p64);
    EXPECT(ops_cast(g, ops_scalar(g, IR_F64, 1 + 0x1p-11 + 0x1p-40), IR_F16), 1);
    EXPECT(ops_bitcast(g, ops_scalar(g, IR_F32, 1), IR_I32), 0x3f800000);
}

static void integers(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    list x = LIST(7, -7, 7, -7, 5, -0x1p31), y = LIST(2, 2, -2, -2, 0, -1);

    EXPECT(binary(g, OP_DIV, IR_I32, x, y), 3, -3, -3, 3, 0, -0x1p31);
    EXPECT(binary(g, OP_MOD, IR_I32, x, y), 1, -1, 1, -1, 0, 0);
    EXPECT(binary(g, OP_FLOOR_DIV, IR_I32, x, y), 3, -4, -4, 3, 0, -0x1p31);
    EXPECT(binary(g, OP_FLOOR_MOD, IR_I32, x, y), 1, 1, -1, -1, 0, 0);
    EXPECT(binary(g, OP_POW, IR_I8, LIST(3, -2, 0, 1), LIST(5, 3, 0, -1)), -13, -8, 1, 0);
    EXPECT(binary(g, OP_SHL, IR_I8, LIST(1, 1, 1), LIST(-1, 2, 100)), 1, 4, -128);
    EXPECT(binary(g, OP_SHR, IR_I8, LIST(-8, -8), LIST(1, 100)), -4, -1);
    EXPECT(ops_unary(g, OP_POPCOUNT, vector(g, IR_I16, LIST(-1, 5))), 16, 2);
}

static void floats(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = vector(g, IR_F32, LIST(-0.0, -0.5, 2.5, NAN));

    EXPECT(ops_unary(g, OP_SIGN, x), 0, -1, 1, NAN);
    EXPECT(ops_unary(g, OP_ROUND, x), -0.0, -0.0, 2, NAN);
    EXPECT(binary(g, OP_MAX, IR_F32, LIST(1, NAN, 1), LIST(2, 1, NAN)), 2, NAN, NAN);
    EXPECT(binary(g, OP_FLOOR_MOD, IR_F32, LIST(-4, -1, 5), LIST(2, INFINITY, -3)), -0.0, INFINITY,
           -1);
    EXPECT(binary(g, OP_FLOOR_DIV, IR_F32, LIST(1, -1), LIST(0.1, 4)), 10, -1);
    EXPECT(binary(g, OP_ADD, IR_BF16, LIST(256, 256), LIST(1, 3)), 256, 260);
    EXPECT(binary(g, OP_MUL, IR_F32, LIST(FLT_MIN), LIST(-0.5)), -0.0);
}

static bool near(double x, double y)
{
    return fabs(x - y) <= 4e-15 * fabs(y);
}

static void special_functions(mem_arena *arena)
{
    const double euler = 0.57721566490153286;

    CHECK(near(ops_lgamma(0.5), log(M_PI) / 2), "lgamma");
    CHECK(near(ops_digamma(1), -euler), "%.17g", ops_digamma(1));
    CHECK(near(ops_digamma(0.25), -euler - M_PI_2 - 3 * M_LN2), "%.17g", ops_digamma(0.25));
    CHECK(near(ops_digamma(-0.75), ops_digamma(0.25) + 4. / 3), "%.17g", ops_digamma(-0.75));
    CHECK(ops_digamma(0) == -INFINITY && isnan(ops_digamma(-2)), "poles");
    for (int i = 0; i < 150; i++) {
        double x = -0.25 * i - 0.125, back = ops_ndtri(0.5 * erfc(-x * M_SQRT1_2));
        CHECK(near(back, x), "%.17g, not %.17g", back, x);
    }
    CHECK(ops_ndtri(0.75) == -ops_ndtri(0.25) && ops_ndtri(0.5) == 0, "symmetry");
    CHECK(ops_ndtri(0) == -INFINITY && ops_ndtri(1) == INFINITY && isnan(ops_ndtri(2)), "ends");
}

static void views(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = matrix(g, IR_I16), *column = tensor(g, IR_I16, LIST(2, 1), LIST(7, 8));
    ir_shape cube = shape_of(g, LIST(2, 2, 2)), tall = shape_of(g, LIST(3, 1, 2));
    const sym *two = ir_size(g, 2);

    EXPECT(ops_iota(g, IR_I64, &cube, 1), 0, 0, 1, 1, 0, 0, 1, 1);
    EXPECT(ops_transpose(g, x, (int64_t[]){1, 0}), 1, 4, 2, 5, 3, 6);
    EXPECT(ops_transpose(g, ops_reshape(g, x, &tall), (int64_t[]){2, 0, 1}), 1, 3, 5, 2, 4, 6);
    EXPECT(ops_broadcast(g, column, &cube), 7, 7, 8, 8, 7, 7, 8, 8);
    EXPECT(ops_slice(g, x, 1, two, two, -2), 3, 1, 6, 4);

    const ir_node *parts[] = {column, tensor(g, IR_I16, LIST(2, 0), EMPTY), x};
    EXPECT(ops_concat(g, 3, parts, 1), 7, 1, 2, 3, 8, 4, 5, 6);
}

static void gathers_and_scatters(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = matrix(g, IR_F32), *rows = vector(g, IR_I64, LIST(1, -1, 1, 2));
    const ir_node *each = tensor(g, IR_I32, LIST(2, 2), LIST(2, 0, 1, 9));
    const ir_node *target = tensor(g, IR_F32, LIST(2, 1), LIST(10, 20));
    const ir_node *updates = tensor(g, IR_F32, LIST(4, 1), LIST(2, 3, 4, 5));

    EXPECT(ops_gather(g, x, rows, 0, 0), 4, 5, 6, 1, 2, 3, 4, 5, 6, 4, 5, 6);
    EXPECT(ops_gather(g, x, each, 1, 0), 3, 1, 2, 3, 6, 4, 5, 6);
    EXPECT(ops_gather(g, x, each, 1, 1), 3, 1, 5, 6);
    EXPECT(ops_scatter(g, OP_ADD, target, rows, updates), 10, 26);
    EXPECT(ops_scatter(g, OP_MIN, target, rows, updates), 10, 2);
    EXPECT(ops_scatter(g, OP_COPY, target, rows, updates), 10, 4);
}

static void reductions(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = matrix(g, IR_I8), *none = tensor(g, IR_F32, LIST(0, 1), EMPTY);
    const ir_attr blocks[] = {IR_STRING("combine", "add"), IR_INT("axes", 2), IR_INT("block", 2)};

    EXPECT(ops_reduce(g, OP_ADD, x, 1), 5, 7, 9);
    EXPECT(ops_reduce(g, OP_MAX, x, 2), 3, 6);
    EXPECT(ops_reduce(g, OP_MUL, x, 3), 720 - 768);
    EXPECT(ops_emit(g, OP_REDUCE, 1, &x, 3, blocks), 3, 3, 9, 6);
    EXPECT(ops_reduce(g, OP_ADD, none, 1), 0);
    EXPECT(ops_reduce(g, OP_MAX, none, 1), -INFINITY);
    EXPECT(ops_reduce(g, OP_MIN, vector(g, IR_F64, LIST(1, NAN, 0)), 1), NAN);
    EXPECT(ops_reduce(g, OP_MIN, vector(g, IR_BOOL, LIST(1, 0, 1)), 1), 0);
    EXPECT(ops_reduce(g, OP_ADD, vector(g, IR_BF16, LIST(256, 1, 1)), 1), 258);
}

static void scans_and_top_k(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = matrix(g, IR_F32);
    const ir_node *scores = vector(g, IR_F32, LIST(-0.0, 3, NAN, 0, INFINITY, 3, -1));

    EXPECT(ops_scan(g, OP_ADD, x, 1, false, false), 1, 3, 6, 4, 9, 15);
    EXPECT(ops_scan(g, OP_ADD, x, 1, true, true), 5, 3, 0, 11, 6, 0);
    EXPECT(ops_scan(g, OP_MUL, x, 0, true, false), 1, 1, 1, 1, 2, 3);
    EXPECT(ops_scan(g, OP_ADD, vector(g, IR_BF16, LIST(256, 1, 1)), 0, false, false), 256, 256,
           256);
    EXPECT(ops_top_k(g, scores, ir_size(g, 6)), 2, 4, 1, 5, 0, 3);
    EXPECT(ops_top_k(g, x, ir_size(g, 2)), 2, 1, 2, 1);

    const ir_node *huge = vector(g, IR_U64, LIST(1, 1e19, 2));
    EXPECT(ops_top_k(g, huge, ir_size(g, 2)), 1, 2);
}

static void contractions(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = matrix(g, IR_I8), *turned = ops_transpose(g, x, (int64_t[]){1, 0});
    const ir_node *a = tensor(g, IR_F16, LIST(2, 1, 1, 2), LIST(1, 2, 2048, 1));
    const ir_node *b = tensor(g, IR_F16, LIST(1, 2, 2, 1), LIST(1, 1, 0, 3));
    const ir_node *wide = tensor(g, IR_F32, LIST(1, 0), EMPTY);
    const ir_node *tall = tensor(g, IR_F32, LIST(0, 2), EMPTY);

    EXPECT(ops_contract(g, x, turned), 14, 32, 32, 77);
    EXPECT(ops_contract(g, a, b), 3, 6, 2049, 3);
    EXPECT(ops_contract(g, wide, tall), 0, 0);
}

/* A group that gives its input's length and its square, run on another length than the hint. */
static void symbols_and_groups(mem_arena *arena)
{
    ir_graph *g = new_graph(arena), *body = ir_graph_new(g->context, true);
    ir_shape shape = {1, {sym_dimension(g->context->sizes, 0, 0, 5)}};
    const ir_node *x = ops_shaped_input(g, IR_F32, &shape, false);
    const ir_node *inner = ops_shaped_input(body, IR_F32, &shape, false);

    VEC_PUSH(arena, &body->outputs, ops_size(body, IR_I32, shape.dim[0]));
    VEC_PUSH(arena, &body->outputs, ops_binary(body, OP_MUL, inner, inner));

    const ir_node *group =
        ops_emit(g, OP_FUSED, 1, &x, 1, &(ir_attr){"body", IR_ATTR_GRAPH, .graph = body});
    VEC_PUSH(arena, &g->outputs, ops_emit(g, OP_RESULT, 1, &group, 1, &IR_INT("index", 1)));
    VEC_PUSH(arena, &g->outputs, ops_emit(g, OP_RESULT, 1, &group, 1, &IR_INT("index", 0)));

    ir_tensor input = {IR_F32, 1, {3}, (float[]){1, 2, 3}}, outputs[2];
    ops_reference_run(arena, g, &input, (int64_t[]){3}, outputs);
    expect_tensor(__LINE__, &outputs[0], LIST(1, 4, 9));
    expect_tensor(__LINE__, &outputs[1], LIST(3));
}

static void run_effects(void *context)
{
    ir_graph *g = context;

    ops_reference_run(g->context->scratch, g, NULL, NULL, NULL);
}

static void checks(mem_arena *arena)
{
    ir_graph *g = new_graph(arena);
    const ir_node *x = matrix(g, IR_I32), *shown[] = {x, ops_scalar(g, IR_F32, 0.5)};
    sw_error error;

    g->origin.name = "guard";
    ops_check(g, ops_integer(g, IR_BOOL, 1), "never", 0, NULL, 3);
    CHECK(error_catch(run_effects, g, &error), "%s", error.message);

    ops_check(g, ops_integer(g, IR_BOOL, 0), "{{} [{}] {}", 2, shown, 3);
    CHECK(!error_catch(run_effects, g, &error) && error.status == SW_INVALID_ARGUMENT, "passed");
    CHECK(!strcmp(error.message, "guard: {} [1 2 3...] 0.5"), "%s", error.message);
}

int main(void)
{
    pool_flush_subnormals();
    RUN(casts);
    RUN(integers);
    RUN(floats);
    RUN(special_functions);
    RUN(views);
    RUN(gathers_and_scatters);
    RUN(reductions);
    RUN(scans_and_top_k);
    RUN(contractions);
    RUN(symbols_and_groups);
    RUN(checks);
    return DONE;
}
