/* Runs a cluster's body with TensorFlow's own kernels, in a session of its own. */
#ifndef PLUGIN_FALLBACK_H
#define PLUGIN_FALLBACK_H

#include "import/wire.h"
#include "plugin/tensorflow.h"

typedef struct plugin_fallback plugin_fallback;

/* The arena owns it. May raise. */
plugin_fallback *plugin_fallback_new(mem_arena *arena, wire_bytes body, int input_count,
                                     int output_count);

/* On success the caller owns the outputs. Any number of threads may call at once. */
void plugin_fallback_run(const plugin_fallback *fallback, TF_Tensor *const *inputs,
                         TF_Tensor **outputs, TF_Status *status);

/* A ConfigProto: run on the caller's thread, on the CPU, and optimize nothing. */
mem_text plugin_plain_config(mem_arena *arena);

#endif
