/* Lays out a chain that a binding has chosen: its locals, and what each member does for a row. */
#include "base/numbers.h"
#include "runtime/chains/chains.h"
#include "runtime/plan.h"

#include <inttypes.h>
#include <string.h>

int64_t runtime_points(const runtime_step *step, int rank)
{
    int64_t points = 1;

    for (int d = 0; d < rank; d++)
        points *= step->axes[d].extent;
    return points;
}

int64_t runtime_rows_per_b(const runtime_chainer *c, const runtime_step *step)
{
    const kernel_nest *nest = step->nest;
    int64_t rows = step->axes[nest->rank - 2].extent;

    for (int d = nest->rank - 3; d >= 0; d--) {
        if (step->axes[d].extent > 1 && sym_eval(nest->gemm.b.batch[d], c->binding->key))
            break;
        rows *= step->axes[d].extent;
    }
    return rows;
}

void runtime_mark_usages(runtime_chainer *c, int first, int end)
{
    c->mark++;
    for (int i = first; i < end; i++) {
        const kernel_nest *nest = c->binding->steps[i].nest;
        for (int j = 0; j < nest->buffer_count; j++) {
            struct runtime_usage *usage = &c->usages[nest->buffers[j]];
            *(j < nest->buffer_count - nest->written_count ? &usage->read : &usage->written) =
                c->mark;
        }
    }
}

static int local_number(const runtime_chain *chain, int buffer)
{
    for (int i = 0; i < chain->locals.count; i++)
        if (chain->locals.at[i].buffer == buffer)
            return i;
    return -1;
}

/* Locals share the scratch by their lifetimes, as temporaries share the workspace. */
static void place_locals(const runtime_chainer *c, runtime_chain *chain, int first)
{
    VEC(runtime_temporary) lives = {0};

    for (int i = 0; i < chain->count; i++) {
        const kernel_nest *nest = chain->steps[i].nest;
        for (int j = nest->buffer_count - nest->written_count; j < nest->buffer_count; j++) {
            int buffer = nest->buffers[j];
            if (!runtime_is_local(c, buffer, first, first + chain->count) ||
                local_number(chain, buffer) >= 0)
                continue;

            const struct runtime_usage *usage = &c->usages[buffer];
            int64_t row_bytes = usage->bytes / chain->cut.rows;
            VEC_PUSH(c->arena, &chain->locals, (runtime_local){buffer, row_bytes});
            VEC_PUSH(c->scratch, &lives,
                     (runtime_temporary){row_bytes * runtime_tile_rows(&chain->cut), usage->first,
                                         usage->last});
        }
    }
    chain->args_offset = runtime_plan(c->scratch, lives.count, lives.at);
    for (int i = 0; i < lives.count; i++)
        chain->locals.at[i].offset = lives.at[i].offset;
}

static void describe_product(const runtime_chainer *c, const runtime_step *step)
{
    const kernel_nest *nest = step->nest;
    runtime_member *m = step->member;
    const runtime_cutting *cut = &m->chain->cut;

    m->a = local_number(m->chain, nest->gemm.a.buffer);
    m->b = local_number(m->chain, nest->gemm.b.buffer);
    m->result = local_number(m->chain, nest->gemm.result);
    m->sums = cut->parts && nest->chain.sums;
    m->points = m->sums ? sym_eval(nest->gemm.k, c->binding->key) / cut->period
                        : runtime_points(step, nest->rank - 1) / cut->rows;
    m->packs_b = !m->sums && c->usages[nest->gemm.b.buffer].written != c->mark &&
                 runtime_rows_per_b(c, step) > 2 * m->points * runtime_tile_rows(cut);
}

static void add_member(const runtime_chainer *c, runtime_chain *chain, runtime_step *step)
{
    const kernel_nest *nest = step->nest;
    runtime_member *m = step->member = MEM_NEW(c->arena, runtime_member, 1);

    *m = (runtime_member){chain, runtime_points(step, nest->rank) / chain->cut.rows, .sequel = -1};
    for (int i = 0; i < nest->arg_count; i++) {
        int local = local_number(chain, nest->args[i].buffer);
        if (local >= 0)
            VEC_PUSH(c->arena, &m->patches, (runtime_patch){i, local});
    }
    if (nest->kind == KERNEL_GEMM)
        describe_product(c, step);
    if (nest->kind == KERNEL_ROUTINE)
        m->result = local_number(chain, nest->buffers[nest->buffer_count - 1]);
}

/* Each product prefetches the weights of the next, and the last those of the next tile's first. */
static void link_sequels(const runtime_chainer *c, const runtime_chain *chain)
{
    for (int turn = 2 * chain->count - 1, sequel = -1; turn >= 0; turn--) {
        const runtime_step *step = &chain->steps[turn % chain->count];
        if (step->nest->kind != KERNEL_GEMM || step->member->sums)
            continue;

        bool has_weights = c->usages[step->nest->gemm.b.buffer].written != c->mark &&
                           runtime_rows_per_b(c, step) == step->member->points * chain->cut.rows;
        step->member->sequel = sequel;
        sequel = has_weights ? turn % chain->count : -1;
    }
}

/* Such as "chain 7-9, 24 tiles: attention/scores", from names that end in "7: attention/scores". */
static const char *name_of(const runtime_chainer *c, const runtime_chain *chain)
{
    const kernel_nest *first = chain->steps[0].nest, *last = chain->steps[chain->count - 1].nest;

    return mem_format(c->arena, "chain %d-%d, %" PRId64 " tiles%s", first->id, last->id,
                      chain->cut.rows / chain->cut.period * chain->cut.pieces,
                      strchr(first->name, ':'));
}

void runtime_make_chain(runtime_chainer *c, int first, int end, runtime_cutting cut)
{
    runtime_chain *chain = MEM_NEW(c->arena, runtime_chain, 1);
    int64_t periods = cut.rows / cut.period, most_args = 0;

    *chain = (runtime_chain){NULL, &c->binding->steps[first], end - first, cut,
                             periods * (cut.parts ? cut.parts : cut.pieces)};
    chain->name = name_of(c, chain);
    runtime_mark_usages(c, first, end);
    place_locals(c, chain, first);
    for (int i = 0; i < chain->count; i++) {
        add_member(c, chain, &chain->steps[i]);
        most_args = base_max(most_args, chain->steps[i].nest->arg_count);
    }
    link_sequels(c, chain);
    chain->scratch_offset = runtime_round_up(
        chain->args_offset + most_args * (int64_t)sizeof(int64_t), RUNTIME_ALIGNMENT);

    /* Each run has its own copy of the arguments, so these start at 0. */
    chain->counters = c->binding->args.count;
    for (int64_t i = 0; cut.parts > 1 && i < periods; i++)
        VEC_PUSH(c->arena, &c->binding->args, 0);
}

int64_t runtime_plan_sums(const runtime_chainer *c, const runtime_step *step, int64_t *scratch)
{
    runtime_member *m = step->member;
    const runtime_cutting *cut = &m->chain->cut;
    kernel_gemm tile = step->gemm->plan.gemm;

    tile.batch_rank = 0;
    tile.has_epilogue = tile.in_parts = false;
    m->tile_sums = MEM_NEW(c->arena, kernel_gemm_plan, 2);
    *scratch = 0;
    for (int i = 0; i < 2; i++) {
        tile.k = m->points * (i ? cut->period - (cut->pieces - 1) * cut->unit : cut->unit);
        c->graph->passes.target->plan_gemm(&m->tile_sums[i], &tile, 1);
        *scratch = base_max(*scratch, m->tile_sums[i].scratch_bytes);
    }
    return m->chain->tasks * tile.m * tile.n * ir_dtype_size(ir_accumulator(tile.dtype));
}
