/* Takes programs through the stages, and lays out their code after one pool of constants. */
#include "cpu/compile.h"
#include "cpu/emit/mir.h"
#include "cpu/pages.h"

#include <string.h>

enum { LINE_BYTES = 64, LONGEST_STEP = 128 };

static size_t round_to_line(size_t bytes)
{
    return (bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
}

void mir_reserve(mir *m, size_t bytes)
{
    if (m->length + bytes <= m->capacity)
        return;
    if (m->length + bytes > INT32_MAX / 4)
        error_raise(SW_OUT_OF_MEMORY, "out of memory: too much machine code");
    m->capacity = 2 * m->capacity + bytes;

    uint8_t *larger = mem_alloc(m->arena, m->capacity, 1);
    m->code = m->length ? memcpy(larger, m->code, m->length) : larger;
}

/* Returns the number of the step after the end of the region that holds step `first`. */
static int assemble_region(mir *m, int first, size_t head)
{
    for (int at = first; at < m->steps.count;) {
        const mir_step *step = &m->steps.at[at++];
        const mir_inst *inst = &m->insts.at[step->inst];

        mir_reserve(m, LONGEST_STEP);
        if (step->kind != MIR_STEP_INST || inst->op < MIR_LOOP || inst->op > MIR_END) {
            m->isa->encode(m, step);
        } else if (inst->op == MIR_END) {
            if (inst->imm != MIR_NEVER)
                m->isa->repeat(m, (mir_condition)inst->imm, head);
            return at;
        } else {
            if (inst->imm != MIR_ALWAYS)
                m->isa->skip_unless(m, (mir_condition)inst->imm);
            size_t body = m->length;
            at = assemble_region(m, at, body);
            if (inst->imm != MIR_ALWAYS)
                m->isa->land(m, body);
        }
    }
    return m->steps.count;
}

/* Returns where the program starts. */
static size_t assemble(mir *m)
{
    if (m->calls && !m->call_stub) {
        m->call_stub = m->length + 1;
        m->isa->call_stub(m);
    }
    mir_reserve(m, LINE_BYTES + 8 * (size_t)m->steps.count);

    size_t start = m->length = round_to_line(m->length);
    m->isa->enter(m);
    assemble_region(m, 0, start);
    m->isa->leave(m);
    return start;
}

static inline void call_lanes(mir_buffer *buffer, size_t bytes)
{
    for (uint64_t lanes = buffer->lanes; lanes; lanes &= lanes - 1) {
        size_t at = (size_t)__builtin_ctzll(lanes) * bytes;
        uint64_t a = 0, b = 0;

        memcpy(&a, buffer->rows[0] + at, bytes);
        memcpy(&b, buffer->rows[1] + at, bytes);
        a = buffer->helper(a, b);
        memcpy(buffer->rows[2] + at, &a, bytes);
    }
}

/* With a constant size the copies are plain moves. */
void mir_call_lanes(mir_buffer *buffer)
{
    if (buffer->lane_bytes == 4)
        call_lanes(buffer, 4);
    else
        call_lanes(buffer, 8);
}

void mir_compile(const mir_isa *isa, mem_arena *lasting, mem_arena *scratch, int count,
                 const vir_program *programs, kernel_code *codes)
{
    if (count <= 0)
        return;

    mir m = {.isa = isa, .arena = scratch, .constants = {.arena = scratch}};
    size_t *starts = MEM_NEW(scratch, size_t, count);
    for (int i = 0; i < count; i++) {
        mir_begin(&m);
        mir_lower(&m, &programs[i]);
        mir_prune(&m);
        mir_allocate(&m);
        starts[i] = assemble(&m);
        codes[i] = (kernel_code){.bytes = m.length - starts[i]};
    }

    size_t pool_bytes = round_to_line((size_t)m.pool_bytes);
    uint8_t *image = mem_alloc(scratch, pool_bytes + m.length, 1);
    mir_write_pool(&m, image + pool_bytes);
    memcpy(image + pool_bytes, m.code, m.length);

    const char *pages = cpu_map_code(lasting, image, pool_bytes + m.length);
    if (!pages) {
        cpu_compile_portable(lasting, scratch, count, programs, codes);
        return;
    }
    for (int i = 0; i < count; i++) {
        const char *start = pages + pool_bytes + starts[i];
        memcpy(&codes[i].run, &start, sizeof start);
    }
}
