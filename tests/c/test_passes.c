/* The pipeline as a whole: random graphs of primitives, options, dumps and traces. */
#include "graphs.h"

#include "ir/verify.h"
#include "passes/simplify.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    ir_graph *g;
    ir_nodes made;
} grower;

static const sym *random_size(const grower *w)
{
    const sym_table *sizes = w->g->context->sizes;
    int64_t pick = graphs_random(6);

    return pick < 2 ? sizes->symbols.at[pick].symbol : ir_size(w->g, pick - 1);
}

static const ir_node *pick(const grower *w)
{
    int recent = w->made.count < 3 || graphs_random(4) == 0 ? w->made.count : 2;

    return w->made.at[w->made.count - 1 - graphs_random(recent)];
}

/* Some node of the dtype and the shape of x. */
static const ir_node *partner(const grower *w, const ir_node *x)
{
    ir_graph *g = w->g;
    const ir_node *y = pick(w);
    int64_t kind = graphs_random(6);

    if (kind < 2 && ir_same_shape(&y->shape, &x->shape))
        return ops_cast(g, y, x->dtype);
    if (kind == 2 && x->shape.rank)
        return ops_iota(g, x->dtype, &x->shape, (int)graphs_random(x->shape.rank));
    if (kind == 3)
        return pass_spread(g, ops_size(g, x->dtype, random_size(w)), x);
    return pass_spread(g, ops_scalar(g, x->dtype, (double)graphs_random(7) - 2), x);
}

static const ir_node *random_map(const grower *w, const ir_node *x)
{
    static const ops_id numeric[] = {OP_ADD, OP_SUB,       OP_MUL,       OP_DIV, OP_MOD, OP_MIN,
                                     OP_MAX, OP_FLOOR_DIV, OP_FLOOR_MOD, OP_LT,  OP_LE,  OP_EQ};
    static const ops_id logical[] = {OP_AND, OP_OR, OP_XOR, OP_NE, OP_MIN, OP_MAX};
    const ir_node *y = partner(w, x);
    bool is_bitwise = x->dtype == IR_BOOL || (ir_is_integer(x->dtype) && !graphs_random(6));
    ops_id op = is_bitwise ? logical[graphs_random(BASE_COUNT(logical))]
                           : numeric[graphs_random(BASE_COUNT(numeric))];

    if (graphs_random(8) == 0)
        return ops_unary(w->g, is_bitwise ? OP_NOT : graphs_random(2) ? OP_NEG : OP_ABS, x);
    if (graphs_random(8) == 0) {
        const ir_node *condition = ops_cast(w->g, partner(w, x), IR_BOOL);
        return ops_select(w->g, condition, x, y);
    }
    return graphs_random(2) ? ops_binary(w->g, op, x, y) : ops_binary(w->g, op, y, x);
}

/* Merges an axis into the next, or puts an axis of size 1 before it. */
static const ir_node *random_reshape(const grower *w, const ir_node *x, int axis)
{
    bool merges = axis + 1 < x->shape.rank && (x->shape.rank > 3 || graphs_random(2));
    ir_shape shape = {0};

    for (int d = 0; d < x->shape.rank; d++) {
        if (d == axis && !merges && x->shape.rank < 5)
            ir_shape_push(&shape, ir_size(w->g, 1));
        if (d == axis + 1 && merges)
            shape.dim[axis] = sym_mul(x->shape.dim[axis], x->shape.dim[d]);
        else
            ir_shape_push(&shape, x->shape.dim[d]);
    }
    return ops_reshape(w->g, x, &shape);
}

static const ir_node *random_slice(const grower *w, const ir_node *x, int axis)
{
    const sym *length = x->shape.dim[axis], *zero = ir_size(w->g, 0);
    const sym *start = graphs_random(2) ? zero : sym_min(random_size(w), length);
    const sym *size = sym_sub(length, start);

    switch (graphs_random(4)) {
    case 0: return ops_slice(w->g, x, axis, sym_plus(length, -1), size, -1);
    case 1: return ops_slice(w->g, x, axis, start, sym_ceil_div(size, ir_size(w->g, 2)), 2);
    case 2: return ops_slice(w->g, x, axis, start, size, 1);
    default: return ops_slice(w->g, x, axis, start, sym_min(size, random_size(w)), 1);
    }
}

/* Of integers, whose sums are the same in any order. */
static const ir_node *random_product(const grower *w, const ir_node *x)
{
    int rank = x->shape.rank;
    ir_shape shape = x->shape;

    shape.dim[rank - 2] = shape.dim[rank - 1];
    shape.dim[rank - 1] = random_size(w);

    const ir_node *y = ops_iota(w->g, x->dtype, &shape, (int)graphs_random(rank));
    return ops_reduce(w->g, OP_ADD, ops_contract(w->g, x, y),
                      (unsigned)graphs_random(1 << (rank - 2)));
}

static const ir_node *random_node(const grower *w, const ir_node *x)
{
    static const ir_dtype dtypes[] = {IR_BOOL, IR_I8,  IR_U8,  IR_I32,
                                      IR_I32,  IR_I64, IR_U64, IR_F32};
    ir_graph *g = w->g;
    ir_shape shape = x->shape;
    int axis = (int)graphs_random(shape.rank);
    int64_t perm[IR_MAX_RANK] = {0, 1, 2, 3, 4, 5}, other = graphs_random(shape.rank);
    ops_id combine = x->dtype != IR_BOOL && graphs_random(2) ? OP_ADD : OP_MIN + graphs_random(2);

    switch (graphs_random(16)) {
    case 0: return ops_cast(g, x, dtypes[graphs_random(BASE_COUNT(dtypes))]);
    case 1:
    case 2: return random_reshape(w, x, axis);
    case 3:
        perm[axis] = other;
        perm[other] = axis;
        return ops_transpose(g, x, perm);
    case 4:
        for (int d = 0; d < shape.rank; d++)
            shape.dim[d] = sym_is(shape.dim[d], 1) ? random_size(w) : shape.dim[d];
        return ops_broadcast(g, x, &shape);
    case 5:
    case 6: return random_slice(w, x, axis);
    case 7: {
        const ir_node *parts[] = {random_slice(w, x, axis), x, NULL};
        parts[2] = partner(w, x);
        return ops_concat(g, 2 + (int)graphs_random(2), parts, axis);
    }
    case 8: return ops_reduce(g, combine, x, 1U << axis);
    case 9: {
        if (shape.dim[axis]->low < 1)
            return x;
        const ir_node *indices = ops_iota(g, IR_I32, &(ir_shape){1, {random_size(w)}}, 0);
        return ops_gather(g, x, graphs_random(2) ? indices : partner(w, indices), axis, 0);
    }
    case 10:
        if (ir_is_integer(x->dtype))
            return ops_scan(g, OP_ADD, x, axis, graphs_random(2), graphs_random(2));
        return partner(w, x);
    case 11: return ir_is_integer(x->dtype) && shape.rank > 1 ? random_product(w, x) : x;
    case 12:
        if (!ir_is_integer(x->dtype))
            return x;
        return ops_bitcast(g, x, x->dtype + (ir_is_unsigned(x->dtype) ? -1 : 1) * (IR_U8 - IR_I8));
    default: return random_map(w, x);
    }
}

static ir_graph *random_graph(mem_arena *arena)
{
    ir_context *context = ir_context_new(arena, arena);
    grower w = {ir_graph_new(context, true)};
    const sym *rows = sym_dimension(context->sizes, 0, 0, 3);
    ir_shape shape = {2, {rows, sym_dimension(context->sizes, 0, 1, 5)}};
    const ir_node *x = ops_shaped_input(w.g, graphs_random(2) ? IR_F32 : IR_I32, &shape, false);

    if (graphs_random(2))
        x = ops_sizes(w.g, graphs_random(2) ? IR_I32 : IR_I64, &(ir_shape){1, {ir_size(w.g, 2)}},
                      shape.dim);
    VEC_PUSH(arena, &w.made, x);
    while (w.made.count < 16) {
        x = random_node(&w, pick(&w));
        if (ir_count(w.g, x)->hint <= 200)
            VEC_PUSH(arena, &w.made, x);
    }
    for (int i = 1; i < w.made.count; i++)
        if (graphs_random(2))
            VEC_PUSH(arena, &w.g->outputs, w.made.at[i]);
    return w.g;
}

static int compared;

static void check_random_graph(mem_arena *arena)
{
    static const int64_t sizes[][2] = {{3, 5}, {1, 1}, {1, 4}, {6, 2}, {2, 2}};
    uint64_t seed = graphs_seed;
    const ir_graph *before = random_graph(arena);
    const char *text = graphs_text(arena, before);
    const ir_graph *after = graphs_parse(arena, text);

    for (const char *const *name = (const char *[]){"cse", "patterns", "prune", NULL}; *name;
         name++)
        after = pass_run_named(after->context, *name, after, &(pass_options){3});
    ir_verify(after, NULL, NULL);
    for (int i = 0; i < BASE_COUNT(sizes); i++) {
        const ir_tensor *inputs = graphs_inputs(arena, before, sizes[i], true);
        graphs_verdict verdict = graphs_compare(arena, before, after, inputs, 0);

        /* No pass may narrow the sizes that a variant serves. */
        bool is_served = graphs_bind(arena, before, inputs);
        CHECK(verdict == (is_served ? GRAPHS_AGREE : GRAPHS_REFUSED),
              "seed %llu, sizes %d:\n%sbecame\n%s", (unsigned long long)seed, i, text,
              graphs_text(arena, after));
        compared += is_served;
    }
}

static const char sample[] = "graph without shapes {\n"
                             "  %x = input {index=0, dtype=f32}\n"
                             "  %a = neg %x \"odd \\\"name\\\"\\x0a\\xff\"\n"
                             "  %b = neg %a\n"
                             "  return %b\n"
                             "}\n";

static const ir_graph *specialize(mem_arena *arena, const pass_options *options)
{
    ir_context *variant = ir_context_new(arena, arena);

    variant->inputs = &(ir_tensor){IR_F32, 1, {4}};
    return pass_specialize(variant, pass_prepare(graphs_parse(arena, sample), options), options);
}

static void test_levels_and_skipping(mem_arena *arena)
{
    pass_options options = {0};

    for (options.level = 0; options.level < 4; options.level++) {
        CHECK(specialize(arena, &options)->nodes.count == (options.level < 2 ? 3 : 1), "level %d",
              options.level);
        CHECK(pass_fuses(&options, PASS_FUSE_ROW) == (options.level == 3), "%d", options.level);
    }
    options.level = 3;
    for (int i = 0; pass_optional_name(i); i++) {
        const char *name = pass_optional_name(i);

        options.skipped = (uint64_t)1 << i;
        CHECK(ops_is(specialize(arena, &options)->outputs.at[0], OP_NEG) ==
                  !strcmp(name, "algebra"),
              "without %s", name);
        CHECK(pass_fuses(&options, PASS_FUSE_ROW) == (strcmp(name, "row") != 0), "%s", name);
    }
}

static char *contents(mem_arena *arena, const char *path)
{
    enum { MOST = 1 << 14 };
    char *text = MEM_NEW(arena, char, MOST);
    FILE *file = fopen(path, "r");

    CHECK(file && fread(text, 1, MOST - 1, file) > 0, "cannot read %s", path);
    if (file)
        fclose(file);
    return text;
}

static void test_dumps_and_trace(mem_arena *arena)
{
    char folder[] = "/tmp/spotweld-passes-XXXXXX";
    sw_error error;
    int graphs = 0, drawings = 0;

    ERROR_ASSERT(mkdtemp(folder));
    const char *json = mem_format(arena, "%s/trace.json", folder);
    pass_options options = {3, .dump_prefix = mem_format(arena, "%s/g-", folder),
                            .trace = trace_open(json, &error)};
    specialize(arena, &options);
    trace_span(options.trace, "kernel", "a\"\n\xff", trace_now(), trace_now());
    trace_flush(options.trace);

    const char *spans = contents(arena, json);
    CHECK(strstr(spans, "\"name\":\"infer\"") && strstr(spans, "\"a\\u0022\\u000a\\u00ff\"") &&
              !strcmp(spans + strlen(spans) - 5, "}\n]}\n"),
          "%s", spans);
    trace_close(options.trace);

    DIR *listing = opendir(folder);
    ERROR_ASSERT(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *path = mem_format(arena, "%s/%s", folder, entry->d_name);

        if (strstr(entry->d_name, ".ir"))
            graphs += graphs_parse(arena, contents(arena, path))->outputs.count;
        if (strstr(entry->d_name, ".dot"))
            drawings += !strncmp(contents(arena, path), "digraph", strlen("digraph"));
        unlink(path);
    }
    closedir(listing);
    rmdir(folder);
    CHECK(graphs > 8 && graphs == drawings, "%d graphs, %d drawings", graphs, drawings);
}

static void dump_nowhere(void *arena)
{
    specialize(arena, &(pass_options){3, .dump_prefix = "golden/no-such-folder/g-"});
}

static void test_unwritable_files(mem_arena *arena)
{
    sw_error error;

    error_catch(dump_nowhere, arena, &error);
    CHECK(error.status == SW_IO_ERROR && strstr(error.message, "no-such-folder/g-00-imported.ir"),
          "%s", error.message);
    CHECK(!trace_open("golden/no-such-folder/t.json", &error) && error.status == SW_IO_ERROR &&
              strstr(error.message, "no-such-folder/t.json"),
          "%s", error.message);
}

static void test_folding_flushes_subnormals(mem_arena *arena)
{
    const ir_graph *g = graphs_parse(arena, "graph {\n"
                                            "  %tiny = const {value=f32[](1e-20)}\n"
                                            "  %square = mul %tiny, %tiny\n"
                                            "  return %square\n"
                                            "}");
    volatile float tiny = 1e-20F;

    g = pass_run_named(g->context, "fold", g, &(pass_options){1});

    const ir_tensor *square = pass_uniform(g->outputs.at[0]);
    CHECK(square && ir_load_float(IR_F32, square->data, 0) == 0, "as in a kernel");
    CHECK(tiny * tiny > 0, "the thread has its own mode back");
}

static void compile_sample(void *arena)
{
    specialize(arena, &(pass_options){3});
}

static void test_each_allocation_may_fail(mem_arena *unused)
{
    for (size_t nth = 1, left = 0; !left; nth++) {
        mem_arena arena = {0};
        sw_error error;

        mem_fail_at(nth);
        error_catch(compile_sample, &arena, &error);
        left = mem_fail_at(0);
        mem_arena_free(&arena);
        CHECK(error.status == (left ? SW_OK : SW_OUT_OF_MEMORY), "%zu: %s", nth, error.message);
    }
}

/* An argument sets the number of random graphs. */
int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 500;

    for (long i = 0; i < count && !check_failures; i++)
        RUN(check_random_graph);
    CHECK(compared >= 3 * count, "only %d comparisons", compared);
    RUN(test_levels_and_skipping);
    RUN(test_dumps_and_trace);
    RUN(test_unwritable_files);
    RUN(test_folding_flushes_subnormals);
    RUN(test_each_allocation_may_fail);
    return DONE;
}
