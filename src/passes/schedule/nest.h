/* The one form of loop nest, of which map, row, column and epilogue kernels are schedules:
 *
 *     for outer loops, block loop, inner loops:     the tile
 *         for each phase:
 *             for length loops:                     stores, and steps of sums
 *         stores of what has one element per sum
 *
 * One loop is the vector loop. A phase ends where a value needs a finished sum. Each role starts as
 * one loop, which is split wherever that makes a quotient vanish from an address. */
#ifndef PASSES_SCHEDULE_NEST_H
#define PASSES_SCHEDULE_NEST_H

#include "kernel/program.h"

typedef enum { NEST_OUTER, NEST_BLOCK, NEST_INNER, NEST_LENGTH, NEST_ROLES } nest_role;

typedef struct {
    nest_role role;
    const sym *extent;
    bool may_split;
} nest_loop;

/* Where a body's output goes: a whole buffer, or a part of a concat's. */
typedef struct nest_place {
    int buffer;
    const sym *offset;               /* Of the part's first element. */
    const sym *run;                  /* Its elements lie in runs of this length, */
    const sym *gap;                  /* with this many others between them. */
    const struct nest_place *within; /* Those count from this place, the concat's; or NULL. */
} nest_place;

/* A fused node, with the buffers of its body's inputs and outputs. */
typedef struct {
    const ir_node *fused;
    const ir_graph *body;
    const int *inputs;
    const nest_place *outputs;
    const kernel_target *target;
} nest_group;

/* Fills the nest's box, arguments and costs, and returns its vector program. That and all the
 * drafts of it lie in the arena, which the nest does not need. */
vir_program nest_generate(mem_arena *arena, const nest_group *group, kernel_nest *nest);

/* The rest is shared by the files that generate. */

/* A load or a store of an epilogue. */
typedef struct {
    vir_ref value; /* That it loads, or stores. */
    int buffer;
    const sym *position;
    ir_dtype dtype;
} nest_transfer;

/* Turns expressions of loop variables into instructions. Variable n is that of loop n. */
typedef struct {
    const ir_graph *g;
    vir_builder *b;
    const nest_loop *loops;
    int loop_count;
    int vector_loop;                    /* Its number, or -1. */
    vir_ref counters[KERNEL_MAX_LOOPS]; /* Of the open plain loops. */
    mem_arena *arena;
    VEC(vir_ref) data; /* The values of the variables that nest_data_index made. */
    VEC(kernel_arg) args;
    VEC(kernel_access) accesses;

    int turned_loop; /* Or -1. Operands that are contiguous along it are read from turned copies. */
    VEC(kernel_turned) turned;

    bool is_epilogue; /* The last two loops are a product's rows and columns. */
    kernel_streams streams;
    VEC(nest_transfer) loads, stores;

    /* What the addresses so far suggest. */
    int split_loop; /* Or -1. */
    const sym *split_inner;
    int transposed_loop; /* Or -1: a loop along which a strided load is contiguous. */
} nest_addresses;

const sym *nest_variable(const nest_addresses *a, int loop);

/* A variable for an integer value that is known to be below the limit. */
const sym *nest_data_index(nest_addresses *a, vir_ref value, const sym *limit);

vir_ref nest_tile_word(const nest_addresses *a, int word);

/* The buffer's address, for an access at that position and no other. */
vir_ref nest_buffer(nest_addresses *a, int buffer, const sym *position, ir_dtype dtype);

vir_ref nest_index(nest_addresses *a, const sym *s); /* s is the same in all lanes. */
vir_ref nest_integer(nest_addresses *a, const sym *s, vir_type type);

/* The element at a position, counted from an address, as it is in a register. */
vir_ref nest_load(nest_addresses *a, vir_ref base, const sym *position, ir_dtype dtype);
vir_ref nest_load_operand(nest_addresses *a, int buffer, const sym *position, ir_dtype dtype);

/* The number of an argument, which is added if it is new. */
int nest_argument(nest_addresses *a, kernel_arg arg);

/* In an epilogue, notes an access, and adds it to the streams if it has their form. Loading an
 * operand does. */
void nest_note_transfer(nest_addresses *a, nest_transfer transfer, bool stores);

/* Of a whole epilogue that starts from that value; or NULL, if it is not so simple. */
const kernel_finish *nest_find_finish(nest_addresses *a, vir_ref product);

/* From a copy of the current tile, in which the loop `row` advances by `pitch` bytes. */
vir_ref nest_load_tile(nest_addresses *a, vir_ref first, vir_ref pitch, int row, ir_dtype dtype);
void nest_store(nest_addresses *a, vir_ref base, const sym *position, ir_dtype dtype,
                vir_ref value);

/* Evaluates a body's nodes at positions. */
typedef struct {
    const nest_group *group;
    nest_addresses addresses;
    const sym *step; /* The position of the current step in the whole domain. */
    int phase;
    map known;       /* This phase's values, by node and position. */
    vir_ref *totals; /* By id: a finished sum, or the contraction's element. */

    /* A row's values that a later phase needs wait in the task's scratch. All by id. */
    const sym *place_in_row; /* NULL where there is no such scratch. */
    const sym *row_length, *local_bytes;
    vir_ref local;
    int *first_phase;  /* 1 + the phase that computed the node at `step`, or 0. */
    const sym **slots; /* Its bytes into the scratch, or NULL. */
    bool wants_slots;  /* This attempt added a slot too late to use it. */
} nest_values;

vir_ref nest_value(nest_values *v, const ir_node *n, const sym *position);

/* Rewrites a program whose vector loop holds loops of constant lengths, over a window's taps. Those
 * are written out, and up to `most` steps of the loop around the vector loop, which has about that
 * extent, run side by side. With `contracts`, products join their sums unrounded. Returns the
 * instructions for one vector of results, roughly; or 0, if it would not pay. */
int64_t nest_jam(mem_arena *arena, vir_program *program, int most, const sym *extent,
                 bool contracts);

#endif
