/* The random ops with state, each of which runs as a stateless twin with a key and a counter. */
#ifndef IMPORT_TENSORFLOW_TWINS_H
#define IMPORT_TENSORFLOW_TWINS_H

#include "import/tensorflow/topology.h"

/* TensorFlow moves a counter on by this many blocks for each element, however few it used. */
enum { TF_BLOCKS_PER_ELEMENT = 256, TF_PHILOX = 1 };

/* NULL for any other op. */
static inline const char *tf_twin_of(const tf_node *node)
{
    return tf_is(node, "RandomUniform")          ? "StatelessRandomUniformV2"
           : tf_is(node, "RandomStandardNormal") ? "StatelessRandomNormalV2"
           : tf_is(node, "RandomUniformInt")     ? "StatelessRandomUniformIntV2"
                                                 : NULL;
}

#endif
