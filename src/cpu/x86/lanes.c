/* Picks the instructions that move lanes: between registers, and to and from memory. */
#include "cpu/x86/x86.h"

enum {
    VMOVUPS = X86_0F | 0x10,
    VMOVUPS_STORE = X86_0F | 0x11 | X86_OUTWARD,
    VMOVUPD = X86_66 | 0x10 | X86_EVEX_W,
    VMOVUPD_STORE = X86_66 | 0x11 | X86_EVEX_W | X86_OUTWARD,
    VMASKMOVPS = X86_66_38 | 0x2c,
    VMASKMOVPS_STORE = X86_66_38 | 0x2e | X86_OUTWARD,
    VMOVD = X86_66 | 0x6e | X86_128,
    VMOVD_STORE = X86_66 | 0x7e | X86_128 | X86_OUTWARD,
    VPMOVSXBD = X86_66_38 | 0x21,
    VPMOVSXWD = X86_66_38 | 0x23,
    VPMOVZXBD = X86_66_38 | 0x31,
    VPMOVZXWD = X86_66_38 | 0x33,
    VPMOVDB = X86_F3_38 | 0x31 | X86_OUTWARD,
    VPMOVDW = X86_F3_38 | 0x33 | X86_OUTWARD,

    VPINSRB = X86_66_3A | 0x20 | X86_128 | X86_IMM,
    VPINSRW = X86_66 | 0xc4 | X86_128 | X86_IMM,
    VINSERTPS = X86_66_3A | 0x21 | X86_128 | X86_IMM,
    VMOVHPS = X86_0F | 0x16 | X86_128,
    VPEXTRB = X86_66_3A | 0x14 | X86_128 | X86_IMM | X86_OUTWARD,
    VPEXTRW = X86_66_3A | 0x15 | X86_128 | X86_IMM | X86_OUTWARD,
    VEXTRACTPS = X86_66_3A | 0x17 | X86_128 | X86_IMM | X86_OUTWARD,
    VMOVHPS_STORE = X86_0F | 0x17 | X86_128 | X86_OUTWARD,
    VINSERTI128 = X86_66_3A | 0x38 | X86_256,
    VEXTRACTI128 = X86_66_3A | 0x39 | X86_OUTWARD, /* From any quarter, with AVX-512. */

    VBROADCASTSS = X86_66_38 | 0x18,
    VBROADCASTSD = X86_66_38 | 0x19 | X86_EVEX_W,
    VPBROADCAST_GENERAL = X86_66_38 | 0x7c,
    VUNPCKHPD = X86_66 | 0x15 | X86_128 | X86_EVEX_W,
    VMOVSHDUP = X86_F3 | 0x16 | X86_128,
    VMOVMSKPS = X86_0F | 0x50,
    KMOVW_TO_GENERAL = X86_0F | 0x93 | X86_VEX | X86_128,
};

mir_ref x86_first_lanes(mir *m, int count)
{
    uint32_t lanes[MIR_MOST_LANES] = {0};

    if (x86_has_512(m))
        return mir_constant(m, MIR_MASK, (1U << count) - 1);
    if (count == 0 || count == m->isa->lanes)
        return mir_repeated(m, 4, count ? UINT32_MAX : 0);
    for (int i = 0; i < count; i++)
        lanes[i] = UINT32_MAX;
    return mir_table(m, lanes);
}

static mir_ref to_general(mir *m, uint32_t op, mir_ref x)
{
    return mir_define(m, MIR_GENERAL, &(mir_inst){.op = op, .in = {x}});
}

mir_ref x86_lane_bits(mir *m, mir_ref condition)
{
    return to_general(m, x86_has_512(m) ? KMOVW_TO_GENERAL : VMOVMSKPS, condition);
}

static uint32_t sized(uint32_t op, int bytes)
{
    return op | (bytes == 8 ? X86_W : 0);
}

mir_ref x86_splat(mir *m, int bytes, mir_ref general)
{
    if (x86_has_512(m))
        return x86_emit(m, sized(VPBROADCAST_GENERAL, bytes), general, 0);
    return x86_spread(m, bytes, x86_emit(m, sized(VMOVD, bytes), general, 0));
}

mir_ref x86_first(mir *m, int bytes, mir_ref vector)
{
    return to_general(m, sized(VMOVD_STORE, bytes), vector);
}

mir_ref x86_spread(mir *m, int bytes, mir_ref vector)
{
    return x86_emit(m, bytes == 8 ? VBROADCASTSD : VBROADCASTSS, vector, 0);
}

mir_ref x86_second(mir *m, int bytes, mir_ref vector)
{
    if (bytes == 32)
        return x86_upper_half(m, vector);
    if (bytes == 16)
        return x86_emit_imm(m, VEXTRACTI128 | X86_256, vector, 0, 1);
    return x86_emit(m, bytes == 8 ? VUNPCKHPD : VMOVSHDUP, vector, bytes == 8 ? vector : 0);
}

static mir_ref read_memory(mir *m, mir_inst inst, mir_address address, int bytes)
{
    mir_set_address(&inst, address, bytes);
    inst.op |= inst.in[MIR_IN_MASK] ? X86_ZEROING : 0;
    return mir_define(m, MIR_VECTOR, &inst);
}

static void write_memory(mir *m, mir_inst inst, mir_address address, int bytes)
{
    mir_set_address(&inst, address, bytes);
    mir_add(m, &inst);
}

mir_ref x86_load_uniform(mir *m, int bytes, mir_address address)
{
    mir_inst inst = {.op = bytes == 8 ? VBROADCASTSD : VBROADCASTSS};

    return read_memory(m, inst, address, bytes);
}

/* Whether a plain move takes exactly so many bytes. It touches fewer lines than a masked one. */
static bool is_plain(int bytes)
{
    return bytes >= 4 && !(bytes & (bytes - 1));
}

static uint32_t length_of(int bytes)
{
    return bytes == 16 ? X86_128 : bytes == 32 ? X86_256 : 0;
}

static mir_ref load_plain(mir *m, mir_address address, int bytes)
{
    uint32_t op = bytes < 16 ? sized(VMOVD, bytes) : VMOVUPS | length_of(bytes);

    return read_memory(m, (mir_inst){.op = op}, address, bytes);
}

static void store_plain(mir *m, mir_ref x, mir_address address, int bytes)
{
    uint32_t op = bytes < 16 ? sized(VMOVD_STORE, bytes) : VMOVUPS_STORE | length_of(bytes);

    write_memory(m, (mir_inst){.op = op, .in = {x}}, address, bytes);
}

/* Of the largest plain move that fits. */
static int leading_bytes(int bytes)
{
    return 1 << (31 - __builtin_clz((unsigned)bytes));
}

static mir_address advanced(mir_address address, int bytes)
{
    address.offset += bytes;
    return address;
}

/* Any multiple of 4 bytes, in plain moves. */
static mir_ref load_exactly(mir *m, mir_address address, int bytes)
{
    int first = leading_bytes(bytes);
    mir_ref low = load_plain(m, address, first);

    if (first == bytes)
        return low;
    if (first == 8)
        return x86_load_lane(m, low, 2, 4, advanced(address, first));

    mir_ref high = load_exactly(m, advanced(address, first), bytes - first);
    return first == 16 ? x86_emit_imm(m, VINSERTI128, low, high, 1) : x86_join_halves(m, low, high);
}

static void store_exactly(mir *m, mir_ref x, mir_address address, int bytes)
{
    int first = leading_bytes(bytes);

    store_plain(m, x, address, first);
    if (first != bytes)
        store_exactly(m, x86_second(m, first, x), advanced(address, first), bytes - first);
}

/* AVX2 masks only whole elements. */
bool x86_can_access(const mir *m, const mir_access *access)
{
    return x86_has_512(m) || access->memory == VIR_MEM_WHOLE ||
           is_plain(access->count * mir_element_bytes(access->type, access->memory));
}

static uint32_t widening(vir_memory memory)
{
    switch (memory) {
    case VIR_MEM_I8: return VPMOVSXBD;
    case VIR_MEM_U8: return VPMOVZXBD;
    case VIR_MEM_I16: return VPMOVSXWD;
    default: return VPMOVZXWD;
    }
}

static mir_ref load_narrow(mir *m, const mir_access *access)
{
    int each = mir_element_bytes(access->type, access->memory), bytes = access->count * each;
    mir_inst inst = {.op = widening(access->memory), .in[MIR_IN_MASK] = access->mask};

    if (access->mask && is_plain(bytes))
        return x86_emit(m, inst.op, load_plain(m, access->address, bytes), 0);
    return read_memory(m, inst, access->address, m->isa->lanes * each);
}

static void store_narrow(mir *m, const mir_access *access, mir_ref x)
{
    int each = mir_element_bytes(access->type, access->memory), bytes = access->count * each;
    mir_inst inst = {.op = each == 1 ? VPMOVDB : VPMOVDW, .in = {x, 0, 0, access->mask}};

    if (is_plain(bytes))
        store_plain(m, x86_narrow(m, x, each), access->address, bytes);
    else
        write_memory(m, inst, access->address, m->isa->lanes * each);
}

/* What one register holds of an access to whole elements. */
typedef struct {
    mir_address address;
    int bytes;    /* 0 if it holds nothing. */
    mir_ref mask; /* None if plain moves will do. */
} share;

/* A masked store holds up later loads from anywhere in its width, such as those of the next row.
 * So a known length is stored in plain moves, and loaded in them too if it takes few. */
static share share_of(mir *m, const mir_access *access, int part, bool is_store)
{
    int full = mir_vector_bytes(m);
    int bytes = access->count * mir_lane_bytes(access->type) - part * full;
    share s = {advanced(access->address, part * full), bytes < 0 ? 0 : bytes < full ? bytes : full};

    if (!access->count || (!is_store && __builtin_popcount((unsigned)s.bytes) > 2)) {
        s.bytes = full;
        s.mask = mir_is_wide(access->type) ? x86_wide_mask(m, access->mask, part) : access->mask;
    }
    return s;
}

static mir_ref load_part(mir *m, const mir_access *access, int part)
{
    share s = share_of(m, access, part, false);
    mir_inst inst = {.op = VMASKMOVPS, .in = {s.mask}};

    if (!s.mask)
        return s.bytes ? load_exactly(m, s.address, s.bytes) : mir_repeated(m, 8, 0);
    if (x86_has_512(m))
        inst = (mir_inst){mir_is_wide(access->type) ? VMOVUPD : VMOVUPS, .in[MIR_IN_MASK] = s.mask};
    return read_memory(m, inst, s.address, s.bytes);
}

static void store_part(mir *m, const mir_access *access, int part, mir_ref x)
{
    share s = share_of(m, access, part, true);
    mir_inst inst = {.op = VMASKMOVPS_STORE, .in = {x, s.mask}};

    if (x86_has_512(m))
        inst = (mir_inst){mir_is_wide(access->type) ? VMOVUPD_STORE : VMOVUPS_STORE,
                          .in = {x, 0, 0, s.mask}};
    if (s.mask)
        write_memory(m, inst, s.address, s.bytes);
    else if (s.bytes)
        store_exactly(m, x, s.address, s.bytes);
}

mir_vector x86_load(mir *m, const mir_access *access)
{
    mir_ref low =
        access->memory == VIR_MEM_WHOLE ? load_part(m, access, 0) : load_narrow(m, access);

    return (mir_vector){{low, mir_is_wide(access->type) ? load_part(m, access, 1) : low}};
}

void x86_store(mir *m, const mir_access *access, mir_vector value)
{
    if (access->memory != VIR_MEM_WHOLE)
        store_narrow(m, access, value.part[0]);
    else
        store_part(m, access, 0, value.part[0]);
    if (mir_is_wide(access->type))
        store_part(m, access, 1, value.part[1]);
}

mir_ref x86_load_lane(mir *m, mir_ref piece, int lane, int bytes, mir_address address)
{
    if (lane == 0 && is_plain(bytes))
        return load_plain(m, address, bytes);

    mir_inst inst = {.in = {piece ? piece : mir_repeated(m, 8, 0)}};
    inst.op = bytes == 1 ? VPINSRB : bytes == 2 ? VPINSRW : bytes == 4 ? VINSERTPS : VMOVHPS;
    inst.imm = bytes == 4 ? lane << 4 : lane;
    return read_memory(m, inst, address, bytes);
}

void x86_store_lane(mir *m, mir_ref piece, int lane, int bytes, mir_address address)
{
    mir_inst inst = {.in = {piece}, .imm = lane};

    inst.op = bytes == 1 ? VPEXTRB : bytes == 2 ? VPEXTRW : bytes == 4 ? VEXTRACTPS : VMOVHPS_STORE;
    if (lane == 0 && is_plain(bytes))
        store_plain(m, piece, address, bytes);
    else
        write_memory(m, inst, address, bytes);
}

/* One register from 1, 2 or 4 pieces. */
static mir_ref join_pieces(mir *m, const mir_ref *pieces, int count)
{
    if (!pieces[0])
        return mir_repeated(m, 8, 0);
    if (count == 1)
        return pieces[0];

    mir_ref low = join_pieces(m, pieces, count / 2);
    if (!pieces[count / 2])
        return low;
    if (count == 2)
        return x86_emit_imm(m, VINSERTI128, low, pieces[1], 1);
    return x86_join_halves(m, low, join_pieces(m, pieces + 2, 2));
}

mir_vector x86_join(mir *m, vir_type type, vir_memory memory, const mir_ref *pieces)
{
    int count = mir_vector_bytes(m) / MIR_PIECE_BYTES;
    mir_ref low = join_pieces(m, pieces, count);

    if (memory != VIR_MEM_WHOLE)
        low = x86_emit(m, widening(memory), low, 0);
    return (mir_vector){{low, mir_is_wide(type) ? join_pieces(m, pieces + count, count) : low}};
}

void x86_split(mir *m, vir_type type, vir_memory memory, mir_vector value, mir_ref *pieces)
{
    int bytes = mir_element_bytes(type, memory), each = mir_vector_bytes(m) / MIR_PIECE_BYTES;

    if (memory != VIR_MEM_WHOLE)
        value.part[0] = x86_narrow(m, value.part[0], bytes);
    for (int i = 0; i * MIR_PIECE_BYTES < m->isa->lanes * bytes; i++) {
        mir_ref part = value.part[i / each];
        pieces[i] = i % each ? x86_emit_imm(m, VEXTRACTI128, part, 0, i % each) : part;
    }
}
