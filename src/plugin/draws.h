/* Stateful random ops. In a body each is its stateless twin, whose key and counter are two further
 * inputs that the cluster's kernel supplies. A seeded op's size is one further output, by which the
 * kernel moves the counter on. So the engine and the fall-back both run a pure function.
 *
 * A rebuilt loop or branch has the twins in its functions, and carries their counters as states. */
#ifndef PLUGIN_DRAWS_H
#define PLUGIN_DRAWS_H

#include "import/tensorflow/twins.h"
#include "plugin/survey.h"

typedef struct {
    uint64_t seed, seed2; /* Both 0 if the op is not seeded. */
    uint64_t is_carried;  /* Then its further output is the counter after the run. */
} plugin_seeds;

/* A draw within a functional node: the inputs that only stand in for its key and its counter, and
 * the output that has the counter. */
typedef struct {
    plugin_seeds seeds;
    int64_t key, counter, output;
} plugin_carried_draw;

/* A string on that node, with the bytes of those. */
#define PLUGIN_CARRIED_DRAWS "_spotweld_draws"

/* Those of a body, in the order of their inputs. */
typedef VEC(plugin_seeds) plugin_draws;

bool plugin_is_draw(const tf_node *def);
plugin_seeds plugin_seeds_of(const tf_node *def);

/* These two also see the draws that a functional node carries. */
bool plugin_has_draws(const tf_node *def);
bool plugin_has_seeds(const tf_node *def);

/* The twin without its inputs: the shape, the key, the counter, the algorithm and the others. */
plugin_draft plugin_draft_twin(mem_arena *arena, const tf_node *def);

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

/* Makes the inputs of a functional node read the states of its draws. Writes the nodes around it.
 */
void plugin_feed_draws(plugin_draw_writer *w, const tf_node *def, const char **inputs);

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
