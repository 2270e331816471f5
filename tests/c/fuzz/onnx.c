/* An ONNX model. */
#include "common/harness.h"

fuzz_mutator *const fuzz_mutate = fuzz_mutate_fields;

void fuzz_read(mem_arena *arena, wire_bytes bytes)
{
    fuzz_compile_model(arena, NULL, bytes);
}
