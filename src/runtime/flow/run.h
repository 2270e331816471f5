/* One run of a graph with control flow, and its values. Everything here raises: the run owns all
 * values, and frees what is left of them when it ends. */
#ifndef RUNTIME_FLOW_RUN_H
#define RUNTIME_FLOW_RUN_H

#include "ops/ops.h"
#include "runtime/flow/blocks.h"

/* Only its sole holder may change one. */
typedef struct flow_value flow_value;
struct flow_value {
    /* A list has the dtype IR_LIST, and here what is known of the shape of its elements. */
    ir_tensor tensor;
    int64_t references;
    flow_value *next, *next_idle; /* Among all of the run, and among those that it may reuse. */
    union {
        struct {
            flow_value *base; /* Of a view: the value that has its data. */
            uint64_t version; /* As in runtime_run. */
            bool owns_data;
            bool is_zero; /* It has no data. Only a list holds such a value. */
        };
        struct {
            flow_value **items; /* NULL for one that was never written. */
            int64_t count, capacity;
            int32_t most;     /* For pushes; or -1. */
            ir_dtype element; /* IR_NONE for any. */
        };
    };
};

typedef struct {
    const runtime_flow *flow;
    mem_arena arena;
    flow_value **slots;
    flow_value *all, *idle;
    const flow_step *step; /* In whose name it fails. */
    uint64_t host_call;    /* See runtime/interrupt.h. */

    /* For one segment at a time. */
    ir_tensor *inputs, *outputs;
    uint64_t *versions;
    int *places;
} flow_run;

/* Carries out run->step. It may take an operand's reference by leaving NULL there, and returns a
 * new reference. */
typedef flow_value *flow_op(flow_run *run, flow_value **in);

/* values.c */

_Noreturn void flow_fail(flow_run *run, const char *format, ...) BASE_PRINTF(2);
const char *flow_shape_text(flow_run *run, const ir_tensor *tensor);

/* These give a new reference. */
flow_value *flow_borrow(flow_run *run, const ir_tensor *tensor);
flow_value *flow_allocate(flow_run *run, const ir_tensor *header);
flow_value *flow_view(flow_run *run, flow_value *of, const ir_tensor *header, int64_t offset);
flow_value *flow_new_list(flow_run *run, ir_dtype element, const ir_tensor *shape);

static inline flow_value *flow_hold(flow_value *v)
{
    if (v)
        v->references++;
    return v;
}

static inline flow_value *flow_take(flow_value **place)
{
    flow_value *v = *place;

    *place = NULL;
    return v;
}

void flow_drop(flow_run *run, flow_value *v); /* Accepts NULL. */
void flow_free_all(flow_run *run);

/* Takes the reference at `place`, and gives one to an equal value that has no other holder. */
flow_value *flow_own(flow_run *run, flow_value **place);

/* New elements are unwritten. */
void flow_resize(flow_run *run, flow_value *list, int64_t count);
void flow_append(flow_run *run, flow_value *list, flow_value *item); /* Takes the reference. */

int64_t flow_bytes(flow_run *run, const ir_tensor *tensor);
bool flow_same_shape(const ir_tensor *a, const ir_tensor *b);

/* The data of items[0], items[stride] and so on, one after the other, in a tensor like `header`. If
 * they lie so already, nothing is copied. An item that is NULL stands for an equal share of zeros.
 */
flow_value *flow_join(flow_run *run, flow_value *const *items, int64_t count, int64_t stride,
                      const ir_tensor *header);

/* Share i of `count` equal shares of x's rows. */
flow_value *flow_share(flow_run *run, flow_value *x, int64_t i, int64_t count);

flow_op flow_update_slice;

/* run.c */

/* Takes the references of the inputs in `values`, and leaves the outputs there. */
void flow_run_block(flow_run *run, const flow_block *block, flow_value **values);
flow_value *flow_sum(flow_run *run, flow_value *a, flow_value *b);

/* lists.c. NULL for another op. */
flow_op *flow_list_op(ops_id op);

/* scatters.c */
flow_op flow_scatter;

/* batches.c */
flow_op flow_ahead, flow_defer;

#endif
