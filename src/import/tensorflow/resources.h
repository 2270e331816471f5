/* The ops that have state, written as ops on values: variables of both kinds, the TensorArrays of
 * TensorFlow 1, and random draws. */
#ifndef IMPORT_TENSORFLOW_RESOURCES_H
#define IMPORT_TENSORFLOW_RESOURCES_H

#include "import/tensorflow/sheets.h"

/* A file's variables, by name. They outlive the pads that use them. */
typedef struct {
    map by_name;
} tf_store;

/* Whether running the node twice differs from running it once. */
bool tf_changes_state(const tf_node *node);

/* Writes the node and appends its outputs. Returns false, having done nothing, unless it is one of
 * these ops and has the handles that it needs. */
bool tf_write_stateful(tf_store *store, tf_sheet *sheet, const tf_node *node, const tf_value *in,
                       tf_values *outputs);

#endif
