/* The pass table. */
#include "ir/verify.h"
#include "passes/dump.h"
#include "passes/fuse.h"
#include "passes/precision/precision.h"
#include "passes/steps.h"

#include <string.h>

#ifdef SPOTWELD_CHECKED
enum { VERIFY_EACH_PASS = 1 };
#else
enum { VERIFY_EACH_PASS = 0 };
#endif
enum { FUSION_LEVEL = 3 };

typedef enum { PASS_PREPARE, PASS_SPECIALIZE, PASS_GENERATE } pass_phase;

/* What a graph may hold. */
typedef enum { PASS_IMPORTED, PASS_SHAPED, PASS_PRIMITIVES, PASS_GROUPS } pass_stage;

typedef struct {
    ir_context *context;
    const pass_options *options;
    const ir_graph *g;
    kernel_program *program;
    vir_program *bodies;
} pass_state;

typedef struct {
    const char *name;
    int level; /* From which it runs; at 0 it is required. */
    pass_phase phase;
    pass_stage leaves;
    const ir_graph *(*transform)(const ir_graph *g, const pass_options *options);
    void (*step)(pass_state *state); /* In its place, for a pass that needs or makes more. */
} pass_row;

static void infer(pass_state *s)
{
    s->g = pass_infer(s->context, s->g, s->options);
}

static void schedule(pass_state *s)
{
    s->program = pass_schedule(s->g, s->options, &s->bodies);
}

static void emit(pass_state *s)
{
    pass_emit(s->context, s->program, s->bodies, s->options);
}

/* clang-format off */
static const pass_row pipeline[] = {
    /* name   level  phase            leaves */
    {"prune",    1, PASS_PREPARE,    PASS_IMPORTED,   pass_prune},
    {"cse",      1, PASS_PREPARE,    PASS_IMPORTED,   pass_cse},
    {"flow",     1, PASS_PREPARE,    PASS_IMPORTED,   pass_flow},
    {"unstack",  2, PASS_PREPARE,    PASS_IMPORTED,   pass_unstack},
    {"sink",     2, PASS_PREPARE,    PASS_IMPORTED,   pass_sink},
    {"batch",    2, PASS_PREPARE,    PASS_IMPORTED,   pass_batch},
    {"flow",     1, PASS_PREPARE,    PASS_IMPORTED,   pass_flow},
    {"narrow",   3, PASS_PREPARE,    PASS_IMPORTED,   pass_narrow_stacks},
    {"infer",    0, PASS_SPECIALIZE, PASS_SHAPED,     .step = infer},
    {"lower",    0, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_lower},
    {"formats",  2, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_formats},
    {"casts",    1, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_casts},
    {"cse",      1, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_cse},
    {"fold",     1, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_fold},
    {"algebra",  2, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_algebra},
    {"patterns", 2, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_patterns},
    {"narrow",   3, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_narrow_activations},
    {"prune",    1, PASS_SPECIALIZE, PASS_PRIMITIVES, pass_prune},
    {"legalize", 0, PASS_GENERATE,   PASS_PRIMITIVES, pass_legalize},
    {"recompute", 0, PASS_GENERATE,  PASS_PRIMITIVES, pass_recompute},
    {"fuse",     0, PASS_GENERATE,   PASS_GROUPS,     pass_fuse},
    {"narrow",   3, PASS_GENERATE,   PASS_GROUPS,     pass_narrow_stores},
    {"chain",    3, PASS_GENERATE,   PASS_GROUPS,     pass_chain},
    {"schedule", 0, PASS_GENERATE,   PASS_GROUPS,     .step = schedule},
    {"emit",     0, PASS_GENERATE,   PASS_GROUPS,     .step = emit},
};
/* clang-format on */

static const char *const fusion_kinds[PASS_FUSE_KINDS] = {
    [PASS_FUSE_MAP] = "map",       [PASS_FUSE_ROW] = "row",
    [PASS_FUSE_COLUMN] = "column", [PASS_FUSE_CONTRACTION] = "contraction",
    [PASS_FUSE_BUNDLE] = "bundle",
};

/* The first row of that name. */
static const pass_row *find_row(const char *name)
{
    for (int i = 0; i < BASE_COUNT(pipeline); i++)
        if (strcmp(pipeline[i].name, name) == 0)
            return &pipeline[i];
    return NULL;
}

const char *pass_optional_name(int i)
{
    if (i < PASS_FUSE_KINDS)
        return fusion_kinds[i];
    i -= PASS_FUSE_KINDS;
    for (const pass_row *row = pipeline; row < pipeline + BASE_COUNT(pipeline); row++)
        if (row->level > 0 && find_row(row->name) == row && i-- == 0)
            return row->name;
    return NULL;
}

bool pass_fuses(const pass_options *options, pass_fusion_kind kind)
{
    return options->level >= FUSION_LEVEL && !(options->skipped >> kind & 1);
}

bool pass_runs(const pass_options *options, const char *name)
{
    const pass_row *row = find_row(name);

    ERROR_ASSERT(row);
    for (int i = 0; options->skipped && pass_optional_name(i); i++)
        if ((options->skipped >> i & 1) && strcmp(pass_optional_name(i), name) == 0)
            return false;
    return options->level >= row->level;
}

static bool is_primitive(const ir_node *n)
{
    return !n->op->lower && !n->control_count && !ops_is(n, OP_FUSED) && !ops_is(n, OP_RESULT);
}

static bool stands_between_groups(const ir_node *n)
{
    return ops_has(n, OP_GIVEN) || ops_is(n, OP_FUSED) || ops_is(n, OP_RESULT) ||
           ops_is(n, OP_RESHAPE) || ops_is(n, OP_CONCAT) || ops_is(n, OP_CHECK);
}

static void verify(const ir_graph *g, pass_stage stage)
{
    ERROR_ASSERT(g->has_shapes == (stage != PASS_IMPORTED));
    if (stage == PASS_GROUPS)
        ir_verify(g, stands_between_groups, is_primitive);
    else
        ir_verify(g, stage == PASS_PRIMITIVES ? is_primitive : NULL, NULL);
    for (int i = 0; stage >= PASS_PRIMITIVES && i < g->effects.count; i++)
        ERROR_ASSERT(ops_is(g->effects.at[i], OP_CHECK));
}

typedef struct {
    pass_state *state;
    const pass_row *row;
} row_run;

static void run_body(void *context)
{
    const row_run *run = context;
    const pass_row *row = run->row;
    pass_state *s = run->state;
    const char *prefix = s->options->dump_prefix;
    int number = (int)(row - pipeline) + 1;
    bool had_program = s->program;
    int64_t start = trace_now();

    if (row->transform)
        s->g = row->transform(s->g, s->options);
    else
        row->step(s);
    trace_span(s->options->trace, "pass", row->name, start, trace_now());

    /* The dump comes first: a broken graph is worth seeing. */
    if (prefix && !s->program)
        pass_dump_graph(prefix, number, row->name, s->g);
    if (prefix && s->program && !had_program)
        pass_dump_bodies(prefix, number, row->name, s->program, s->bodies);
    if (VERIFY_EACH_PASS && !s->program)
        verify(s->g, row->leaves);
}

/* Also times, dumps and verifies. */
static void run_row(pass_state *state, const pass_row *row)
{
    sw_error error;

    if (error_catch(run_body, &(row_run){state, row}, &error))
        return;
    if (error.status == SW_INTERNAL)
        error_append(&error, " (in the pass '%s')", row->name);
    error_raise(error.status, "%s", error.message);
}

static pass_state run_phase(pass_phase phase, ir_context *context, const ir_graph *g,
                            const pass_options *options)
{
    pass_state state = {context, options, g};

    for (int i = 0; i < BASE_COUNT(pipeline); i++)
        if (pipeline[i].phase == phase && pass_runs(options, pipeline[i].name))
            run_row(&state, &pipeline[i]);
    return state;
}

const ir_graph *pass_prepare(const ir_graph *imported, const pass_options *options)
{
    if (options->dump_prefix)
        pass_dump_graph(options->dump_prefix, 0, "imported", imported);
    if (VERIFY_EACH_PASS)
        verify(imported, PASS_IMPORTED);
    return run_phase(PASS_PREPARE, imported->context, imported, options).g;
}

const ir_graph *pass_specialize(ir_context *context, const ir_graph *prepared,
                                const pass_options *options)
{
    /* A segment is only a part of what pass_prepare left. */
    if (options->dump_prefix)
        pass_dump_graph(options->dump_prefix, 0, "prepared", prepared);
    return run_phase(PASS_SPECIALIZE, context, prepared, options).g;
}

const kernel_program *pass_generate(const ir_graph *primitives, const pass_options *options)
{
    return run_phase(PASS_GENERATE, primitives->context, primitives, options).program;
}

const ir_graph *pass_run_named(ir_context *context, const char *name, const ir_graph *g,
                               const pass_options *options)
{
    pass_state state = {context, options, g};

    for (int i = 0; i < BASE_COUNT(pipeline); i++) {
        const pass_row *row = &pipeline[i];
        bool takes_shapes = row->phase != PASS_PREPARE && row->step != infer;

        if (strcmp(row->name, name) == 0 && takes_shapes == g->has_shapes) {
            run_row(&state, row);
            return state.g;
        }
    }
    error_raise(SW_INVALID_ARGUMENT, "no pass '%s' takes a graph %s shapes", name,
                g->has_shapes ? "with" : "without");
}
