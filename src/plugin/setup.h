/* What the plug-in's kernels ask TensorFlow as they are set up. */
#ifndef PLUGIN_SETUP_H
#define PLUGIN_SETUP_H

#include "import/tensorflow/graphdef.h"
#include "plugin/tensorflow.h"

/* May raise. The node ends with `scratch`. */
typedef void plugin_node_reader(void *kernel, tf_node node, mem_arena *scratch);

/* Lets `read` fill in a new kernel, and tells TensorFlow of a failure. Returns the kernel. A NULL
 * one is reported as a lack of memory for `what`. */
void *plugin_construct(TF_Construction *context, void *kernel, plugin_node_reader *read,
                       const char *what);

/* What the user asked of TensorFlow, or 0. Only a running kernel can see it. May raise. */
int plugin_intra_op_threads(mem_arena *arena, TF_Context *context);

#endif
