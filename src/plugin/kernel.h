/* The op that runs a cluster. */
#ifndef PLUGIN_KERNEL_H
#define PLUGIN_KERNEL_H

#include "plugin/tensorflow.h"

#define PLUGIN_OP "SpotweldCluster"

bool plugin_register_op(sw_error *error);

/* What the user asked of TensorFlow, or 0. Only a running kernel can see it. May raise. */
int plugin_intra_op_threads(mem_arena *arena, TF_Context *context);

/* The runs of clusters that TensorFlow made in the engine's stead. */
int64_t plugin_fallback_runs(void);

#endif
