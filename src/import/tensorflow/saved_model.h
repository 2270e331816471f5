/* One signature of a SavedModel, from TensorFlow 1 or 2, as a model. */
#ifndef IMPORT_TENSORFLOW_SAVED_MODEL_H
#define IMPORT_TENSORFLOW_SAVED_MODEL_H

#include "import/model.h"

bool tf_is_saved_model(wire_bytes bytes);
void tf_read_saved_model(const import_source *source, import_model *model);

#endif
