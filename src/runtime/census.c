#include "runtime/census.h"

#include "cpu/gemm.h"
#include "runtime/chains/chains.h"

#include <stdatomic.h>

/* clang-format off */
#define SCHEDULES(X) \
    X(MAP,            "map") \
    X(ROW,            "row") \
    X(COLUMN,         "column") \
    X(JAMMED,         "column of several windows at once") \
    X(TURNED,         "transposed tiles") \
    X(CUT_LOOPS,      "loops in several tasks") \
    X(SCAN,           "scan") \
    X(TOP_K,          "top-k") \
    X(SCATTER,        "scatter") \
    X(SCATTERED_ROWS, "scatter of gathered rows") \
    X(SCALED_SCATTER, "scatter, scaled") \
    X(CUT_ROUTINE,    "routine in several tasks") \
    X(EPILOGUE,       "product with an epilogue") \
    X(FINISH,         "product finished in registers") \
    X(UPDATE,         "product with an update as its epilogue") \
    X(SIBLINGS,       "products, siblings") \
    X(BATCHED,        "product, batched") \
    X(FOLDED,         "product whose batch joins its rows") \
    X(NARROW,         "product narrower than a vector") \
    X(SWAPPED,        "product with one column") \
    X(DOTS,           "product by dots") \
    X(SWEEP,          "product by a row sweep") \
    X(SKIM,           "product that skims packed weights") \
    X(SLICES,         "product in several slices") \
    X(ROW_BLOCKS,     "product in several row blocks") \
    X(COLUMN_BLOCKS,  "product in several column blocks") \
    X(WINDOWS,        "product of windows") \
    X(WINOGRAD,       "product by Winograd") \
    X(KEPT_WEIGHTS,   "product with packed weights") \
    X(PACKED_B,       "product that packs b") \
    X(PASSING,        "product that packs b in passing") \
    X(ROUNDED_B,      "product that rounds b") \
    X(PACKED_A,       "product that packs a") \
    X(WIDENED_A,      "product that widens a") \
    X(PANELS,         "product with a in panels") \
    X(CHAIN,          "chain") \
    X(LOCALS,         "chain with locals") \
    X(SUMS,           "chain with sums") \
    X(PARTS,          "chain with sums in parts") \
    X(DRAWS,          "chain with draws") \
    X(REPLAY,         "chain with a replay") \
    X(UNFORCED,       "unforced chain") \
    X(ATTENTION,      "attention in a chain") \
    X(BACKWARD,       "attention's gradient in a chain") \
    X(FEED_FORWARD,   "feed-forward in a chain") \
    X(SEPARABLE,      "depthwise and pointwise in a chain") \
    X(CHAIN_SIBLINGS, "siblings in a chain") \
    X(THREADS,        "task graph on several threads") \
    X(REHEARSAL,      "task graph in a rehearsal") \
    X(BANDS,          "task that waits for a band") \
    X(CENTERED,       "centered workspace") \
    X(IN_PLACE,       "variable in place") \
    X(BY_SCOPE,       "recomputation by scope") \
    X(BY_SEARCH,      "recomputation, automatic") \
    X(NARROW_BUFFER,  "narrow temporary in mixed precision") \
    X(LOOP_STEP,      "step of a loop")
/* clang-format on */

#define AS_ID(id, name) id,
#define AS_NAME(id, name) name,

enum { SCHEDULES(AS_ID) SCHEDULE_COUNT };

static _Atomic int64_t counts[SCHEDULE_COUNT];

static bool is_kind(const runtime_step *step, const char *kind)
{
    return !strncmp(step->nest->name, kind, strlen(kind));
}

static bool is_product(const runtime_step *step)
{
    return step->nest->kind == KERNEL_GEMM;
}

static void note_loops(bool *has, const runtime_step *step)
{
    has[MAP] |= is_kind(step, "map");
    has[ROW] |= is_kind(step, "row");
    has[COLUMN] |= is_kind(step, "column");
    has[JAMMED] |= step->nest->is_jammed;
    has[TURNED] |= step->nest->turned_count > 0;
    has[CUT_LOOPS] |= !step->member && step->tasks > 1;
}

static void note_routine(bool *has, const runtime_step *step)
{
    const kernel_routine *r = step->routine;

    has[SCAN] |= r->op == OP_SCAN;
    has[TOP_K] |= r->op == OP_TOP_K;
    has[SCATTER] |= r->op == OP_SCATTER;
    has[SCATTERED_ROWS] |= r->op == OP_SCATTER && r->has_sources;
    has[SCALED_SCATTER] |= r->parts > 0;
    has[CUT_ROUTINE] |= r->tasks > 1;
}

static void note_product(bool *has, const runtime_step *step)
{
    const kernel_gemm *g = &step->gemm->plan.gemm;
    cpu_gemm_layout l = cpu_layout_of(&step->gemm->plan);

    has[EPILOGUE] |= g->has_epilogue;
    has[UPDATE] |= step->overwrites && !step->member;
    has[WINOGRAD] |= l.winograd.patches > 0;
    if (l.winograd.patches)
        return;
    has[BATCHED] |= l.blocks > l.row_blocks * l.column_blocks;
    has[FOLDED] |= l.m > g->m;
    has[NARROW] |= l.m > 1 && l.n < l.kernels->lanes;
    has[SWAPPED] |= l.swapped;
    has[DOTS] |= l.b_access == CPU_DOTS;
    has[SWEEP] |= l.b_access == CPU_SWEPT;
    has[SKIM] |= l.skims;
    has[FINISH] |= step->nest->gemm.finish && cpu_can_finish(&l, g);
    has[SLICES] |= g->k > l.slice;
    has[ROW_BLOCKS] |= l.row_blocks > 1;
    has[COLUMN_BLOCKS] |= l.column_blocks > 1;
    has[WINDOWS] |= g->a.row_wraps.count || g->a.column_wraps.count;
    has[KEPT_WEIGHTS] |= step->gemm->slot != NULL;
    has[PACKED_B] |= l.b_access == CPU_PACKED;
    has[PASSING] |= l.packs_in_passing;
    has[ROUNDED_B] |= g->rounds_b;
    has[PACKED_A] |= l.a_access == CPU_PACKED;
    has[WIDENED_A] |= l.a_access == CPU_WIDENED;
    has[PANELS] |= l.a_access == CPU_PANELS;
}

static bool writes(const runtime_step *step, int buffer)
{
    const kernel_nest *nest = step->nest;

    for (int i = nest->buffer_count - nest->written_count; i < nest->buffer_count; i++)
        if (nest->buffers[i] == buffer)
            return true;
    return false;
}

/* The engine knows none of these patterns, so they are told by the kinds of the steps. */
static void note_chain(bool *has, const runtime_chain *chain)
{
    bool has_product = false, has_scores = false;

    has[CHAIN] = true;
    has[LOCALS] |= chain->locals.count > 0;
    has[SUMS] |= chain->cut.parts == 1;
    has[PARTS] |= chain->cut.parts > 1;
    for (const runtime_step *step = chain->steps; step < chain->steps + chain->count; step++) {
        has[DRAWS] |= step->nest->kind == KERNEL_ROUTINE;
        has[REPLAY] |= step->nest->chain.is_replay;
        has_scores |= has_product && is_kind(step, "row");
        has_product |= is_product(step);
        for (const runtime_step *early = chain->steps; is_product(step) && early < step; early++) {
            bool feeds = writes(early, step->nest->gemm.a.buffer);
            has[step->member->sums ? BACKWARD : ATTENTION] |=
                feeds && has_scores && is_kind(early, "row");
            has[FEED_FORWARD] |= feeds && is_product(early);
            has[SEPARABLE] |= feeds && is_kind(early, "column");
            has[CHAIN_SIBLINGS] |= runtime_are_siblings(early, step);
        }
    }
}

static void note_step(bool *has, const runtime_graph *graph, const runtime_step *step)
{
    switch (step->nest->kind) {
    case KERNEL_LOOPS: note_loops(has, step); break;
    case KERNEL_ROUTINE: note_routine(has, step); break;
    case KERNEL_GEMM: note_product(has, step); break;
    }
    if (step->member && step == step->member->chain->steps)
        note_chain(has, step->member->chain);
    has[graph->passes.recompute == PASS_RECOMPUTE_AUTO ? BY_SEARCH : BY_SCOPE] |=
        step->nest->follows_copies;
}

static void note_tasks(bool *has, const runtime_graph *graph, const pool_graph *tasks)
{
    has[graph->rehearses ? REHEARSAL : THREADS] = tasks->seats > 1;
    for (const pool_stage *s = tasks->stages; s && s < tasks->stages + tasks->stage_count; s++)
        for (int i = 0; i < s->need_count; i++)
            has[BANDS] |= !s->needs[i].is_whole;
}

void runtime_take_census(const runtime_graph *graph, const kernel_program *program,
                         const runtime_binding *binding, const runtime_call *call)
{
    bool has[SCHEDULE_COUNT] = {[IN_PLACE] = binding->overwrites, [LOOP_STEP] = call->repeats};

    for (int i = 0; i < binding->step_count; i++) {
        note_step(has, graph, &binding->steps[i]);
        has[SIBLINGS] |= i > 0 && runtime_are_siblings(&binding->steps[i - 1], &binding->steps[i]);
    }
    for (int i = 0; graph->passes.precision && i < program->buffer_count; i++)
        has[NARROW_BUFFER] |= program->buffers[i].kind == KERNEL_TEMPORARY &&
                              program->buffers[i].dtype == pass_narrow_type(&graph->passes);
    has[CENTERED] = binding->is_centered;
    has[UNFORCED] = has[CHAIN] && !graph->passes.forces_chains;
    note_tasks(has, graph, &binding->graph);
    for (int i = 0; i < SCHEDULE_COUNT; i++)
        if (has[i])
            atomic_fetch_add_explicit(&counts[i], 1, memory_order_relaxed);
}

const char *sw_internal_schedule_count(int i, int64_t *count)
{
    static const char *const names[] = {SCHEDULES(AS_NAME)};

    if (i < 0 || i >= SCHEDULE_COUNT)
        return NULL;
    *count = counts[i];
    return names[i];
}
