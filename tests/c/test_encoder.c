/* The x86 encoder against a disassembler. It needs no CPU that can run the instructions.
 *
 * golden/x86/ has the disassembler's reading of each vector instruction, beside what it was picked
 * for; --bless rewrites that. With any other registers, address or immediate, an instruction must
 * read the same but for those. `test_encoder all` tries every combination of registers, and of the
 * parts of an address; otherwise each part takes each of its values at least once. */
#include "disassembly.h"
#include "random_kernel.h"
#include "x86_forms.h"

#include "cpu/cpu.h"
#include "cpu/pages.h"

#include <inttypes.h>

enum { NONE = MIR_NO_REGISTER, OPERANDS = 3, MOST_PIECES = 100000 };

/* Where an operand that is not in a register lies. */
typedef enum { IN_FRAME, IN_POOL, REPEATED, HOMES } home;

static bool bless, tries_all;
static const mir_isa *isa;
static listing code;
static int64_t checked;

static uint64_t chance;

static int64_t any_below(int64_t count)
{
    return (int64_t)(random_bits(&chance) % (uint64_t)count);
}

#define TEXT(...) mem_format(&code.texts, __VA_ARGS__)

/* Those at which an encoding changes, for each size that a short offset may count in. */
static const int32_t offsets[] = {
    0,     1,     -1,   2,     4,     8,     16,        32,       64,    -64,  96,
    127,   128,   -128, -129,  254,   256,   -256,      -258,     508,   512,  -512,
    -516,  1016,  1024, -1024, -1032, 2032,  2048,      -2048,    -2064, 4064, 4096,
    -4096, -4128, 8128, 8192,  -8192, -8256, INT32_MAX, INT32_MIN};

static const char *general(int reg, int bytes)
{
    static const char *const names[] = {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"};

    if (reg >= 8)
        return TEXT("r%d%s", reg, bytes == 8 ? "" : bytes == 4 ? "d" : bytes == 2 ? "w" : "b");
    if (bytes == 1)
        return TEXT("%.*sl", reg < 4 ? 1 : 2, names[reg]);
    return TEXT("%s%s", bytes == 8 ? "r" : bytes == 4 ? "e" : "", names[reg]);
}

static const char *vector(int reg, int bytes)
{
    return TEXT("%cmm%d", bytes == 16 ? 'x' : bytes == 32 ? 'y' : 'z', reg);
}

static const char *size_word(int bytes)
{
    static const char *const words[] = {"BYTE",    "WORD",    "DWORD",  "QWORD",
                                        "XMMWORD", "YMMWORD", "ZMMWORD"};

    return words[__builtin_ctz((unsigned)bytes)];
}

static const char *address(int base, int index, int scale, int64_t offset)
{
    return TEXT("[%s%s%s]", general(base == NONE ? X86_RSP : base, 8),
                index == NONE ? "" : TEXT("+%s*%d", general(index, 8), scale),
                offset ? TEXT("%c0x%" PRIx64, offset < 0 ? '-' : '+', imaxabs(offset)) : "");
}

static const char *sized(int bytes, const char *place)
{
    return TEXT("%s PTR %s", size_word(bytes), place);
}

/* One instruction, with its registers. */
typedef struct {
    mir_inst inst;
    mir_step step;
    mir_value value; /* That the step moves, or finds in memory. */
} placed;

static const char *own_address(const placed *p)
{
    return address(p->step.in[MIR_IN_BASE], p->step.in[MIR_IN_INDEX], p->inst.scale,
                   p->inst.offset);
}

static const char *home_address(const placed *p)
{
    return p->value.pool ? TEXT("[pool-%d]", p->value.pool) : address(NONE, NONE, 0, p->value.slot);
}

static void set_home(placed *p, home where)
{
    int32_t offset = offsets[any_below(BASE_COUNT(offsets))];

    p->value.slot = where == IN_FRAME ? offset : 0;
    p->value.pool = where == IN_FRAME ? 0 : 8 << any_below(20);
    p->value.repeats = where == REPEATED;
    p->value.bits = UINT64_C(1) << 40;
}

static void encode(const placed *p)
{
    mir_step step = p->step;

    code.m.insts.count = 0;
    mir_add(&code.m, &p->inst);
    code.m.values.at[step.value = 1] = p->value;
    isa->encode(&code.m, &step);
}

static void expect(const char *text)
{
    listing_expect(&code, text);
    if (code.pieces.count == MOST_PIECES)
        checked += listing_check(&code);
}

static void start(mem_arena *arena)
{
    code.m = (mir){.isa = isa, .arena = arena};
    mir_begin(&code.m);
    unknown(&code.m, MIR_GENERAL);
    mir_reserve(&code.m, 256);
}

/* The registers of a class take turns. */
static int16_t register_number(int class, int64_t turn)
{
    if (class == NO_CLASS)
        return NONE;

    uint32_t set = isa->registers[class];
    for (turn %= __builtin_popcount(set); turn > 0; turn--)
        set &= set - 1;
    return (int16_t)__builtin_ctz(set);
}

/* Of the combinations of several parts, the one of that number; or only some of them. */
typedef struct {
    int64_t number, rest, count;
    int part;
} combination;

enum { SOME = 48 };

static int64_t next_part(combination *c, int values)
{
    int64_t value = c->rest % values;

    /* In the first few, registers coincide. */
    if (!tries_all)
        return (c->number + (c->number < SOME - 6 ? 11L * c->part++ : any_below(2))) % values;
    c->rest /= values;
    c->count *= values;
    return value;
}

static bool advance(combination *c)
{
    bool goes_on = c->number + 1 < (tries_all ? c->count : SOME);

    *c = (combination){c->number + 1, c->number + 1, 1};
    return goes_on;
}

static int16_t next_register(combination *c, int class)
{
    return register_number(
        class, class == NO_CLASS ? 0 : next_part(c, __builtin_popcount(isa->registers[class])));
}

static void choose_address(placed *p, combination *c)
{
    int64_t base = next_part(c, 16), index = next_part(c, 16);

    p->step.in[MIR_IN_BASE] = (int16_t)(base == X86_RSP ? NONE : base);
    p->step.in[MIR_IN_INDEX] = (int16_t)(index == X86_RSP ? NONE : index);
    p->inst.scale = (uint8_t)(1 << any_below(4));
    p->inst.offset = offsets[next_part(c, BASE_COUNT(offsets))];
}

typedef const char *describer(const placed *p, const char *sample);

/* `tie` and `fold` are operands, or -1. */
static void try_variant(const form *f, int tie, int fold, describer *describe, const char *sample)
{
    combination c = {.count = 1};

    do {
        placed p = {{f->op, .imm = f->imm, .bytes = (uint8_t)f->bytes}};
        combination few = {c.number / 7, c.number / 7, 1};

        /* With an address, the other registers need not multiply its combinations. */
        combination *registers = tries_all && f->bytes ? &few : &c;
        p.step.out = next_register(registers, f->out);
        for (int i = 0; i < MIR_INPUTS; i++) {
            if (i == tie || i == fold)
                p.step.in[i] = (int16_t)(i == tie ? p.step.out : MIR_IN_MEMORY);
            else if (i == MIR_IN_MASK || (i == 2 && !f->ties))
                p.step.in[i] = register_number(f->in[i], tries_all ? any_below(32) : c.number + 3);
            else
                p.step.in[i] = next_register(registers, f->in[i]);
        }
        if (f->bytes)
            choose_address(&p, &c);
        if ((f->op & MIR_NATIVE) && takes_any_imm(f->op, f->bytes))
            p.inst.imm = (int32_t)any_below(64);
        set_home(&p, (home)any_below(HOMES));
        encode(&p);
        expect(describe(&p, sample));
    } while (advance(&c));
}

/* Each operand that may share the result's register, with each that may lie in memory. */
static void try_form(const form *f, describer *describe, const char *sample)
{
    for (int tie = -1; tie < OPERANDS; tie++)
        for (int fold = -1; fold < OPERANDS; fold++)
            if ((tie < 0 ? !f->ties : f->ties >> tie & 1) &&
                (fold < 0 || (fold != tie && f->folds >> fold & 1)))
                try_variant(f, tie, fold, describe, sample);
}

/* Operand n of a line of the disassembler, and what follows it; or NULL. */
static const char *operand_of(const char *line, int n)
{
    const char *at = strchr(line, ' ');

    while (at && n-- > 0)
        at = strchr(at + 1, ',');
    return at ? at + 1 : NULL;
}

/* A register, or what is in memory, as wide as that operand of the sample. */
static const char *like(const placed *p, int reg, const char *model)
{
    ERROR_ASSERT(model);
    if (model[0] == 'k')
        return TEXT("k%d", reg);
    if (model[1] != 'm')
        return general(reg, model[0] == 'e' ? 4 : 8);

    int bytes = 16 << (model[0] - 'x');
    if (reg != MIR_IN_MEMORY)
        return vector(reg, bytes);
    if (p->value.repeats && isa->broadcasts)
        return TEXT("%s BCST %s", size_word(p->inst.op & X86_EVEX_W ? 8 : 4), home_address(p));
    return sized(bytes, home_address(p));
}

/* Any order of the three that multiplies the first two operands and adds the last. */
static const char *describe_fused(const placed *p, const char *sample)
{
    const char *model = operand_of(sample, 0), *type = model - strlen("ps ");
    const char *sum = like(p, p->step.in[2], model);
    mem_text text = {&code.texts};

    for (int first = 0; first < 2; first++) {
        const char *a = like(p, p->step.in[first], model), *b = like(p, p->step.in[!first], model);

        if (p->step.in[first] == p->step.out)
            mem_text_format(&text, "vfmadd132%.2s %s,%s,%s;|vfmadd213%.2s %s,%s,%s;|", type, a, sum,
                            b, type, a, b, sum);
        if (p->step.in[2] == p->step.out)
            mem_text_format(&text, "vfmadd231%.2s %s,%s,%s;|", type, sum, a, b);
    }
    return mem_string(&code.texts, text.data, text.length - 1);
}

/* Intel's order: the result, the operands, the address of a load, the immediate. */
static const char *describe_native(const placed *p, const char *sample)
{
    const mir_step *step = &p->step;
    int in[OPERANDS] = {step->in[0], step->in[1], p->inst.op & X86_BLEND ? step->in[2] : NONE},
        n = 1;
    mem_text text = {&code.texts};

    if (p->inst.op & X86_FUSED)
        return describe_fused(p, sample);

    /* Only the last operand can be in memory; and a masked store names its mask first. */
    if (in[1] != NONE && (in[0] == MIR_IN_MEMORY || step->out == NONE)) {
        in[0] = step->in[1];
        in[1] = step->in[0];
    }
    mem_text_format(&text, "%.*s %s", (int)strcspn(sample, " "), sample,
                    step->out == NONE ? sized(p->inst.bytes, own_address(p))
                                      : like(p, step->out, operand_of(sample, 0)));
    if (step->in[MIR_IN_MASK] != NONE)
        mem_text_format(&text, "{k%d}%s", step->in[MIR_IN_MASK],
                        p->inst.op & X86_ZEROING ? "{z}" : "");
    for (int i = 0; i < OPERANDS && in[i] != NONE; i++)
        mem_text_format(&text, ",%s", like(p, in[i], operand_of(sample, n++)));
    if (p->inst.bytes && step->out != NONE) {
        mem_text_format(&text, ",%s", sized(p->inst.bytes, own_address(p)));
        n++;
    }
    if (operand_of(sample, n)) /* A comparison has it in its name. */
        mem_text_format(&text, ",0x%x", p->inst.imm);
    mem_text_add(&text, ";", 1);
    return text.data;
}

/* The result is in register 1, and the operands are in 2, 3 and 4, or share the result's. */
static void encode_sample(const form *f)
{
    placed p = {
        {f->op, .imm = takes_any_imm(f->op, f->bytes) ? 1 : f->imm, .bytes = (uint8_t)f->bytes}};

    p.step.out = f->out == NO_CLASS ? NONE : 1;
    for (int i = 0; i < MIR_INPUTS; i++)
        p.step.in[i] = (int16_t)(f->in[i] == NO_CLASS ? NONE : i == 2 && f->ties ? 1 : i + 2);
    encode(&p);
    listing_expect(&code, "");
}

static void compare_with_file(mem_arena *arena, const char *text)
{
    const char *path = isa == &x86_avx2 ? "golden/x86/avx2.txt" : "golden/x86/avx512.txt";
    FILE *file = fopen(path, bless ? "w" : "r");
    char line[256];

    ERROR_ASSERT(file && text);
    if (bless)
        text += fwrite(text, 1, strlen(text), file);
    while (!bless && fgets(line, sizeof line, file) && !strncmp(text, line, strlen(line)))
        text += strlen(line);
    CHECK(!*text && (bless || feof(file)), "%s differs from: %.*s", path, (int)strcspn(text, "\n"),
          text);
    fclose(file);
}

static void vector_instructions(mem_arena *arena)
{
    const catalogue *c = new_catalogue(arena, isa);
    const char **samples = MEM_NEW(arena, const char *, c->found.count);
    mem_text text = {arena};

    start(arena);
    for (int i = 0; i < c->found.count; i++)
        encode_sample(&c->found.at[i].form);
    listing_read(&code);
    for (int i = 0; i < c->found.count; i++) {
        samples[i] = mem_format(arena, "%s", code.pieces.at[i].text);
        mem_text_format(&text, "%-18s %s%s\n", c->found.at[i].request, samples[i],
                        c->found.at[i].form.folds == 3 ? " commutes" : "");
    }
    listing_clear(&code);
    compare_with_file(arena, text.data);
    for (int i = 0; i < c->found.count; i++)
        try_form(&c->found.at[i].form, describe_native, samples[i]);
    checked += listing_check(&code);
}

static const char *general_operand(const placed *p, int i)
{
    if (p->step.in[i] == NONE)
        return TEXT("0x%" PRIx64, (int64_t)p->inst.imm);
    return p->step.in[i] == MIR_IN_MEMORY ? sized(8, home_address(p)) : general(p->step.in[i], 8);
}

static const char *describe_general(const placed *p, const char *name)
{
    const int16_t *in = p->step.in;
    const char *out = p->step.out == NONE ? "" : general(p->step.out, 8);
    const char *a = general_operand(p, 0), *b = general_operand(p, 1);
    const char *other = in[0] == p->step.out ? b : a;

    if (p->inst.op == MIR_COMPARE)
        return TEXT("cmp %s,%s;", a, b);
    if (p->inst.op == MIR_EXTEND)
        return TEXT("movsxd %s,%s;", out, general(in[0], 4));
    if (p->inst.op == MIR_MUL && in[1] == NONE)
        return TEXT("imul %s,%s,%s;", out, a, b);
    if (p->inst.op >= MIR_MIN)
        return TEXT("cmp %s,%s;%s %s,%s;", out, other, name, out, other);
    if (in[0] == p->step.out || in[1] == p->step.out)
        return TEXT("%s %s,%s;", name, out, other);
    if (in[0] == MIR_IN_MEMORY || in[1] == MIR_IN_MEMORY)
        return TEXT("mov %s,%s;%s %s,%s;", out, a, name, out, b);
    return TEXT("lea %s,%s;", out, address(in[0], in[1], 1, p->inst.imm));
}

static const char *describe_access(const placed *p, const char *unused)
{
    int bytes = p->inst.bytes, out = p->step.out;
    const char *memory = sized(bytes, own_address(p));

    if (p->inst.op == MIR_ADDRESS)
        return TEXT("lea %s,%s;", general(out, 8), own_address(p));
    if (p->inst.op == MIR_STORE)
        return TEXT("mov %s,%s;", memory, general(p->step.in[0], bytes));
    if (p->inst.imm && bytes < 8)
        return TEXT("%s %s,%s;", bytes == 4 ? "movsxd" : "movsx", general(out, 8), memory);
    return TEXT("%s %s,%s;", bytes < 4 ? "movzx" : "mov", general(out, bytes < 8 ? 4 : 8), memory);
}

/* The instruction that a builder has just added. */
static void try_last(const mir *m, describer *describe, const char *name)
{
    const mir_inst *inst = &m->insts.at[m->insts.count - 1];
    form f = form_of(m, inst);

    f.imm = inst->imm;
    try_form(&f, describe, name);
}

static void general_instructions(mem_arena *arena)
{
    static const char *const names[MIR_ADDRESS] = {
        [MIR_ADD] = "add",   [MIR_SUB] = "sub",   [MIR_MUL] = "imul",   [MIR_AND] = "and",
        [MIR_XOR] = "xor",   [MIR_SHL] = "shl",   [MIR_SHR] = "shr",    [MIR_SAR] = "sar",
        [MIR_MIN] = "cmovg", [MIR_MAX] = "cmovl", [MIR_UMIN] = "cmova", [MIR_UMAX] = "cmovb"};
    static const int32_t numbers[] = {0, 1, 63, 127, 128, -1, -128, -129, INT32_MAX, INT32_MIN};
    mir *m = &new_catalogue(arena, isa)->m;
    mir_ref x = unknown(m, MIR_GENERAL);

    start(arena);
    for (mir_op op = MIR_ADD; op <= MIR_EXTEND; op++) {
        bool shifts = op >= MIR_SHL && op <= MIR_SAR;

        if (!shifts && op != MIR_MUL_HIGH && op != MIR_DIV) {
            mir_scalar(m, op, x, op == MIR_EXTEND ? 0 : x);
            try_last(m, describe_general, names[op]);
        }
        for (int i = 0; op < MIR_MIN && i < (shifts ? 3 : BASE_COUNT(numbers)); i++) {
            mir_scalar_with(m, op, x, numbers[i]);
            try_last(m, describe_general, names[op]);
        }
    }
    for (int bytes = 1; bytes <= 8; bytes *= 2) {
        for (int is_signed = 0; is_signed < 2; is_signed++) {
            mir_load(m, (mir_address){x}, bytes, is_signed);
            try_last(m, describe_access, NULL);
        }
        mir_store(m, (mir_address){x}, bytes, x);
        try_last(m, describe_access, NULL);
    }
    mir_define(m, MIR_GENERAL, &(mir_inst){.op = MIR_ADDRESS, .bytes = 1});
    try_last(m, describe_access, NULL);
    checked += listing_check(&code);
}

static const char *whole(int class, int reg)
{
    return class == MIR_GENERAL  ? general(reg, 8)
           : class == MIR_VECTOR ? vector(reg, 4 * isa->lanes)
                                 : TEXT("k%d", reg);
}

static const char *whole_at(int class, const char *place)
{
    return sized(class == MIR_GENERAL ? 8 : class == MIR_VECTOR ? 4 * isa->lanes : 2, place);
}

static const char *move(int class, const char *to, const char *from)
{
    static const char *const names[] = {"mov", "vmovaps", "kmovw"};

    return TEXT("%s %s,%s;", names[class], to, from);
}

static void try_loads(placed p)
{
    int class = p.value.class, reg = p.step.out;

    p.step.kind = MIR_STEP_LOAD;
    for (home where = IN_FRAME; where < HOMES; where++) {
        set_home(&p, where);
        encode(&p);
        if (where == REPEATED && class == MIR_VECTOR && isa->broadcasts)
            expect(TEXT("vbroadcastsd %s,%s;", whole(class, reg), sized(8, home_address(&p))));
        else
            expect(move(class, whole(class, reg), whole_at(class, home_address(&p))));
    }

    /* These need no memory, and must keep the flags. */
    p.value.bits = class == MIR_GENERAL && any_below(2) ? INT32_MAX : 0;
    if (class == MIR_MASK)
        return;
    encode(&p);
    expect(class == MIR_GENERAL ? TEXT("mov %s,0x%" PRIx64 ";", general(reg, 4), p.value.bits)
                                : TEXT("vxorps xmm%d,xmm%d,xmm%d;", reg, reg, reg));
}

static void moves_of_the_allocator(mem_arena *arena)
{
    start(arena);
    for (int class = 0; class < MIR_CLASSES; class ++) {
        int count = __builtin_popcount(isa->registers[class]);

        for (int pair = 0; pair < count * count; pair++) {
            int16_t to = register_number(class, pair / count), from = register_number(class, pair);
            placed p = {.step = {.kind = MIR_STEP_MOVE, .out = to, .in = {from}},
                        .value = {.class = (uint8_t) class}};

            if (to != from) {
                encode(&p);
                expect(move(class, whole(class, to), whole(class, from)));
            }
            try_loads(p);
            p.step.kind = MIR_STEP_STORE;
            set_home(&p, IN_FRAME);
            encode(&p);
            expect(move(class, whole_at(class, home_address(&p)), whole(class, from)));
        }
    }
    checked += listing_check(&code);
}

static void jumps(mem_arena *arena)
{
    start(arena);
    for (int i = 0; i < 2 * 140; i++) {
        mir_condition when = i % 2 ? MIR_LESS : MIR_UNEQUAL;
        mem_text nops = {&code.texts};

        mir_reserve(&code.m, 512);
        isa->skip_unless(&code.m, when);
        size_t body = code.m.length;
        for (int k = 0; k <= i / 2; k++) {
            code.m.code[code.m.length++] = 0x90;
            mem_text_format(&nops, "nop;");
        }
        isa->repeat(&code.m, when, body);
        isa->land(&code.m, body);
        code.m.call_stub = body + 1;
        size_t end = code.m.length;
        encode(&(placed){{MIR_CALL}});
        expect(TEXT("%s 0x%zx;%s%s 0x%zx;call 0x%zx;", i % 2 ? "jge" : "je", end, nops.data,
                    i % 2 ? "jl" : "jne", body, body));
    }
    checked += listing_check(&code);
}

/* System V's. */
static bool is_kept_by_callee(int reg)
{
    return reg == X86_RBX || reg == X86_RBP || reg >= 12;
}

static void try_frame(uint32_t used, int32_t bytes)
{
    const char *saved = sized(8, address(NONE, NONE, 0, offsetof(mir_buffer, reserved)));
    const char *pushes = "", *pops = "", *growth = "";

    for (int reg = 0; reg < 16; reg++) {
        if ((used >> reg & 1) && is_kept_by_callee(reg)) {
            pushes = TEXT("%spush %s;", pushes, general(reg, 8));
            pops = TEXT("pop %s;%s", general(reg, 8), pops);
        }
    }
    int64_t left = (bytes + 63) & ~63;
    for (; left > 2048; left -= 2048)
        growth = TEXT("%sadd rsp,0xfffffffffffff800;mov QWORD PTR [rsp],rax;", growth);

    code.m.used_general = used;
    code.m.frame_bytes = bytes;
    isa->enter(&code.m);
    isa->leave(&code.m);
    expect(TEXT("endbr64;%smov rax,rsp;and rsp,0xffffffffffffffc0;%sadd rsp,0x%" PRIx64
                ";mov %s,rax;mov rsp,%s;%svzeroupper;ret;",
                pushes, growth, -left, saved, saved, pops));
}

static void frames_and_calls(mem_arena *arena)
{
    enum { ROOM = 32 * 64 + 192 }; /* With the return address. */
    const char *stores = "", *loads = "";
    int at = 0;

    start(arena);
    for (int32_t bytes = sizeof(mir_buffer); bytes < 9000; bytes += 56)
        try_frame((uint32_t)any_below(1 << 16), bytes);
    for (int turn = 1; turn <= MIR_CLASSES; turn++) {
        int class = turn % MIR_CLASSES;

        for (int reg = 0; reg < MIR_MOST_REGISTERS; reg++) {
            if (!(isa->registers[class] >> reg & 1) ||
                (class == MIR_GENERAL && is_kept_by_callee(reg)))
                continue;

            const char *place = whole_at(class, address(NONE, NONE, 0, at));
            stores = TEXT("%s%s", stores, move(class, place, whole(class, reg)));
            loads = TEXT("%s%s", loads, move(class, whole(class, reg), place));
            at += class == MIR_VECTOR ? 4 * isa->lanes : 8;
        }
    }
    CHECK(at <= ROOM - 8, "the registers take %d bytes", at);
    isa->call_stub(&code.m);
    expect(TEXT("add rsp,0x%" PRIx64 ";%svzeroupper;lea rdi,[rsp+0x%x];movabs rax,0x%" PRIxPTR
                ";call rax;%sadd rsp,0x%x;ret;",
                (int64_t)(8 - ROOM), stores, ROOM, (uintptr_t)mir_call_lanes, loads, ROOM - 8));
    checked += listing_check(&code);
}

static void transfer(mir_op op, int reg, int base, int place)
{
    encode(&(placed){
        {op, .offset = 8 * place, .bytes = 8},
        {.out = (int16_t)reg, .in = {(int16_t)reg, [MIR_IN_BASE] = (int16_t)base, NONE}}});
}

/* A kernel that takes all general registers from its arguments, and leaves them there. */
static void surround(const placed *p)
{
    code.m.used_general = UINT16_MAX;
    code.m.frame_bytes = sizeof(mir_buffer);
    isa->enter(&code.m);
    mir_reserve(&code.m, 1024);
    transfer(MIR_STORE, X86_RDI, NONE, X86_RSP);
    for (int reg = X86_RDI + 1; reg <= X86_RDI + 16; reg++)
        if (reg % 16 != X86_RSP)
            transfer(MIR_LOAD, reg % 16, X86_RDI, reg % 16);
    encode(p);
    for (int reg = 0; reg < 16; reg++)
        if (reg != X86_RSP)
            transfer(MIR_STORE, reg, NONE, reg);
    transfer(MIR_LOAD, X86_RDI, NONE, X86_RSP);
    for (int reg = 0; reg < 16; reg++) {
        transfer(MIR_LOAD, X86_RAX, NONE, reg);
        transfer(MIR_STORE, X86_RAX, X86_RDI, reg);
    }
    isa->leave(&code.m);
}

static int64_t long_result(mir_op op, int64_t a, int64_t b)
{
    if (op == MIR_MUL_HIGH)
        return (int64_t)((__uint128_t)(uint64_t)a * (uint64_t)b >> 64);
    return b ? (int64_t)((a - ((__int128_t)a % b + b) % b) / b) : 0;
}

/* These two borrow rax and rdx, and branch, so running them says more than their text. */
static void long_operations_keep_other_registers(mem_arena *arena)
{
    static const int64_t numbers[] = {0, -1, 1, 7, -10, INT64_MIN, INT64_MAX};

    start(arena);
    for (int i = 0; i < 2 * 15 * 15 * 15; i++) {
        placed p = {{i % 2 ? MIR_DIV : MIR_MUL_HIGH}};
        mem_arena pages = {0};
        kernel_code kernel;

        p.step.out = register_number(MIR_GENERAL, i / 2);
        p.step.in[0] = register_number(MIR_GENERAL, i / 2 / 15);
        p.step.in[1] = register_number(MIR_GENERAL, i / 2 / 15 / 15);
        code.m.length = 0;
        surround(&p);

        const char *entry = cpu_map_code(&pages, code.m.code, code.m.length);
        memcpy(&kernel.run, &entry, sizeof entry);
        for (int trial = 0; trial < 8; trial++) {
            int64_t got[16], want[16];

            for (int reg = 0; reg < 16; reg++)
                got[reg] = want[reg] = any_below(2)
                                           ? numbers[any_below(BASE_COUNT(numbers))]
                                           : (int64_t)random_bits(&chance) >> any_below(60);
            want[p.step.out] = long_result(p.inst.op, got[p.step.in[0]], got[p.step.in[1]]);
            kernel.run(got, NULL, NULL);
            got[X86_RSP] = want[X86_RSP];
            CHECK(!memcmp(got, want, sizeof got), "op %d: %d from %d and %d", (int)p.inst.op,
                  p.step.out, p.step.in[0], p.step.in[1]);
        }
        mem_arena_free(&pages);
    }
    code.m.length = 0;
}

static const catalogue *known;

static void encode_if_known(mir *m, const mir_step *step)
{
    const mir_inst *inst = &m->insts.at[step->inst];
    const mir_value *value = &m->values.at[step->value];

    if (step->kind == MIR_STEP_INST && (inst->op & MIR_NATIVE)) {
        form f = form_of(m, inst);
        bool broadcasts = value->repeats && isa->broadcasts;

        CHECK(is_catalogued(known, &f), "%d lanes: op %#x", isa->lanes, inst->op);
        CHECK(!broadcasts || (inst->op & X86_EVEX_W) || value->bits >> 32 == (uint32_t)value->bits,
              "op %#x repeats half of its constant", inst->op);
    }
    isa->encode(m, step);
}

static void kernels_use_no_other_instruction(mem_arena *arena)
{
    generator *g = MEM_NEW(arena, generator, 1);
    char *room = MEM_NEW(arena, char, ROOM_BYTES);
    mir_isa watched = *isa;
    rooms r;

    for (int i = 0; i < BASE_COUNT(r.inputs); i++)
        r.inputs[i] = room;
    for (int i = 0; i < BASE_COUNT(r.outputs); i++)
        r.outputs[i] = room;
    known = new_catalogue(arena, isa);
    watched.encode = encode_if_known;
    for (uint64_t seed = 0; seed < (tries_all ? 3000 : 100); seed++) {
        mem_arena own = {0};
        vir_program program = random_kernel(g, &own, &r, seed);

        mir_compile(&watched, &own, &own, 1, &program, &(kernel_code){0});
        mem_arena_free(&own);
    }
}

int main(int argc, char **argv)
{
    bless = argc > 1 && !strcmp(argv[1], "--bless");
    tries_all = argc > 1 && !strcmp(argv[1], "all");
    for (int i = 0; i < 2; i++) {
        isa = i ? &x86_avx512 : &x86_avx2;
        RUN(vector_instructions);
        RUN(moves_of_the_allocator);
        RUN(frames_and_calls);
        RUN(kernels_use_no_other_instruction);
    }
    isa = &x86_avx2; /* The rest are the same in both. */
    RUN(general_instructions);
    RUN(jumps);
    if (cpu_best_isa() >= CPU_AVX2)
        RUN(long_operations_keep_other_registers);
    listing_clear(&code);
    printf("%" PRId64 " encodings\n", checked);
    return DONE;
}
