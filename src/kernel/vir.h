/* The vector IR: one kernel, as structured loops over index and vector instructions.
 *
 * A kernel is called with two arrays of int64: `args`, the same for a whole run, and `tile`, its
 * task's own. Values are in SSA form. An index is one int64, used for addresses and loop bounds.
 * Any other value is a vector; the back end picks the lane count, and may change it from one step
 * of a vector loop to the next, which is how it unrolls. A vector that is not `varying` has the
 * same value in all lanes. At most one vector loop is open at a time; plain loops may stand around
 * it and inside it. Lanes past a vector loop's end hold anything, never touch memory, and never
 * reach an accumulator that is folded. No instruction traps. */
#ifndef KERNEL_VIR_H
#define KERNEL_VIR_H

#include "base/map.h"

typedef enum { VIR_INDEX, VIR_BOOL, VIR_I32, VIR_I64, VIR_F32, VIR_F64, VIR_VOID } vir_type;

/* How an element lies in memory. The narrow kinds widen to VIR_I32 and truncate on the way back. */
typedef enum { VIR_MEM_WHOLE, VIR_MEM_I8, VIR_MEM_U8, VIR_MEM_I16, VIR_MEM_U16 } vir_memory;

/* Below, a to d are in[0] to in[3], and i is a lane's position in the open vector loop. */
typedef enum {
    VIR_ARG,     /* Index args[imm]. */
    VIR_TILE,    /* Index tile[imm]. */
    VIR_CONST,   /* Of any type; imm holds the bits, zero-extended. A bool is 0 or 1. */
    VIR_EXTRACT, /* Index from a, a uniform I32 (signed) or I64. */
    VIR_SPLAT,   /* I32 or I64 from index a. */

    VIR_LOOP,        /* An index that runs from a up to b - 1, until the matching end. */
    VIR_VECTOR_LOOP, /* Void. i runs from a up to b - 1. */
    VIR_END,         /* Closes loop a. */
    VIR_POSITION,    /* i, as I32 or I64. */

    /* a is an address, and imm a vir_memory. Never bool. Any alignment of whole elements. */
    VIR_LOAD,          /* Element i of a. */
    VIR_LOAD_UNIFORM,  /* The element at a. */
    VIR_LOAD_STRIDED,  /* At a + i * b, for an index b in bytes, of any size or sign. */
    VIR_GATHER,        /* Element b of a, for a varying signed I32 or I64 b. */
    VIR_STORE,         /* These write c likewise, and their type is void. */
    VIR_STORE_UNIFORM, /* c is uniform. */
    VIR_STORE_STRIDED,
    VIR_SCATTER, /* No two lanes name one element. */

    /* imm is ADD, MUL, MIN, MAX, UMIN, UMAX, AND or OR, and the uniform a is its identity. */
    VIR_ACCUMULATOR, /* Starts anew each time that it is reached. */
    VIR_ACCUMULATE,  /* Void. Combines b into accumulator a, from inside one or more loops. */
    VIR_TOTAL,       /* Of a, after those loops. If one was the vector loop, it folds the lanes. */

    /* On index, integer and float. Floats round once, and never contract. */
    VIR_ADD,
    VIR_SUB,
    VIR_MUL,
    VIR_MIN, /* Integers are signed. Floats give NaN if either is. */
    VIR_MAX,
    VIR_DIV, /* Float; or index, which rounds down and gives 0 for a b of 0. */

    /* On integers; the first three also on bool. */
    VIR_AND,
    VIR_OR,
    VIR_XOR,
    VIR_UMIN,
    VIR_UMAX,
    VIR_SHL, /* By b, of the same type, from 0 to the width - 1. */
    VIR_SHR, /* Fills with zeros. */
    VIR_SAR, /* Fills with the sign. */

    /* On floats. */
    VIR_FMA,     /* a * b + c, rounded once. */
    VIR_LESSER,  /* a < b ? a : b */
    VIR_GREATER, /* a > b ? a : b */
    VIR_SQRT,
    VIR_ROUND, /* imm is a vir_rounding. */

    /* Bool from two integers (signed) or floats. With a NaN, only NE is true. */
    VIR_EQ,
    VIR_NE,
    VIR_LT,
    VIR_LE,
    VIR_SELECT, /* a ? b : c, for b and c of any vector type but bool. */

    /* Between any two of I32, I64, F32 and F64. Integers are signed and wrap. A float truncates to
     * an integer, and gives the type's least value if it is NaN or does not fit. */
    VIR_CONVERT,
    VIR_BITCAST,   /* Between I32 and F32, or I64 and F64. */
    VIR_FROM_HALF, /* F32 from the float16 in the low half of an I32. */
    VIR_TO_HALF,   /* The reverse, to nearest even; the high half is zero. */

    /* d, except that each lane in which the bool c is true gets helper(a, b); imm is the
     * vir_helper. a, b and d have the result's type. Cheap when c is false in all lanes. */
    VIR_CALL,
} vir_op;

typedef enum { VIR_NEAREST, VIR_DOWN, VIR_UP, VIR_TOWARD_ZERO } vir_rounding;

/* Takes and returns one lane's bits, zero-extended. Must accept any bits. */
typedef uint64_t vir_helper(uint64_t a, uint64_t b);

typedef int32_t vir_ref; /* An instruction's number. */
enum { VIR_NO_REF = -1 };

typedef struct {
    vir_op op;
    vir_type type;
    bool varying; /* An accumulator is varying if a vector loop holds it or any accumulate of it. */
    vir_ref in[4]; /* Unused ones are VIR_NO_REF. */
    int64_t imm;
} vir_inst;

/* In order of execution. Each instruction stands in the outermost loop that it can, and is used.
 * So constants come first, and there may be far more live values than registers. */
typedef struct {
    int count;
    const vir_inst *at;
} vir_program;

/* Building. The builder shares equal pure instructions, and hoists them and loads out of loops.
 * It raises SW_INTERNAL on operands of the wrong type. */
typedef struct vir_builder vir_builder;

vir_builder *vir_begin(mem_arena *arena);

/* For any op but the loops; it works out `varying`. */
vir_ref vir_emit(vir_builder *b, vir_op op, vir_type type, int64_t imm, int count,
                 const vir_ref *in);

/* Valid until the next instruction is added. */
const vir_inst *vir_at(const vir_builder *b, vir_ref ref);
vir_type vir_type_of(const vir_builder *b, vir_ref ref);

vir_ref vir_int(vir_builder *b, vir_type type, int64_t value); /* Index, bool, I32 or I64. */
vir_ref vir_float(vir_builder *b, vir_type type, double value);
vir_ref vir_unary(vir_builder *b, vir_op op, vir_type type, vir_ref x);
vir_ref vir_binary(vir_builder *b, vir_op op, vir_ref x, vir_ref y); /* Comparisons too. */
vir_ref vir_fma(vir_builder *b, vir_ref x, vir_ref y, vir_ref z);
vir_ref vir_select(vir_builder *b, vir_ref condition, vir_ref x, vir_ref y); /* Bools too. */

/* op is VIR_LOOP or VIR_VECTOR_LOOP. */
vir_ref vir_open(vir_builder *b, vir_op op, vir_ref from, vir_ref to);
void vir_close(vir_builder *b);

/* Drops what is unused. The result is in the builder's arena. */
vir_program vir_finish(vir_builder *b);

void vir_print(mem_text *out, const vir_program *program);

#endif
