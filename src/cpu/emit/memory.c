/* Loads and stores of vectors. What the instruction set cannot do at once goes lane by lane: in
 * straight code if the lanes are known, and otherwise in a loop through the buffer. Gather and
 * scatter instructions are no faster than that on most processors, and take only some elements. */
#include "cpu/emit/lower.h"

enum { ELEMENT_ROW, INDEX_ROW };

/* The elements of one vector. */
typedef struct {
    mir *m;
    mir_access access; /* Its address holds only if they are contiguous. */
    int bytes;
    bool contiguous;
    mir_ref count;      /* If the access does not know it. */
    lower_index start;  /* The first element, or what the indices count from. */
    lower_index stride; /* Without indices. */
    int index_bytes;    /* Of each index in the buffer; 0 without indices. */
} elements;

static mir_address in_buffer(int row, lower_index lane, int bytes)
{
    size_t start = offsetof(mir_buffer, rows) + (size_t)row * MIR_MOST_LANES * 8;

    return (mir_address){0, lane.base, bytes, (int32_t)((int64_t)start + lane.offset * bytes)};
}

static mir_access whole_row(const mir *m, int row, vir_type type, vir_memory memory)
{
    return (mir_access){type, memory, in_buffer(row, lower_constant(0), 1), m->isa->lanes};
}

void lower_to_buffer(mir *m, int row, vir_type type, vir_memory memory, mir_vector value)
{
    mir_access access = whole_row(m, row, type, memory);

    m->isa->store(m, &access, value);
}

mir_vector lower_from_buffer(mir *m, int row, vir_type type, vir_memory memory)
{
    mir_access access = whole_row(m, row, type, memory);

    return m->isa->load(m, &access);
}

static elements locate(lowering *l, const vir_inst *inst, vir_type type, int copy)
{
    mir *m = l->m;
    mir_access access = {
        .type = type, .memory = (vir_memory)inst->imm, .mask = lower_mask(l, copy)};
    elements e = {.m = m, .access = access, .count = l->step.count};

    e.access.count = access.mask ? l->step.last_count : m->isa->lanes;
    e.bytes = mir_element_bytes(type, access.memory);
    e.start = l->values[inst->in[0]].index;
    if (inst->op == VIR_GATHER || inst->op == VIR_SCATTER) {
        vir_type index_type = l->at[inst->in[1]].type;
        lower_to_buffer(m, INDEX_ROW, index_type, VIR_MEM_WHOLE,
                        lower_operand(l, inst->in[1], copy));
        e.index_bytes = mir_lane_bytes(index_type);
        return e;
    }

    bool strided = inst->op == VIR_LOAD_STRIDED || inst->op == VIR_STORE_STRIDED;
    e.stride = strided ? l->values[inst->in[1]].index : lower_constant(e.bytes);
    e.contiguous = !e.stride.whole && e.stride.offset == e.bytes;

    lower_index position = lower_position(l, copy);
    if (e.contiguous)
        e.access.address = lower_address(m, e.start, position, e.bytes);
    if (!e.contiguous || !m->isa->can_access(m, &e.access)) {
        lower_index distance = lower_arithmetic(m, VIR_MUL, position, e.stride);
        e.start = lower_arithmetic(m, VIR_ADD, e.start, distance);
        e.contiguous = false;
    }
    return e;
}

static mir_address address_of(const elements *e, lower_index lane)
{
    if (!e->index_bytes)
        return lower_address(e->m, e->start, lower_arithmetic(e->m, VIR_MUL, lane, e->stride), 1);

    mir_address at = in_buffer(INDEX_ROW, lane, e->index_bytes);
    mir_ref index = mir_load(e->m, at, e->index_bytes, true);
    return lower_address(e->m, e->start, lower_index_of(index), e->bytes);
}

/* Must be called for each lane in turn. A stride in a register reaches two lanes from a start. */
static mir_address next_address(elements *e, int lane)
{
    if (e->index_bytes || !e->stride.whole)
        return address_of(e, lower_constant(lane));
    if (lane % 2)
        return lower_address(e->m, e->start, lower_index_of(e->stride.whole), 1);
    if (lane) {
        lower_index pair = lower_arithmetic(e->m, VIR_MUL, e->stride, lower_constant(2));
        e->start = lower_arithmetic(e->m, VIR_ADD, e->start, pair);
    }
    return address_of(e, lower_constant(0));
}

/* Moves the elements, of which there is at least one, to or from the buffer. */
static void copy_lanes(const elements *e, bool is_store)
{
    mir *m = e->m;
    mir_ref lane = mir_variable(m, lower_register(m, lower_constant(0)));

    mir_open(m, MIR_LOOP, MIR_ALWAYS, 2);
    mir_address inside = in_buffer(ELEMENT_ROW, lower_index_of(lane), e->bytes);
    mir_address outside = address_of(e, lower_index_of(lane));
    mir_ref element = mir_load(m, is_store ? inside : outside, e->bytes, false);
    mir_store(m, is_store ? outside : inside, e->bytes, element);
    mir_assign(m, lane, mir_scalar_with(m, MIR_ADD, lane, 1));
    lower_compare(m, lane, lower_index_of(e->count));
    mir_close(m, MIR_LESS);
}

mir_vector lower_load(lowering *l, const vir_inst *inst, int copy)
{
    mir *m = l->m;
    elements e = locate(l, inst, inst->type, copy);
    mir_ref pieces[MIR_MOST_PIECES] = {0};
    int each = MIR_PIECE_BYTES / e.bytes;

    if (e.contiguous)
        return m->isa->load(m, &e.access);
    if (!e.access.count) {
        copy_lanes(&e, false);
        return lower_from_buffer(m, ELEMENT_ROW, inst->type, e.access.memory);
    }
    for (int lane = 0; lane < e.access.count; lane++) {
        mir_ref *piece = &pieces[lane / each];
        *piece = m->isa->load_lane(m, *piece, lane % each, e.bytes, next_address(&e, lane));
    }
    return m->isa->join(m, inst->type, e.access.memory, pieces);
}

void lower_store(lowering *l, const vir_inst *inst, int copy)
{
    mir *m = l->m;
    vir_type type = l->at[inst->in[2]].type;
    mir_vector value = lower_operand(l, inst->in[2], copy);
    elements e = locate(l, inst, type, copy);
    mir_ref pieces[MIR_MOST_PIECES];
    int each = MIR_PIECE_BYTES / e.bytes;

    if (e.contiguous) {
        m->isa->store(m, &e.access, value);
    } else if (!e.access.count) {
        lower_to_buffer(m, ELEMENT_ROW, type, e.access.memory, value);
        copy_lanes(&e, true);
    } else {
        m->isa->split(m, type, e.access.memory, value, pieces);
        for (int lane = 0; lane < e.access.count; lane++)
            m->isa->store_lane(m, pieces[lane / each], lane % each, e.bytes,
                               next_address(&e, lane));
    }
}
