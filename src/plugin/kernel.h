/* The op that runs a cluster. */
#ifndef PLUGIN_KERNEL_H
#define PLUGIN_KERNEL_H

#include "plugin/tensorflow.h"

#define PLUGIN_OP "SpotweldCluster"

bool plugin_register_op(sw_error *error);

/* The runs of clusters that TensorFlow made in the engine's stead. */
int64_t plugin_fallback_runs(void);

#endif
