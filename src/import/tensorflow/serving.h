/* What frozen graphs and SavedModels have in common: tensors of a graph become a model's ports. */
#ifndef IMPORT_TENSORFLOW_SERVING_H
#define IMPORT_TENSORFLOW_SERVING_H

#include "import/tensorflow/flatten.h"

typedef struct tf_serving {
    const import_source *source;
    import_model *model;
    tf_graph *graph;
    tf_request request; /* A feed for each of the model's inputs, and a fetch for each output. */
    tf_store store;

    /* The first value of a variable that has an origin. NULL if none has. */
    ir_tensor (*load)(struct tf_serving *self, const tf_variable *variable);
} tf_serving;

tf_serving tf_start_serving(const import_source *source, import_model *model, wire_bytes graph);

/* The tensor of that name, or else it raises. */
tf_edge tf_find_tensor(const tf_graph *graph, wire_bytes name);

/* A port with the name in the lasting arena. `shape` is a TensorShapeProto, or NULL. */
import_port tf_new_port(const tf_serving *s, wire_bytes name, int64_t type,
                        const wire_bytes *shape);

/* A run may leave out an input that is a placeholder with a constant for its default. */
void tf_add_input(tf_serving *s, import_port port, tf_edge tensor);
void tf_add_output(tf_serving *s, import_port port, tf_edge tensor);

/* An output under the given name, with what the graph knows of its shape. */
void tf_fetch(tf_serving *s, const char *name, tf_edge tensor);

/* Makes an input of each placeholder that the outputs need. */
void tf_feed_placeholders(tf_serving *s);
bool tf_is_placeholder(const tf_graph *graph, const tf_node *node);

/* Gives the model its graph and its variables. */
void tf_finish_serving(tf_serving *s);

#endif
