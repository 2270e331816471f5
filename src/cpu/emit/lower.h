/* What the files that lower the vector IR share. */
#ifndef CPU_EMIT_LOWER_H
#define CPU_EMIT_LOWER_H

#include "cpu/emit/mir.h"

enum { LOWER_MOST_COPIES = 4 };

/* An integer in a general register, with other ways to write it that addresses can use. */
typedef struct {
    mir_ref whole; /* None for a constant. */
    mir_ref base;  /* It is also base + offset; a constant is its offset. */
    int64_t offset;
    mir_ref scaled; /* If any, it is also scaled * scale. */
    int scale;
} lower_index;

/* What is known of one instruction of the vector IR. */
typedef struct {
    /* From lower_plan. */
    vir_ref end; /* A loop's end; or the last instruction that needs this value. */
    int copies;  /* A vector loop's vectors for each step, or a folded accumulator's registers. */
    int cost;    /* Of a loop's body, in instructions. */
    bool folded;

    bool has_index; /* A uniform integer may have one too, sign-extended. */
    lower_index index;
    mir_vector vectors[LOWER_MOST_COPIES]; /* A value that is not varying has only the first. */
    mir_ref lone; /* If any, a uniform value that is right in lane 0 alone, which comes sooner. */
} lower_value;

/* One step of the vector loop: some vectors side by side. Only the last may be partial. */
typedef struct {
    int copies;
    lower_index position;
    int last_count; /* Of the last vector's lanes; 0 if it is not known. */
    mir_ref count;  /* The same, in that case. */
    mir_ref mask;   /* True in those lanes; none if they are all. */
} lower_step;

typedef struct {
    mir *m;
    const vir_inst *at;
    lower_value *values;
    mir_ref parameters[2];
    lower_step step; /* Outside the vector loop, it has no copies. */
} lowering;

/* Decides how far each vector loop is unrolled. */
void lower_plan(lowering *l, int count);

lower_index lower_constant(int64_t value);
lower_index lower_index_of(mir_ref value);
mir_ref lower_register(mir *m, lower_index x);
lower_index lower_arithmetic(mir *m, vir_op op, lower_index a, lower_index b);
mir_address lower_address(mir *m, lower_index base, lower_index index, int scale);
void lower_compare(mir *m, mir_ref a, lower_index b);

/* Gives an instruction its index, if it has one. */
void lower_scalar(lowering *l, vir_ref ref);

/* Of any kind but uniform, for one vector of the step. */
mir_vector lower_load(lowering *l, const vir_inst *inst, int copy);
void lower_store(lowering *l, const vir_inst *inst, int copy);

/* A whole vector in a row of the buffer. */
void lower_to_buffer(mir *m, int row, vir_type type, vir_memory memory, mir_vector value);
mir_vector lower_from_buffer(mir *m, int row, vir_type type, vir_memory memory);

static inline mir_vector lower_operand(const lowering *l, vir_ref ref, int copy)
{
    return l->values[ref].vectors[l->at[ref].varying ? copy : 0];
}

/* None if the vector is whole. */
static inline mir_ref lower_mask(const lowering *l, int copy)
{
    return copy == l->step.copies - 1 ? l->step.mask : 0;
}

/* Of a vector's first lane. */
static inline lower_index lower_position(const lowering *l, int copy)
{
    lower_index ahead = lower_constant((int64_t)copy * l->m->isa->lanes);

    return lower_arithmetic(l->m, VIR_ADD, l->step.position, ahead);
}

#endif
