/* The loops and branches of a function that has them as Enter, Merge, Switch and Exit nodes.
 * Nothing is refused here: what fits no pattern gets no unit, and fails only if it must run. */
#ifndef IMPORT_TENSORFLOW_FRAMES_H
#define IMPORT_TENSORFLOW_FRAMES_H

#include "import/tensorflow/topology.h"

/* Of calls, loops and branches together. */
enum { TF_DEEPEST_NEST = 32 };

/* A loop, or one way of the branches on a predicate. NULL stands for the function itself. */
typedef struct tf_arm {
    struct tf_arm *parent;
    struct tf_arm *first; /* The ways lie side by side. */
    int ways;             /* 0 for a loop. */
    bool is_running;      /* For whoever walks the function. */
} tf_arm;

/* What becomes one While, If or Case. */
typedef struct {
    tf_arm *arms;
    tf_ints closers; /* The Exit nodes, or the Merge nodes of one tf.cond. */

    /* From tf_trace_unit. */
    tf_edges inputs; /* All that it reads from outside, or waits for. */
    tf_ints merges;  /* Of a loop: one for each state. */
    int pivot;       /* The LoopCond, or a Switch; -1 if there is none. */
} tf_unit;

typedef struct {
    mem_arena *arena;
    const tf_graph *graph;
    struct tf_spot {
        tf_arm *arm;   /* That the node runs in. */
        tf_arm *opens; /* Of a branch's Switch. */
        tf_unit *unit; /* That it closes. */
        const tf_unit *tracer;
        tf_edge origin;
    } * spots;
} tf_frames;

/* Of the nodes that the roots need. */
tf_frames tf_find_frames(mem_arena *arena, const tf_graph *graph, tf_edges roots);

tf_arm *tf_arm_of_edge(const tf_frames *frames, tf_edge edge);

/* Fills in the unit's last fields. Returns the number of edges that it went through. */
int64_t tf_trace_unit(const tf_frames *frames, tf_unit *unit);

#endif
