/* Checks the memory plan of a real binding, by lifetimes that it works out anew from the steps. */
#ifndef TESTS_LIFETIMES_H
#define TESTS_LIFETIMES_H

#include "check.h"
#include "runtime/chains/chains.h"
#include "runtime/plan.h"

static int
    lifetimes_shared; /* Pairs of temporaries that had the same bytes, one after the other. */

static inline void lifetimes_use(runtime_temporary *t, int64_t bytes, int64_t offset, int time)
{
    *t = (runtime_temporary){bytes, t->bytes ? t->first : time, time, offset};
}

static inline void lifetimes_compare(const runtime_temporary *all, int count, int64_t room)
{
    for (const runtime_temporary *a = all; a < all + count; a++) {
        CHECK(a->offset >= 0 && a->offset % 64 == 0 && a->offset + a->bytes <= room, "place %d",
              (int)(a - all));
        for (const runtime_temporary *b = all; a->bytes && b < a; b++) {
            bool shares =
                b->bytes && a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;

            CHECK(!shares || a->last < b->first || b->last < a->first, "places %d and %d",
                  (int)(a - all), (int)(b - all));
            lifetimes_shared += shares;
        }
    }
}

static inline int lifetimes_local(const runtime_step *step, int buffer)
{
    for (int i = 0; step->member && i < step->member->chain->locals.count; i++)
        if (step->member->chain->locals.at[i].buffer == buffer)
            return i;
    return -1;
}

/* Each tile goes through the members in turn. */
static inline void lifetimes_check_chain(mem_arena *arena, const runtime_chain *chain)
{
    runtime_temporary *locals = MEM_NEW(arena, runtime_temporary, chain->locals.count);

    for (int time = 0; time < chain->count; time++) {
        const kernel_nest *nest = chain->steps[time].nest;

        for (int i = 0; i < nest->buffer_count; i++) {
            int number = lifetimes_local(&chain->steps[time], nest->buffers[i]);
            if (number >= 0)
                lifetimes_use(&locals[number],
                              chain->locals.at[number].row_bytes * runtime_tile_rows(&chain->cut),
                              chain->locals.at[number].offset, time);
        }
    }
    lifetimes_compare(locals, chain->locals.count, chain->args_offset);
}

typedef struct {
    const kernel_program *program;
    const runtime_binding *binding;
    runtime_temporary *places;
} lifetimes;

/* With 0 bytes, it is a buffer of the program. */
static inline void lifetimes_touch(const lifetimes *l, int place, int64_t bytes, int time)
{
    if (l->binding->places[place].space != RUNTIME_WORKSPACE)
        return;
    if (!bytes)
        bytes = sym_eval(l->program->buffers[place].count, l->binding->key) *
                ir_dtype_size(l->program->buffers[place].dtype);
    lifetimes_use(&l->places[place], bytes, l->binding->places[place].at, time);
}

static inline void check_lifetimes(const kernel_program *program, const runtime_binding *binding)
{
    mem_arena arena = {0};
    lifetimes l = {program, binding, MEM_NEW(&arena, runtime_temporary, binding->place_count)};

    for (const runtime_step *s = binding->steps; s < binding->steps + binding->step_count; s++) {
        /* The members of a chain run at one time. */
        int time = (int)((s->member ? s->member->chain->steps : s) - binding->steps);

        for (int i = 0; i < s->nest->buffer_count; i++)
            if (lifetimes_local(s, s->nest->buffers[i]) < 0)
                lifetimes_touch(&l, s->nest->buffers[i], 0, time);
        if (s->pack_tasks)
            lifetimes_touch(&l, s->gemm->packed, s->gemm->plan.packed_bytes, time);
        if (s->member && s->member->sums) {
            const kernel_gemm *sum = &s->gemm->plan.gemm;
            int64_t bytes = sum->m * sum->n * ir_dtype_size(ir_accumulator(sum->dtype));
            lifetimes_touch(&l, s->member->partials, s->member->chain->tasks * bytes, time);
        }
        if (s->member && s == s->member->chain->steps)
            lifetimes_check_chain(&arena, s->member->chain);
    }
    for (const kernel_check *c = program->checks; c < program->checks + program->check_count; c++)
        for (int i = 0; i < c->value_count; i++)
            lifetimes_touch(&l, c->values[i].buffer, 0, binding->step_count);
    lifetimes_compare(l.places, binding->place_count, binding->temporary_bytes);
    mem_arena_free(&arena);
}

#endif
