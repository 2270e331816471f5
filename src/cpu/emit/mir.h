/* The machine IR, through which the emitters turn the vector IR into code:
 *
 *   lower     unrolls the vector loops and picks instructions, on any number of values
 *   allocate  gives the values registers and stack slots
 *   assemble  writes the bytes
 *
 * All three are shared. What differs between instruction sets is behind mir_isa. */
#ifndef CPU_EMIT_MIR_H
#define CPU_EMIT_MIR_H

#include "kernel/target.h"

typedef int32_t mir_ref; /* A value's number. 0 is no value. */

typedef enum { MIR_GENERAL, MIR_VECTOR, MIR_MASK, MIR_CLASSES } mir_class;

enum { MIR_MOST_REGISTERS = 32, MIR_MOST_LANES = 16, MIR_PIECE_BYTES = 16, MIR_MOST_PIECES = 8 };

/* What one register can hold. Only a variable is written more than once, and a constant never. */
typedef struct {
    uint64_t bits; /* Of a constant that repeats: 8 bytes of it. */
    int32_t pool;  /* A constant lies this many bytes before the code. Otherwise 0. */
    int32_t slot;  /* Where it lies in the frame, if the allocator gave it a place. */
    uint8_t class;
    bool repeats, variable;
} mir_value;

typedef enum {
    MIR_PARAMETER, /* Number imm. These come first. */
    MIR_COPY,      /* Of any class. */

    /* On general registers. Without a second input they take imm. */
    MIR_ADD,
    MIR_SUB,
    MIR_MUL,
    MIR_AND,
    MIR_XOR,
    MIR_COMPARE, /* For the region or end that follows it. */
    MIR_SHL,     /* By imm only, as are the next two. */
    MIR_SHR,
    MIR_SAR,
    MIR_MIN, /* Never with imm, nor are the next five. */
    MIR_MAX,
    MIR_UMIN,
    MIR_UMAX,
    MIR_MUL_HIGH, /* Unsigned. */
    MIR_DIV,      /* As VIR_DIV. */
    MIR_EXTEND,   /* The low half, signed. */
    MIR_ADDRESS,
    MIR_LOAD, /* imm says whether it extends the sign. */
    MIR_STORE,
    MIR_CALL, /* Of mir_call_lanes on the buffer. It changes no register. */

    /* Regions nest. imm is the mir_condition on which one is entered, or at an end repeated. */
    MIR_LOOP,
    MIR_IF,
    MIR_END,

    MIR_NATIVE = 1 << 30, /* The other bits are the instruction set's own. */
} mir_op;

typedef enum { MIR_NEVER, MIR_ALWAYS, MIR_LESS, MIR_UNEQUAL } mir_condition;

/* Inputs 0 to 2 are the operands. */
enum { MIR_IN_MASK = 3, MIR_IN_BASE, MIR_IN_INDEX, MIR_INPUTS };

typedef struct {
    uint32_t op;
    mir_ref out, in[MIR_INPUTS];
    int32_t imm;
    union {
        int32_t offset;
        float runs; /* Of a region: a guess at how often its body runs when it is reached. */
    };
    uint8_t scale;
    uint8_t bytes; /* That it touches at its address; 0 if it has none. */
    uint8_t ties;  /* A set of operands, one of which must be in the register of the result. */
    uint8_t folds; /* A set of operands, one of which may be in memory. */
} mir_inst;

/* base + index * scale + offset. With no base, it is in the buffer. */
typedef struct {
    mir_ref base, index;
    int scale;
    int32_t offset;
} mir_address;

/* The start of each frame, through which lanes pass one at a time. */
typedef struct {
    unsigned char rows[3][MIR_MOST_LANES * 8];
    vir_helper *helper;
    uint64_t lanes, lane_bytes;
    uint64_t reserved[5]; /* For the encoder. */
} mir_buffer;

/* For each set bit of `lanes`, row 2 gets the helper's result on rows 0 and 1. */
void mir_call_lanes(mir_buffer *buffer);

/* A value of the vector IR. One of 64-bit lanes has a second part, for the upper half of them. */
typedef struct {
    mir_ref part[2];
} mir_vector;

/* Elements that lie side by side. */
typedef struct {
    vir_type type;
    vir_memory memory;
    mir_address address;
    int count;    /* 0 if it is not known. */
    mir_ref mask; /* The bool that is true in those lanes; none if that is all of them. */
} mir_access;

/* An instruction with its registers, or a move that the allocator added. */
typedef enum { MIR_STEP_INST, MIR_STEP_MOVE, MIR_STEP_LOAD, MIR_STEP_STORE } mir_step_kind;
enum { MIR_NO_REGISTER = -1, MIR_IN_MEMORY = -2 };

typedef struct {
    int32_t inst;
    mir_ref value; /* That is moved, or that is the operand in memory. */
    uint8_t kind;
    int16_t out, in[MIR_INPUTS];
} mir_step;

typedef struct mir mir;

typedef struct {
    int lanes;
    mir_class bool_class;
    bool broadcasts; /* Whether a memory operand can repeat 8 bytes. */
    uint32_t registers[MIR_CLASSES];
    int16_t parameters[2];

    /* Picking instructions. `operate` does any vir_op from VIR_ADD to VIR_TO_HALF. */
    mir_vector (*operate)(mir *m, vir_op op, vir_type from, vir_type to, int64_t imm,
                          const mir_vector *in);
    /* Says that only the first bytes matter to the operation from instruction `first` on, which
     * does not change the width of lanes. */
    void (*shorten)(mir *m, int first, int bytes);
    mir_ref (*first_lanes)(mir *m, int count); /* A constant bool. */
    mir_ref (*lane_bits)(mir *m, mir_ref condition);
    mir_ref (*splat)(mir *m, int bytes, mir_ref general);
    mir_ref (*first)(mir *m, int bytes, mir_ref vector);  /* Lane 0, in a general register. */
    mir_ref (*spread)(mir *m, int bytes, mir_ref vector); /* Lane 0, in all lanes. */
    mir_ref (*second)(mir *m, int bytes,
                      mir_ref vector); /* The second block, moved to the start. */
    mir_ref (*load_uniform)(mir *m, int bytes, mir_address address); /* Of 4 or 8 bytes. */
    bool (*can_access)(const mir *m, const mir_access *access);
    mir_vector (*load)(mir *m, const mir_access *access);
    void (*store)(mir *m, const mir_access *access, mir_vector value);

    /* Lane by lane. Pieces hold the elements as they would lie in memory. A missing piece is one
     * that holds nothing yet. */
    mir_ref (*load_lane)(mir *m, mir_ref piece, int lane, int bytes, mir_address address);
    void (*store_lane)(mir *m, mir_ref piece, int lane, int bytes, mir_address address);
    mir_vector (*join)(mir *m, vir_type type, vir_memory memory, const mir_ref *pieces);
    void (*split)(mir *m, vir_type type, vir_memory memory, mir_vector value, mir_ref *pieces);

    /* Encoding. Moves, loads and stores must keep the outcome of a MIR_COMPARE. */
    void (*encode)(mir *m, const mir_step *step);
    void (*enter)(mir *m);
    void (*leave)(mir *m);
    void (*call_stub)(mir *m);                       /* What MIR_CALL calls. */
    void (*skip_unless)(mir *m, mir_condition when); /* To a place that `land` sets. */
    void (*land)(mir *m, size_t after_skip);
    void (*repeat)(mir *m, mir_condition when, size_t target);
} mir_isa;

/* One compilation. Its programs share the code and the pool, and take turns with the rest. */
struct mir {
    const mir_isa *isa;
    mem_arena *arena;

    VEC(mir_value) values;
    VEC(mir_inst) insts;
    VEC(mir_step) steps;
    int program;
    bool calls;
    int32_t frame_bytes;
    uint32_t used_general; /* A set of registers. */

    map constants;
    struct mir_constant *last_constant;
    int32_t pool_bytes;
    uint8_t *code;
    size_t length, capacity;
    size_t call_stub; /* Its place in the code, plus 1. */
    char *work;
    size_t work_bytes, work_used;
};

void mir_compile(const mir_isa *isa, mem_arena *lasting, mem_arena *scratch, int count,
                 const vir_program *programs, kernel_code *codes);

/* The stages. */
void mir_begin(mir *m);
void mir_lower(mir *m, const vir_program *program);
void mir_prune(mir *m);
void mir_allocate(mir *m);
void mir_write_pool(const mir *m, uint8_t *end);

/* Zeroed memory that lasts until the next mir_begin. */
void *mir_work(mir *m, size_t count, size_t size);
#define MIR_WORK(m, type, count) ((type *)mir_work(m, (size_t)(count), sizeof(type)))

/* Makes room for that much more code. */
void mir_reserve(mir *m, size_t bytes);

/* Building. An instruction whose result nobody uses costs nothing. */
void mir_add(mir *m, const mir_inst *inst);
mir_ref mir_define(mir *m, mir_class class, mir_inst *inst); /* Adds it, with a new result. */
void mir_set_address(mir_inst *inst, mir_address address, int bytes);

mir_ref mir_constant(mir *m, mir_class class, uint64_t bits);
mir_ref mir_repeated(mir *m, int lane_bytes, uint64_t bits);
mir_ref mir_table(mir *m, const void *vector);

mir_ref mir_variable(mir *m, mir_ref initial);
void mir_assign(mir *m, mir_ref variable, mir_ref value); /* Nothing else may use a new value. */

mir_ref mir_scalar(mir *m, mir_op op, mir_ref a, mir_ref b);
mir_ref mir_scalar_with(mir *m, mir_op op, mir_ref a, int64_t b);
mir_ref mir_load(mir *m, mir_address address, int bytes, bool is_signed);
void mir_store(mir *m, mir_address address, int bytes, mir_ref value);

void mir_open(mir *m, mir_op op, mir_condition when, float runs);
void mir_close(mir *m, mir_condition repeat);

static inline bool mir_is_wide(vir_type type)
{
    return type == VIR_I64 || type == VIR_F64;
}

static inline bool mir_is_float(vir_type type)
{
    return type == VIR_F32 || type == VIR_F64;
}

static inline int mir_lane_bytes(vir_type type)
{
    return mir_is_wide(type) ? 8 : 4;
}

static inline int mir_element_bytes(vir_type type, vir_memory memory)
{
    if (memory == VIR_MEM_WHOLE)
        return mir_lane_bytes(type);
    return memory == VIR_MEM_I8 || memory == VIR_MEM_U8 ? 1 : 2;
}

static inline int mir_vector_bytes(const mir *m)
{
    return m->isa->lanes * 4;
}

#endif
