/* Rows of the pass table, and running them. */
#ifndef PASSES_PIPELINE_H
#define PASSES_PIPELINE_H

#include "passes/passes.h"

typedef enum { PASS_PREPARE, PASS_SPECIALIZE, PASS_GENERATE } pass_phase;

/* What a graph may hold. */
typedef enum { PASS_IMPORTED, PASS_SHAPED, PASS_PRIMITIVES, PASS_GROUPS } pass_stage;

typedef struct {
    ir_context *context;
    const pass_options *options;
    const ir_graph *g;
    kernel_program *program;
    vir_program *bodies;
} pass_state;

typedef struct {
    const char *name;
    int level; /* From which it runs; at 0 it is required. */
    pass_phase phase;
    pass_stage leaves;
    const ir_graph *(*transform)(const ir_graph *g, const pass_options *options);
    void (*step)(pass_state *state); /* In its place, for a pass that needs or makes more. */
} pass_row;

/* Also times, dumps and verifies. */
void pass_run_row(pass_state *state, const pass_row *row, int number);

#endif
