/* The pipeline as a whole: random graphs of primitives, options, dumps and traces. */
#include "random_primitives.h"

#include "ir/verify.h"
#include "ops/formats.h"
#include "passes/rewrite.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

/* A product of views of widened tensors, which the pass `casts` looks for. */
static const ir_node *narrow_product(const grower *w, const ir_node *x)
{
    static const ops_id views[] = {OP_TRANSPOSE, OP_SLICE, OP_CONCAT, OP_BROADCAST, OP_RESHAPE};
    const ir_node *sides[2];

    for (int i = 0; i < 2; i++) {
        x = ops_cast(w->g, ops_cast(w->g, x, graphs_random(8) ? IR_F16 : IR_BF16), IR_F32);
        sides[i] = x = i ? x : grow(w, views[graphs_random(BASE_COUNT(views))], x);
    }

    int64_t perm[IR_MAX_RANK] = {0, 1, 2, 3, 4, 5}, last = x->shape.rank - 1;
    if (last < 1)
        return x;
    perm[last] = last - 1;
    perm[last - 1] = last;
    return ops_contract(w->g, sides[0], ops_transpose(w->g, sides[1], perm));
}

static const ir_node *random_node(const grower *w)
{
    const ir_node *x = recent(w);
    int64_t kind = graphs_random(16);

    if (kind == 0)
        return narrow_product(w, x);
    if (kind <= 2 && x->shape.rank >= 3 && x->shape.rank <= 4)
        return ops_tag(w->g, x, kind == 1 ? "OIHW" : x->shape.rank == 3 ? "NCW" : "NCHW", NULL);
    return grow(w, random_op(), x);
}

static ir_graph *random_graph(mem_arena *arena)
{
    grower w = new_grower(arena, graphs_random(2) ? IR_F32 : IR_I32);

    while (w.made.count < 16) {
        const ir_node *x = random_node(&w);
        if (ir_count(w.g, x)->hint <= 200)
            VEC_PUSH(arena, &w.made, x);
    }
    for (int i = 1; i < w.made.count; i++)
        if (graphs_random(2))
            VEC_PUSH(arena, &w.g->outputs, w.made.at[i]);
    return w.g;
}

static const char *const passes[] = {"formats", "casts", "cse", "patterns", "legalize"};
static int compared, narrowed, changes[BASE_COUNT(passes)];

static void check_random_graph(mem_arena *arena)
{
    static const int64_t sizes[][2] = {{3, 5}, {1, 1}, {1, 4}, {6, 2}, {2, 2}};
    uint64_t seed = graphs_seed;
    const ir_graph *before = random_graph(arena);
    const char *text = graphs_text(arena, before);
    const ir_graph *after = graphs_parse(arena, text);

    for (int p = 0; p < BASE_COUNT(passes); p++) {
        const char *old = graphs_text(arena, pass_rewrite(after, NULL, NULL));

        after = pass_run_named(after->context, passes[p], after, &(pass_options){3});
        after = pass_run_named(after->context, "prune", after, &(pass_options){3});
        ir_verify(after, NULL, NULL);
        if (strcmp(old, graphs_text(arena, after)) == 0)
            continue;
        changes[p]++;
        for (int i = 0; i < BASE_COUNT(sizes); i++) {
            const ir_tensor *inputs = graphs_inputs(arena, before, sizes[i], true);
            graphs_verdict verdict = graphs_compare(arena, before, after, inputs, 0);

            CHECK(verdict != GRAPHS_DIFFER, "seed %llu, sizes %d:\n%safter %s became\n%s",
                  (unsigned long long)seed, i, text, passes[p], graphs_text(arena, after));
            compared += verdict == GRAPHS_AGREE;
            narrowed += verdict == GRAPHS_REFUSED && graphs_bind(arena, before, inputs) &&
                        strcmp(passes[p], "legalize") != 0;
        }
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

    /* Only arithmetic on sizes that wraps around may narrow the sizes that a variant serves. */
    CHECK(narrowed <= compared / 200, "%d of %d sizes are no longer served", narrowed, compared);
    for (int p = 0; p < BASE_COUNT(passes); p++)
        CHECK(changes[p] >= count / 100, "%s changed only %d graphs", passes[p], changes[p]);
    RUN(test_levels_and_skipping);
    RUN(test_dumps_and_trace);
    RUN(test_unwritable_files);
    RUN(test_folding_flushes_subnormals);
    RUN(test_each_allocation_may_fail);
    return DONE;
}
