/* From what a caller gives to the inputs of a graph. A failure raises, and names the input and what
 * was expected. Both have room for the graph's variables after the inputs. */
#ifndef API_INPUTS_H
#define API_INPUTS_H

#include "api/graph.h"

ir_tensor *api_match_inputs(mem_arena *arena, const sw_graph *graph, int count,
                            const sw_tensor *given);

/* Adds to a run's failure which inputs differ in a size of one name. That is no failure by itself,
 * since exporters give one name to sizes that differ. */
void api_note_disagreement(const sw_graph *graph, const ir_tensor *inputs, sw_error *error);

/* What is left open, by the caller and by the graph. */
typedef struct {
    bool data, sizes; /* Sizes: other than those of first axes. */
} api_gaps;

/* For a compilation. Missing data is zeros. An unknown size is 1 on the first axis of a matrix or
 * more, and otherwise `size`. */
ir_tensor *api_make_up_inputs(mem_arena *arena, const sw_graph *graph, int count,
                              const sw_tensor *given, int64_t size, api_gaps *gaps);

#endif
