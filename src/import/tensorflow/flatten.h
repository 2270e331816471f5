/* Goes through a model's graph as TensorFlow would run it, and writes that down as one pure
 * function. Calls are expanded, loops and branches of either style become While, If and Case nodes
 * without types, and variables become values. Any other op is copied, known or not. */
#ifndef IMPORT_TENSORFLOW_FLATTEN_H
#define IMPORT_TENSORFLOW_FLATTEN_H

#include "import/tensorflow/resources.h"

/* As for Session.run. A target is an edge whose node runs for its effects. */
typedef struct {
    tf_edges feeds, fetches, targets;
} tf_request;

/* A sheet for a whole graph, in the arena, whose first arguments are the feeds. */
tf_sheet *tf_start_graph(mem_arena *arena, const import_source *source, int feed_count);

/* Writes the request's nodes, and adds the fetches to the sheet's results. */
void tf_flatten(tf_store *store, tf_sheet *sheet, const tf_graph *graph, const tf_request *request);

#endif
