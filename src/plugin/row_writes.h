/* Scatters into variables. No cluster holds a table's lock, so each such node keeps its op and its
 * place in the graph, and asks by a label for the kernel here, which runs the engine's scatter. */
#ifndef PLUGIN_ROW_WRITES_H
#define PLUGIN_ROW_WRITES_H

#include "plugin/survey.h"

/* Registers nothing if this TensorFlow cannot update variables in place. Stops at a failure. */
void plugin_register_row_writes(TF_Status *status);

/* Whether the kernel can run the node. */
bool plugin_can_write_rows(const plugin_survey *s, const tf_node *def);

/* Adds the attributes by which a node gets the kernel. It must follow a DisableCopyOnRead of its
 * variable, or else TensorFlow may copy the table for it. */
void plugin_draft_row_write(plugin_draft *draft, const plugin_options *options);

#endif
