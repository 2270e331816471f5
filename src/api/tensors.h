/* Between the public tensors and attributes and the engine's. Everything here may raise. */
#ifndef API_TENSORS_H
#define API_TENSORS_H

#include "ir/graph.h"

/* These check it, in the name of `what`. A description may lack data, its rank and sizes. */
ir_dtype api_read_dtype(sw_dtype dtype, const char *what);
ir_tensor api_read_description(const sw_tensor *tensor, const char *what);
ir_tensor api_read_tensor(const sw_tensor *tensor, const char *what);

/* With a copy of the data. */
ir_tensor api_copy_tensor(mem_arena *arena, const sw_tensor *tensor, const char *what);

sw_tensor api_show_tensor(const char *name, const ir_tensor *tensor);
size_t api_tensor_bytes(const ir_tensor *tensor);

/* "[batch, 3, ?]". names may be NULL. */
const char *api_shape_text(mem_arena *arena, int rank, const int64_t *sizes,
                           const char *const *names);

/* A copy of all of it. */
ir_attr api_read_attr(mem_arena *arena, const sw_attr *attr);

/* Those that have a public kind. They borrow from the given ones. Returns their number. */
int api_show_attrs(mem_arena *arena, int count, const ir_attr *attrs, const sw_attr **shown);

#endif
