/* Stateful random ops. In a body each is its stateless twin, whose key and counter are two further
 * inputs that the cluster's kernel supplies. A seeded op's size is one further output, by which the
 * kernel moves the counter on. So the engine and the fall-back both run a pure function. */
#ifndef PLUGIN_DRAWS_H
#define PLUGIN_DRAWS_H

#include "plugin/survey.h"

typedef struct {
    uint64_t seed, seed2; /* Both 0 if the op is not seeded. */
} plugin_seeds;

/* Those of a body, in the order of their inputs. */
typedef VEC(plugin_seeds) plugin_draws;

bool plugin_is_draw(const tf_node *def);
bool plugin_is_seeded(const tf_node *def);

/* As tf_supports. */
bool plugin_supports_draw(const plugin_survey *s, const tf_node *def, tf_support *support);

/* A body that is being written, with the numbers of its next further input and output. */
typedef struct {
    mem_text *graph;
    plugin_draws *draws;
    int next_input, next_output;
} plugin_draw_writer;

/* The twin's draft, with `shape` and the state as its first inputs. Writes the nodes around it. */
plugin_draft plugin_start_draw(plugin_draw_writer *w, const tf_node *def, const char *shape);

/* The generators of one kernel. */
typedef struct plugin_generators plugin_generators;

/* `seeds` has a plugin_draws' elements. Adds the further inputs and outputs to the counts. */
plugin_generators *plugin_generators_new(mem_arena *arena, wire_bytes seeds, int *input_count,
                                         int *output_count);

/* Makes the further inputs of a run, for the caller to delete; false for lack of memory. Either way
 * plugin_generators_finish must follow. If any op is seeded, other runs wait until then. */
bool plugin_generators_start(plugin_generators *generators, TF_Tensor **inputs);

/* Takes the further outputs, or NULL if the run failed. */
void plugin_generators_finish(plugin_generators *generators, TF_Tensor *const *outputs);

#endif
