/* Copies what runs into a report. */
#include "base/utf8.h"
#include "report/guards.h"
#include "runtime/chains/chains.h"
#include "runtime/observer.h"

#include <inttypes.h>
#include <string.h>

/* The first try compiles, packs weights and touches new pages, so there are always two. */
enum { FEWEST_TRIES = 2, MOST_TRIES = 6, ENOUGH_NANOSECONDS = 500000000 };

typedef struct {
    report_part part;
    int64_t *now, *least; /* By nest: nanoseconds in this try, and in the best of those before. */
    bool is_listed;
} record;

typedef struct {
    report *r;
    void (*run)(void *state);
    void *state;
    int tries;
    VEC(record *) seen;

    const runtime_sighting *sighting;
    record *found;
    sw_error failure;
} measurement;

static int64_t bytes_in(const runtime_sighting *s, int buffer)
{
    const kernel_buffer *b = &s->variant->program->buffers[buffer];

    return sym_eval(b->count, s->binding->key) * ir_dtype_size(b->dtype);
}

static bool is_written(const kernel_nest *nest, int i)
{
    return i >= nest->buffer_count - nest->written_count;
}

static const char *why_apart(const kernel_nest *nest)
{
    if (nest->apart)
        return nest->apart;
    if (nest->kind == KERNEL_GEMM)
        return "a product reads each element of its operands many times";
    if (nest->kind == KERNEL_ROUTINE)
        return "a routine takes its operands from memory";
    return "it reads their elements in another order, or through a concat";
}

static void name_kernel(report *r, report_kernel *kernel, const kernel_nest *nest)
{
    kernel->name = utf8_escape(r->arena, nest->name);
    kernel->kind = mem_string(r->arena, nest->name, strcspn(nest->name, " "));
    kernel->shape = "empty";
    kernel->why = kernel->sources.count ? utf8_escape(r->arena, why_apart(nest)) : "";
    for (int i = 0; i < nest->origin_count; i++) {
        report_node *node = report_node_named(r, nest->origins[i].name, nest->origins[i].op);
        VEC_PUSH(r->arena, &kernel->nodes, node);
    }
}

static void add_kernels(report *r, report_part *part, const kernel_program *program)
{
    VEC(int) *writers = mem_alloc(r->arena, (size_t)program->buffer_count, sizeof *writers);
    int *read_by = MEM_NEW(r->arena, int, program->nest_count); /* The last reader, from 1. */

    part->kernels = MEM_NEW(r->arena, report_kernel, program->nest_count);
    part->kernel_count = program->nest_count;
    for (int k = 0; k < program->nest_count; k++) {
        const kernel_nest *nest = &program->nests[k];
        report_kernel *kernel = &part->kernels[k];
        for (int i = 0; i < nest->buffer_count; i++) {
            int buffer = nest->buffers[i];
            if (is_written(nest, i))
                VEC_PUSH(r->arena, &writers[buffer], k);
            for (int w = 0; !is_written(nest, i) && w < writers[buffer].count; w++) {
                int source = writers[buffer].at[w];
                if (read_by[source] != k + 1)
                    VEC_PUSH(r->arena, &kernel->sources, &part->kernels[source]);
                read_by[source] = k + 1;
            }
        }
        name_kernel(r, kernel, nest);
        kernel->number = r->kernels.count;
        VEC_PUSH(r->arena, &r->kernels, kernel);
    }
}

static record *new_record(report *r, const runtime_sighting *s)
{
    const kernel_program *program = s->variant->program;
    report_cluster *cluster = report_cluster_named(r, s->graph->name);
    record *made = MEM_NEW(r->arena, record, 1);

    made->now = MEM_NEW(r->arena, int64_t, program->nest_count);
    made->least = MEM_NEW(r->arena, int64_t, program->nest_count);
    made->part.cut = utf8_escape(r->arena, s->cut ? s->cut : "");
    made->part.target = s->graph->passes.target->name;
    made->part.guards =
        report_list_guards(r->arena, s->prepared, s->variant->sizes, s->binding->key);
    add_kernels(r, &made->part, program);
    VEC_PUSH(r->arena, &cluster->parts, &made->part);
    return made;
}

static report_kernel *kernel_of(report_part *part, const runtime_sighting *s,
                                const runtime_step *step)
{
    return &part->kernels[step->nest - s->variant->program->nests];
}

static const char *shape_of(mem_arena *arena, const runtime_step *step)
{
    mem_text text = {.arena = arena};

    for (int d = 0; d < step->nest->rank; d++)
        mem_text_format(&text, "%s%" PRId64, d ? "x" : "", step->axes[d].extent);
    if (step->nest->kind == KERNEL_GEMM)
        mem_text_format(&text, ", k=%" PRId64, step->gemm->plan.gemm.k);
    return text.length ? text.data : "1";
}

static bool takes_memory(const runtime_sighting *s, const runtime_step *step, int buffer)
{
    runtime_space space = s->binding->places[buffer].space;

    for (int i = 0; step->member && i < step->member->chain->locals.count; i++)
        if (step->member->chain->locals.at[i].buffer == buffer)
            return false;
    return space == RUNTIME_WORKSPACE || space == RUNTIME_OUTPUT;
}

/* A temporary is live from the first bundle that names it to the last, and a result to the end. */
static void note_sizes(mem_arena *arena, report_part *part, const runtime_sighting *s)
{
    const kernel_program *program = s->variant->program;
    const runtime_binding *binding = s->binding;
    int *last = MEM_NEW(arena, int, program->buffer_count); /* The bundle after its last so far. */
    int64_t *change = MEM_NEW(arena, int64_t, binding->bundle_count + 1), live = 0;

    for (int time = 0; time < binding->bundle_count; time++) {
        const runtime_bundle *bundle = &binding->bundles[time];
        for (const runtime_step *at = bundle->steps; at < bundle->steps + bundle->step_count; at++)
            for (int i = 0; i < at->nest->buffer_count; i++) {
                int buffer = at->nest->buffers[i];
                kernel_buffer_kind kind = program->buffers[buffer].kind;
                if (!takes_memory(s, at, buffer))
                    continue;
                change[last[buffer] ? last[buffer] : time] += bytes_in(s, buffer);
                last[buffer] = kind == KERNEL_OUTPUT ? binding->bundle_count : time + 1;
                change[last[buffer]] -= bytes_in(s, buffer);
            }
    }
    for (int time = 0; time < binding->bundle_count; time++) {
        const runtime_bundle *bundle = &binding->bundles[time];
        live += change[time];
        for (const runtime_step *at = bundle->steps; at < bundle->steps + bundle->step_count;
             at++) {
            report_kernel *kernel = kernel_of(part, s, at);
            kernel->live_bytes = live + (at->pack_tasks ? at->gemm->plan.packed_bytes : 0);
            kernel->shape = shape_of(arena, at);
            kernel->chain = at->member ? kernel_of(part, s, at->member->chain->steps) : NULL;
        }
    }
    part->threads = binding->threads;
    part->workspace_bytes = binding->temporary_bytes;
    part->output_bytes = 0;
    for (int i = 0; i < program->output_count; i++)
        part->output_bytes += binding->output_bytes[i];
}

static void count_work(report_kernel *kernel, const runtime_sighting *s, const runtime_step *step)
{
    const kernel_nest *nest = step->nest;
    int64_t flops = nest->kind == KERNEL_GEMM ? 2 * step->gemm->plan.gemm.k : 0;

    for (int d = 0; d < nest->rank; d++)
        flops *= step->axes[d].extent;
    for (int i = 0; i < nest->buffer_count; i++)
        *(is_written(nest, i) ? &kernel->bytes_written : &kernel->bytes_read) +=
            bytes_in(s, nest->buffers[i]);
    kernel->flops += flops;
    kernel->runs++;
}

static void note_sighting(void *state)
{
    measurement *m = state;
    const runtime_sighting *s = m->sighting;
    report *r = m->r;
    record *found = map_get(&r->record_of, &s->variant->serial, sizeof s->variant->serial);

    if (!found) {
        found = new_record(r, s);
        *map_slot(&r->record_of, &s->variant->serial, sizeof s->variant->serial) = found;
    }
    if (!found->is_listed)
        VEC_PUSH(r->arena, &m->seen, found);
    found->is_listed = true;
    m->found = found;
    if (m->tries != FEWEST_TRIES - 1)
        return;

    report_part *part = &found->part;
    if (!part->runs++ || s->binding->temporary_bytes > part->workspace_bytes)
        note_sizes(r->arena, part, s);
    for (int i = 0; i < s->binding->step_count; i++)
        count_work(kernel_of(part, s, &s->binding->steps[i]), s, &s->binding->steps[i]);
}

static int64_t *see(void *state, const runtime_sighting *sighting)
{
    measurement *m = state;

    m->sighting = sighting;
    if (m->failure.status != SW_OK || !error_catch(note_sighting, m, &m->failure))
        return NULL;
    return m->found->now;
}

static void keep_least(const measurement *m)
{
    for (int i = 0; i < m->seen.count; i++) {
        const record *seen = m->seen.at[i];
        for (int k = 0; k < seen->part.kernel_count; k++) {
            if (seen->now[k] && (!seen->least[k] || seen->now[k] < seen->least[k]))
                seen->least[k] = seen->now[k];
            seen->now[k] = 0;
        }
    }
}

static void try_repeatedly(void *state)
{
    measurement *m = state;

    for (int64_t start = 0; m->tries < MOST_TRIES; m->tries++) {
        if (m->tries >= FEWEST_TRIES && trace_now() - start > ENOUGH_NANOSECONDS)
            return;
        m->run(m->state);
        keep_least(m);
        start = m->tries ? start : trace_now();
    }
}

void report_measure(report *r, void (*run)(void *state), void *state)
{
    measurement m = {r, run, state};
    runtime_observer observer = {see, &m};
    const runtime_observer *outer = runtime_set_observer(&observer);
    sw_error error;
    bool ok = error_catch(try_repeatedly, &m, &error);

    runtime_set_observer(outer);
    for (int i = 0; i < m.seen.count; i++) {
        record *seen = m.seen.at[i];
        for (int k = 0; k < seen->part.kernel_count; k++) {
            seen->part.kernels[k].nanoseconds += seen->least[k];
            seen->least[k] = seen->now[k] = 0;
        }
        seen->is_listed = false;
    }
    if (!ok)
        error_raise(error.status, "%s", error.message);
    if (m.failure.status != SW_OK)
        error_raise(m.failure.status, "%s", m.failure.message);
}
