/* The public graph: a model, with the arena and the files that it lives in. */
#ifndef API_GRAPH_H
#define API_GRAPH_H

#include "import/model.h"
#include "runtime/cache.h"

struct sw_value {
    const sw_graph *graph;
    const ir_node *node;
    int later; /* So many more outputs of its op follow it in memory. */
};

struct sw_graph {
    runtime_entry entry;
    const sw_registry *registry; /* May be NULL. */
    const char *name;
    import_model model;
    VEC(sw_port *) inputs, outputs;

    /* While it is built, its inputs are in the model's order, but not their attributes `index`. */
    ir_graph *building; /* NULL for one that was loaded. */
    bool is_lowering;   /* `building` is another's, and the fields above, but for the registry,
                           unused. */
    atomic_bool was_added;
    sw_error failure;
};

/* The arena has its only reference, so a failure frees it. Raises. */
sw_graph *api_graph_new(mem_arena *temporary, const sw_registry *registry);

/* Keeps the entry, which may be NULL, for as long as the arena. Raises. */
void api_hold(mem_arena *arena, const runtime_entry *entry);

/* Shows the model's latest ports as public ones. Raises. */
void api_show_ports(sw_graph *graph);

/* Between nodes of graph->building and public values. These raise. */
const sw_value *api_values_of(const sw_graph *graph, int count, const ir_node *const *nodes);
const ir_node *api_node_of(const sw_graph *graph, const sw_value *value, const char *what);

/* The model's graph, in another context. *is_finite tells that it has no loop, and no kernel of the
 * program's: whatever its inputs, a run is harmless. Raises. */
const ir_graph *api_copy_graph(ir_context *context, const sw_graph *graph, bool *is_finite);

#endif
