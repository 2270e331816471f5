/* The plug-in's options, beside the engine's. */
#ifndef PLUGIN_OPTIONS_H
#define PLUGIN_OPTIONS_H

#include "import/tensorflow/graphdef.h"
#include "runtime/session.h"

typedef struct {
    runtime_options engine;
    int64_t min_nodes;       /* 0: by cost. */
    const char *exclude_ops; /* Separated by commas. */
    bool strict, atomic_updates, short_calls;
    wire_bytes text; /* What they were read from. */

    /* Private. */
    int64_t report;       /* See explain.h. */
    const char *wrong_op; /* To test `verify`: with "Tanh Sin", each Tanh computes a sine. */
    int64_t most_nodes;   /* Of a graph. Tests lower it. */
} plugin_options;

/* Every option's name, and then NULL. */
const char *plugin_option_name(int i);

/* Reads names and values in turn, each ended by a NUL. The options borrow the text. */
bool plugin_options_read(plugin_options *options, wire_bytes text, sw_error *error);

/* A string with the options of a `spotweld.function`, on one or more nodes of its graph. */
#define PLUGIN_MARKER "_spotweld_options"

/* Whether the node has that attribute. If so, gives its value. */
bool plugin_marked_options(const tf_node *node, wire_bytes *text);

bool plugin_excludes(const plugin_options *options, const char *op);

#endif
