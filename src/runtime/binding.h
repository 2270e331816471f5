/* A variant with values for its symbols: all that a run needs, but for addresses. */
#ifndef RUNTIME_BINDING_H
#define RUNTIME_BINDING_H

#include "base/pool_graph.h"
#include "runtime/packs.h"
#include "runtime/tiles.h"
#include "runtime/variant.h"

enum { RUNTIME_MOST_ROUTINE_INPUTS = 5 };

typedef struct {
    kernel_gemm_plan plan;
    int64_t a_offset, b_offset; /* In bytes. */
    runtime_slot *slot;         /* Where b's packed form is kept; or else, if it has one, */
    int packed;                 /* the temporary that holds it. */
    int sequel; /* The next step that is a GEMM of weights, which this one can prefetch; or 0. */
} runtime_gemm;

/* A nest that is not empty. */
typedef struct {
    const kernel_nest *nest;
    int64_t tasks;
    int64_t pack_tasks; /* Of a GEMM that packs b into a temporary first. */
    int first_arg;      /* Among the binding's. */
    double cycles;      /* A guess, for one thread. */
    bool overwrites;    /* An input. Then it only runs if all checks pass. */
    runtime_axis *axes;
    struct runtime_member *member; /* Or NULL. A chain's first step has all its tasks. */
    union {
        int64_t tiles;
        runtime_gemm *gemm;
        kernel_routine *routine;
    };
} runtime_step;

typedef struct {
    runtime_step *steps;
    int step_count;
} runtime_bundle;

/* What a stage of the task graph does. Several steps are a chain; or they have one task each, and
 * share it. */
typedef struct {
    const runtime_step *steps;
    int step_count;
    bool packs;
} runtime_stage;

typedef enum {
    RUNTIME_FIXED,       /* At `data`. */
    RUNTIME_INPUT,       /* Number `at`. */
    RUNTIME_OUTPUT,      /* Number `at`. */
    RUNTIME_OVERWRITTEN, /* Input number `at`, or the output that takes its place. */
    RUNTIME_WORKSPACE,   /* `at` bytes into the temporaries. */
} runtime_space;

typedef struct {
    runtime_space space;
    union {
        const void *data;
        int64_t at;
    };
} runtime_place;

/* An argument that is a buffer's address. */
typedef struct {
    int arg, buffer;
} runtime_patch;

typedef struct {
    runtime_entry entry;
    const int64_t *key; /* It starts with the symbols' values. */

    /* The rest is empty for the reference interpreter. */
    int threads; /* The most that a bundle takes. */
    int step_count, bundle_count, place_count;
    runtime_step *steps;
    runtime_bundle *bundles;
    pool_graph graph; /* Empty if one thread runs the steps in their order. */
    runtime_stage *stages;
    runtime_place *places; /* Of the program's buffers, and then of packed operands. */
    VEC(int64_t) args;
    VEC(runtime_patch) patches;
    ir_tensor *outputs; /* Without data. */
    int64_t *output_bytes;
    bool overwrites;  /* Some step does. From then on, nothing may make the run fail. */
    bool is_centered; /* See runtime_center. */
    int64_t seat_bytes, temporary_bytes;
} runtime_binding;

/* The variant must outlive the binding. slots is as for runtime_slot_for. NULL on failure. */
runtime_binding *runtime_binding_new(const runtime_graph *graph, const runtime_variant *variant,
                                     const runtime_call *call, const int64_t *key,
                                     runtime_list *slots, sw_error *error);

/* The value's type and dimensions, without data. */
ir_tensor runtime_evaluate(const kernel_value *value, const int64_t *symbols);

#endif
