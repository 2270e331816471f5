/* Looking at what runs. Under an observer the kernels take turns, so that each has a time of its
 * own, and the variants that are compiled keep the names of each kernel's nodes. */
#ifndef RUNTIME_OBSERVER_H
#define RUNTIME_OBSERVER_H

#include "runtime/binding.h"

/* A segment that is about to run. Nothing here outlasts that run. */
typedef struct {
    const runtime_graph *graph;
    const ir_graph *prepared;       /* The segment's part of it. */
    const runtime_variant *variant; /* It has a program. */
    const runtime_binding *binding;
    const runtime_call *call;
    const char *cut; /* Why the graph is cut before it, or NULL. */
} runtime_sighting;

typedef struct {
    /* Must not raise. Returns NULL, or for each nest the nanoseconds that the run adds to. */
    int64_t *(*see)(void *state, const runtime_sighting *sighting);
    void *state;
} runtime_observer;

/* For this thread's runs from now on; NULL for none. Returns the previous one. */
const runtime_observer *runtime_set_observer(const runtime_observer *observer);
const runtime_observer *runtime_get_observer(void);

/* The members of a chain share its time, by their guessed cycles. */
void runtime_add_time(int64_t *times, const kernel_program *program, const runtime_step *step,
                      int64_t nanoseconds);

#endif
