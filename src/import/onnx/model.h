/* The reader of ONNX files, as a row of import/formats.c needs it. */
#ifndef IMPORT_ONNX_MODEL_H
#define IMPORT_ONNX_MODEL_H

#include "import/onnx/proto.h"

void onnx_read(const import_source *source, import_model *model);

#endif
