/* A segment, compiled for all the inputs under which its guards hold. */
#ifndef RUNTIME_VARIANT_H
#define RUNTIME_VARIANT_H

#include "runtime/footprints.h"
#include "runtime/graph.h"

typedef struct {
    runtime_entry entry;
    runtime_cache bindings; /* Under its segment's lock. All else is constant. */

    int64_t serial; /* No other in the process ever has it. */
    const struct runtime_input_type *types;
    VEC(struct runtime_fixed_dimension) fixed;
    const sym_table *sizes;
    runtime_footprints footprints;

    /* One of these three is set. */
    const kernel_program *program;
    const ir_graph *primitives; /* For the reference interpreter. */
    const sw_error *refusal;    /* Why such inputs cannot be compiled. */

    const int *places; /* As in runtime_call, if that has them. */
    VEC(int) weights;  /* The stable inputs that a GEMM could keep packed. */
    bool is_leanest;   /* It serves sizes that break the memory budget too. */
} runtime_variant;

/* What a compilation is told besides its inputs. */
typedef struct {
    bool broadcast_at_run_time; /* As in ir_context. */
    int64_t memory_aim;         /* The passes take it for the budget. */
    bool pins_sizes;            /* To those of the call, because as symbols they are too complex. */
} runtime_advice;

/* NULL if it fails. Then *wanted is the node of `prepared` that must be computed first, if that is
 * why. A failure that all such inputs would have, and that is not the user's, gives a refusal. */
runtime_variant *runtime_variant_new(runtime_graph *graph, const ir_graph *prepared,
                                     const runtime_call *call, runtime_advice advice,
                                     const ir_node **wanted, sw_error *error);

/* The key of a binding has the symbols' values, and then for each weight whether it has a version.
 */
int runtime_key_length(const runtime_variant *variant);

/* False if the inputs' types do not fit the variant. This does not look at the guards. */
bool runtime_read_key(const runtime_variant *variant, const runtime_call *call, int64_t *key);

/* Whether the guards hold for that key, and the kernels can take its sizes. */
bool runtime_variant_suits(const runtime_variant *variant, const int64_t *key);

#endif
