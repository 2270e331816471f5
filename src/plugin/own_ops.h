/* The ops of spotweld.ops. TensorFlow has no kernels for them, so one that no cluster takes runs as
 * a cluster of its own. */
#ifndef PLUGIN_OWN_OPS_H
#define PLUGIN_OWN_OPS_H

#include "plugin/survey.h"

/* Registers their definitions, and has `add_kernel` give each its kernel. Stops at a failure. */
void plugin_register_own_ops(void (*add_kernel)(const char *op, TF_Status *), TF_Status *status);

/* The cluster node that does what `def` does, with the options now in force. May raise. */
tf_node plugin_as_cluster(mem_arena *arena, const tf_node *def);

/* plugin.c: the text of those options, which has no length while Spotweld is off. May raise. */
wire_bytes plugin_current_options(mem_arena *arena);

#endif
