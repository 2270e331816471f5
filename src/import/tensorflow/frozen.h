/* A GraphDef whose weights are constants, as a model. Its placeholders are the inputs, and unless
 * the user names the outputs, they are the tensors that nothing reads. */
#ifndef IMPORT_TENSORFLOW_FROZEN_H
#define IMPORT_TENSORFLOW_FROZEN_H

#include "import/model.h"

bool tf_is_frozen_graph(wire_bytes bytes);
void tf_read_frozen_graph(const import_source *source, import_model *model);

#endif
