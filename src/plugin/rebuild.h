/* Makes loops, branches and calls into single nodes that a cluster can take.
 *
 * Each step derives a new graph, in which such a node is functional, has its functions in the
 * library and handles no variable. TensorFlow accepts no new function from an optimizer, so every
 * one of them must end up inside a cluster. If one does not, all is done again without it.
 *
 *   calls.c    functional nodes as they arrive, whose bodies are fetched
 *   frames.c   lowered loops and branches; regions.c, units.c and stacks.c find them
 *   members.c  the nodes inside those; sheets.c names their values
 *   lists.c    keeps tensor lists from crossing the boundary of a cluster
 *   splice.c   the writing of derived graphs
 *   rebuild.c  the attempts */
#ifndef PLUGIN_REBUILD_H
#define PLUGIN_REBUILD_H

#include "plugin/survey.h"

/* A string on each such node: the name under which `left` would list it. */
#define PLUGIN_REBUILT "_spotweld_rebuilt"

/* A bool on an AssignVariableOp that stands for deltas. */
#define PLUGIN_FOR_DELTAS "_spotweld_for_deltas"

/* Surveys and partitions the graph, or one derived from it. `blank` has the fields up to `graph`.
 * Returns NULL for a graph that must be left alone. */
plugin_survey *plugin_plan(const plugin_survey *blank);

/* These return NULL if there is nothing to change. `left` is a set of names of nodes. */
const tf_graph *plugin_fetch_calls(plugin_survey *s, const map *left);
const tf_graph *plugin_rebuild_frames(plugin_survey *s, map *left);

/* Where plugin_fetch_calls looks for bodies: a TFE_Context, or NULL. */
void plugin_set_eager_context(void *context);

/* Before partitioning: leaves to TensorFlow all the nodes that lists connect with one that it has
 * to run, or with one in `left`. With a NULL set, all that touch a list. */
void plugin_leave_lists(plugin_survey *s, const map *left);

/* Partitions. Adds to `left` the nodes whose lists cross a boundary; returns whether any does. */
bool plugin_partition_with_lists(plugin_survey *s, map *left);

/* A graph in the making: the nodes of the surveyed one but for those dropped, and new ones. */
typedef struct {
    plugin_survey *s;
    tf_graph *graph;
    bool *is_dropped;
    mem_text nodes;
} plugin_splice;

typedef VEC(tf_edge) plugin_edges;

plugin_splice splice_new(plugin_survey *s);
const tf_graph *splice_finish(plugin_splice *splice);

/* Adds a node that follows these edges' sources, and is dead if one is. Returns its name. */
const char *splice_gate(plugin_splice *splice, const char *name, const char *device,
                        plugin_edges edges);

/* Adds a ReadVariableOp that follows the gate. */
void splice_read(plugin_splice *splice, const char *name, const char *device, tf_edge handle,
                 int type, const char *gate);

bool plugin_has_function(const tf_node *node);

/* Adds to a FunctionDefLibrary what the node needs, but for the names in the set `written`. */
void plugin_write_functions(const tf_graph *graph, const tf_node *node, map *written,
                            mem_text *library);

#endif
