/* The inside of a cluster: a GraphDef for tf_import, in which variables have become values. */
#ifndef PLUGIN_BODY_H
#define PLUGIN_BODY_H

#include "plugin/draws.h"

/* Where the graph around the cluster finds a value. */
typedef struct {
    enum { PLACE_GRAPH, PLACE_READ, PLACE_OUTPUT } kind;
    tf_edge edge; /* PLACE_GRAPH: an output of a node that is not in the cluster. */
    int index;    /* PLACE_READ: of the variable's use. PLACE_OUTPUT: of the cluster's output. */
} plugin_place;

typedef struct {
    plugin_role role; /* ROLE_ASSIGN, ROLE_ADD or ROLE_SUBTRACT. */
    int node;         /* The last of the user's that it stands for. */
    bool checks_shape;
    plugin_place value;
} plugin_write;

/* What TensorFlow does to one variable: a read before the cluster, and writes after it. */
typedef struct {
    const plugin_variable *variable;
    tf_edge handle;
    const char *name; /* Of the user's first access. */
    bool is_read;
    bool is_in_place;   /* The cluster takes the handle instead of a read. */
    bool is_handed_out; /* What was read may outlive the run. */
    VEC(plugin_write) writes;
} plugin_use;

typedef struct {
    mem_text graph;
    VEC(plugin_place) inputs;
    plugin_ints input_types, output_types;
    plugin_ints in_place; /* The first inputs are handles: for each, the output that updates it. */
    VEC(plugin_use) uses;
    plugin_draws draws;
    map exports;        /* From the tf_edge of a member to its plugin_place. */
    bool loses_updates; /* Two runs at once could, where TensorFlow's own would not. */
} plugin_body;

/* An output of a member that is read outside the cluster. */
typedef struct {
    tf_edge edge;
    bool by_cluster; /* Only by another cluster's compute. */
} plugin_export;

typedef VEC(plugin_export) plugin_exports;

plugin_body plugin_make_body(plugin_survey *s, const plugin_cluster *cluster,
                             plugin_exports exports);

#endif
