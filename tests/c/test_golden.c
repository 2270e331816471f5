/* Runs the files under golden/. With --bless it rewrites what they expect.
 *
 *   --- passes: fold, prune          in order; the rules of other optional passes stay out
 *   --- options: fast_math, rounds   optional; either one allows small differences in values
 *   --- inputs: f32[5,3] i32[1](7)   for a graph without shapes; unlisted elements are random
 *   graph { ... }
 *   --- expect                       or "--- error", and then the message
 *   graph { ... } */
#include "graphs.h"

#include "ir/verify.h"
#include "passes/flow.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "runtime/session.h"

#include <glob.h>

typedef struct {
    mem_arena *arena;
    const char *path, *text, *passes, *options, *inputs, *graph;
    const char *verdict; /* The last heading, and all that follows it. */
    const ir_graph *result;
} golden;

enum { TRIALS = 8 };

static bool bless;
static uint64_t changers; /* Bit i says that the pass of optional name i changed some graph. */

static const char *heading(mem_arena *arena, const char **text, const char *name)
{
    size_t length = strlen(name), line = strcspn(*text, "\n");
    const char *start = *text;

    if (strncmp(start, name, length) != 0)
        return "";
    *text += line + 1;
    return mem_string(arena, start + length, line - length);
}

static golden read_golden(mem_arena *arena, const char *path)
{
    FILE *file = fopen(path, "r");
    mem_text text = {arena};
    char block[4096];

    ERROR_ASSERT(file);
    for (size_t length = sizeof block; length == sizeof block;) {
        length = fread(block, 1, sizeof block, file);
        mem_text_add(&text, block, length);
    }
    fclose(file);

    golden t = {arena, path, text.data};
    const char *at = strstr(t.text, "--- passes:");
    ERROR_ASSERT(at);
    t.passes = heading(arena, &at, "--- passes:");
    t.options = heading(arena, &at, "--- options:");
    t.inputs = heading(arena, &at, "--- inputs:");
    t.verdict = strstr(at, "\n--- ");
    t.verdict = t.verdict ? t.verdict + 1 : at + strlen(at);
    t.graph = mem_string(arena, at, (size_t)(t.verdict - at));
    return t;
}

/* NULL at the end of the list. */
static const char *next_word(mem_arena *arena, const char **list, const char *separators)
{
    *list += strspn(*list, separators);

    size_t length = strcspn(*list, separators);
    *list += length;
    return length ? mem_string(arena, *list - length, length) : NULL;
}

static const ir_tensor *listed_inputs(const golden *t, bool has_specials)
{
    VEC(ir_tensor) inputs = {0};
    const char *list = t->inputs, *type;

    while ((type = next_word(t->arena, &list, " "))) {
        bool is_given = strchr(type, '(');
        const char *node = is_given ? mem_format(t->arena, "const {value=%s}", type)
                                    : mem_format(t->arena, "input : %s", type);
        ir_graph *g =
            graphs_parse(t->arena, mem_format(t->arena, "graph {\n%%x = %s\nreturn\n}", node));

        VEC_PUSH(t->arena, &inputs,
                 is_given ? *g->nodes.at[0]->attrs->tensor
                          : *graphs_inputs(t->arena, g, NULL, false));
        if (has_specials && !is_given)
            graphs_sprinkle(&inputs.at[inputs.count - 1]);
    }
    return inputs.at;
}

static const ir_graph *run_passes(const golden *t, const char *list, const ir_tensor *inputs)
{
    static const kernel_target target = {"test", .registers = 16, .lanes = 8, .l1_bytes = 32 << 10,
                                         .l2_bytes = 1 << 20};
    pass_options options = {3, .fast_math = strstr(t->options, "fast_math"), .target = &target};
    const ir_graph *g = graphs_parse(t->arena, t->graph);
    ir_context *variant = ir_context_new(t->arena, t->arena);

    variant->inputs = inputs;
    for (int i = PASS_FUSE_KINDS; pass_optional_name(i); i++)
        options.skipped |= (uint64_t)!strstr(list, pass_optional_name(i)) << i;
    ir_verify(g, NULL, NULL);
    for (const char *name; (name = next_word(t->arena, &list, ", "));) {
        const char *before = graphs_text(t->arena, g);

        g = pass_run_named(g->has_shapes ? g->context : variant, name, g, &options);
        ir_verify(g, NULL, NULL);
        for (int i = PASS_FUSE_KINDS; pass_optional_name(i); i++)
            if (!strcmp(pass_optional_name(i), name) &&
                strcmp(before, graphs_text(t->arena, g)) != 0)
                changers |= UINT64_C(1) << i;
    }
    return g;
}

static void run_listed_passes(void *context)
{
    golden *t = context;

    t->result = run_passes(t, t->passes, listed_inputs(t, false));
}

static const ir_graph *parse_text(ir_context *context, void *text)
{
    return ir_parse(context, text, ops_find);
}

/* The interpreter has no loops, so this takes a session in which no optional pass runs. */
static graphs_run run_in_session(mem_arena *arena, const ir_graph *g, const ir_tensor *inputs)
{
    graphs_run r = {.outputs = MEM_NEW(arena, ir_tensor, g->outputs.count)};
    runtime_options options;
    int64_t id;

    runtime_options_init(&options);
    options.level = 0;

    runtime_session *session = runtime_session_new(&options, &r.error);
    ERROR_ASSERT(session && runtime_add(session, "golden", parse_text,
                                        (void *)graphs_text(arena, g), &id, &r.error));
    if (runtime_run(session, id, g->inputs.count, inputs, NULL, g->outputs.count, r.outputs,
                    &r.error))
        for (int i = 0; i < g->outputs.count; i++)
            mem_on_free(arena, runtime_release, r.outputs[i].data);
    else
        r.outputs = NULL;
    runtime_session_free(session);
    return r;
}

static void check_flow(const golden *t, const ir_graph *before, double tolerance)
{
    int ran = 0;

    for (int trial = 0; trial < TRIALS; trial++) {
        const ir_tensor *inputs = listed_inputs(t, trial > 0);
        graphs_run a = run_in_session(t->arena, before, inputs);
        graphs_run b = run_in_session(t->arena, t->result, inputs);

        CHECK(!a.outputs == !b.outputs && (a.outputs || !strcmp(a.error.message, b.error.message)),
              "%s: \"%s\" became \"%s\"", t->path, a.error.message, b.error.message);
        for (int i = 0; a.outputs && b.outputs && i < before->outputs.count; i++)
            CHECK(graphs_same_tensor(&a.outputs[i], &b.outputs[i], tolerance),
                  "%s: output %d differs in trial %d", t->path, i, trial);
        ran += a.outputs != NULL;
    }
    CHECK(ran > 0, "%s never runs to its end", t->path);
}

/* Even --bless cannot accept a graph that computes something else. */
static void check_values(const golden *t)
{
    const ir_graph *before = graphs_parse(t->arena, t->graph), *after = t->result;
    double tolerance = t->options[0] ? 1e-5 : 0;
    int agreed = 0;

    if (pass_has_flow(before)) {
        check_flow(t, before, tolerance);
        return;
    }
    if (!before->has_shapes) {
        const ir_tensor *hints = listed_inputs(t, false);

        before = run_passes(t, "infer", hints);
        if (!after->has_shapes)
            after = run_passes(t, mem_format(t->arena, "%s, infer", t->passes), hints);
        for (int trial = 0; trial < TRIALS; trial++)
            CHECK(graphs_compare(t->arena, before, after, trial ? listed_inputs(t, true) : hints,
                                 tolerance) == GRAPHS_AGREE,
                  "%s: the values differ in trial %d", t->path, trial);
        return;
    }

    const sym_table *sizes = before->context->sizes;
    int64_t *symbols = MEM_NEW(t->arena, int64_t, sizes->symbols.count);
    for (int trial = 0; trial < TRIALS; trial++) {
        static const int64_t values[] = {0, 1, 2, 13};

        for (int i = 0; i < sizes->symbols.count; i++)
            symbols[i] = trial < 2 ? sizes->symbols.at[i].symbol->hint : values[trial / 2];

        ir_tensor *inputs = graphs_inputs(t->arena, before, symbols, trial % 2 && !tolerance);
        for (int i = 0; trial % 2 && i < before->inputs.count; i++)
            graphs_sprinkle(&inputs[i]);

        graphs_verdict verdict = graphs_compare(t->arena, before, after, inputs, tolerance);
        CHECK(verdict != GRAPHS_DIFFER, "%s: the values differ in trial %d", t->path, trial);
        agreed += verdict == GRAPHS_AGREE;
    }
    CHECK(agreed > 0, "%s: its guards refuse every input", t->path);
}

static void check_file(mem_arena *arena, const char *path)
{
    golden t = read_golden(arena, path);
    const char *verdict;
    sw_error error;

    if (error_catch(run_listed_passes, &t, &error)) {
        const char *text = graphs_text(arena, t.result);
        const ir_graph *again = graphs_parse(arena, text);

        ir_verify(again, NULL, NULL);
        CHECK(strcmp(graphs_text(arena, again), text) == 0,
              "%s: it prints otherwise once parsed:\n%s", path, graphs_text(arena, again));
        check_values(&t);
        verdict = mem_format(arena, "--- expect\n%s", text);
    } else {
        verdict = mem_format(arena, "--- error\n%s\n", error.message);
    }
    if (strcmp(verdict, t.verdict) == 0)
        return;

    FILE *file = bless ? fopen(path, "w") : NULL;
    CHECK(file, "%s gives:\n%s", path, verdict);
    if (file) {
        fprintf(file, "%.*s%s", (int)(t.verdict - t.text), t.text, verdict);
        fclose(file);
    }
}

static glob_t files;

static void test_files(mem_arena *arena)
{
    for (size_t i = 0; i < files.gl_pathc; i++)
        check_file(arena, files.gl_pathv[i]);
}

static bool fires(const ir_graph *g, const pass_identity *rule)
{
    mem_arena *arena = g->context->scratch;
    const pass_identity *alone = (pass_identity[]){*rule, {0}};
    const char *unchanged = graphs_text(arena, pass_rewrite(g, NULL, NULL));

    return strcmp(graphs_text(arena, pass_apply_rules(g, 1, &alone, true)), unchanged) != 0;
}

/* test_rules.c makes its own samples for the rules that are only terms. */
static void test_each_built_rule_has_a_sample(mem_arena *arena)
{
    const pass_identity *tables[] = {pass_cse_rules, pass_fold_rules, pass_algebra_rules,
                                     pass_pattern_rules};
    VEC(const ir_graph *) samples = {0};

    for (size_t i = 0; i < files.gl_pathc; i++) {
        golden t = read_golden(arena, files.gl_pathv[i]);

        if (!t.inputs[0] && strncmp(t.verdict, "--- expect", strlen("--- expect")) == 0)
            VEC_PUSH(arena, &samples, graphs_parse(arena, t.graph));
    }
    for (int t = 0; t < BASE_COUNT(tables); t++) {
        for (const pass_identity *rule = tables[t]; rule->name; rule++) {
            bool has_sample = !rule->build;

            for (int i = 0; i < samples.count && !has_sample; i++)
                has_sample = samples.at[i]->has_shapes && fires(samples.at[i], rule);
            CHECK(has_sample, "no golden file has a case of the rule %s", rule->name);
        }
    }
}

static void test_each_pass_has_a_sample(mem_arena *arena)
{
    for (int i = PASS_FUSE_KINDS; pass_optional_name(i); i++) {
        /* `narrow` changes values on purpose, and `chain` only marks what a binding may do. */
        bool is_exempt = strstr("narrow chain", pass_optional_name(i));

        CHECK(is_exempt || changers >> i & 1, "%s changes no golden file", pass_optional_name(i));
    }
}

int main(int argc, char **argv)
{
    bless = argc > 1 && strcmp(argv[1], "--bless") == 0;
    CHECK(glob("golden/*/*.ir", 0, NULL, &files) == 0, "run this in the folder tests");
    RUN(test_files);
    RUN(test_each_built_rule_has_a_sample);
    RUN(test_each_pass_has_a_sample);
    globfree(&files);
    return DONE;
}
