#include "api/tensors.h"

#include "api/calls.h"
#include "runtime/buffers.h"
#include "runtime/session.h"

#include <inttypes.h>
#include <string.h>

#define SAME(a, b) ((int)(a) == (int)(b))
_Static_assert(SAME(SW_BOOL, IR_BOOL) && SAME(SW_INT64, IR_I64) && SAME(SW_UINT64, IR_U64) &&
                   SAME(SW_FLOAT16, IR_F16) && SAME(SW_BFLOAT16, IR_BF16) &&
                   SAME(SW_FLOAT64, IR_F64) && SAME(SW_FLOAT64 + 1, IR_NONE),
               "dtypes are converted by a cast");
_Static_assert(SAME(SW_UNKNOWN, IR_UNKNOWN) && (int)SW_MAX_RANK >= (int)IR_MAX_RANK,
               "shapes are copied");

const char *sw_dtype_name(sw_dtype dtype)
{
    static const char *const names[] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                        "uint8",    "uint16",  "uint32", "uint64", "float16",
                                        "bfloat16", "float32", "float64"};

    return (unsigned)dtype < BASE_COUNT(names) ? names[dtype] : NULL;
}

/* Below 0 if it is too large, or unknown. */
static int64_t count_bytes(ir_dtype dtype, int rank, const int64_t *sizes)
{
    int64_t bytes = ir_dtype_size(dtype);
    bool overflows = rank < 0;

    for (int d = 0; d < rank; d++) {
        if (sizes[d] == 0)
            return 0;
        overflows |= sizes[d] < 0 || __builtin_mul_overflow(bytes, sizes[d], &bytes);
    }
    return overflows || bytes > RUNTIME_MOST_BYTES ? -1 : bytes;
}

size_t sw_tensor_bytes(const sw_tensor *tensor)
{
    if (!tensor || !sw_dtype_name(tensor->dtype) || tensor->rank > SW_MAX_RANK)
        return 0;

    int64_t bytes = count_bytes((ir_dtype)tensor->dtype, tensor->rank, tensor->shape);
    return bytes < 0 ? 0 : (size_t)bytes;
}

size_t api_tensor_bytes(const ir_tensor *tensor)
{
    int64_t bytes = count_bytes(tensor->dtype, tensor->rank, tensor->dim);

    if (bytes < 0)
        error_raise(SW_OUT_OF_MEMORY, "out of memory: a tensor is too large");
    return (size_t)bytes;
}

void sw_tensor_release(sw_tensor *tensor)
{
    if (tensor) {
        runtime_release(tensor->data);
        tensor->data = NULL;
    }
}

ir_dtype api_read_dtype(sw_dtype dtype, const char *what)
{
    if (!sw_dtype_name(dtype))
        error_raise(SW_INVALID_ARGUMENT, "'%.200s' has the unknown dtype %d", what, (int)dtype);
    return (ir_dtype)dtype;
}

ir_tensor api_read_description(const sw_tensor *tensor, const char *what)
{
    api_need(tensor, "a tensor");

    ir_tensor read = {api_read_dtype(tensor->dtype, what), tensor->rank, .data = tensor->data};
    if (read.rank < SW_UNKNOWN || read.rank > IR_MAX_RANK)
        error_raise(read.rank < 0 ? SW_INVALID_ARGUMENT : SW_UNSUPPORTED,
                    "'%.200s' has rank %d, but ranks go from 0 to %d", what, read.rank,
                    IR_MAX_RANK);
    for (int d = 0; d < read.rank; d++) {
        read.dim[d] = tensor->shape[d];
        if (read.dim[d] < SW_UNKNOWN)
            error_raise(SW_INVALID_ARGUMENT, "'%.200s' has a negative size", what);
    }
    return read;
}

ir_tensor api_read_tensor(const sw_tensor *tensor, const char *what)
{
    ir_tensor read = api_read_description(tensor, what);
    int64_t bytes = count_bytes(read.dtype, read.rank, read.dim);

    for (int d = 0; d < read.rank; d++)
        bytes = read.dim[d] < 0 ? -1 : bytes;
    if (bytes < 0)
        error_raise(SW_INVALID_ARGUMENT, "'%.200s' has an unknown or impossible size", what);
    if (bytes && !read.data)
        error_raise(SW_INVALID_ARGUMENT, "'%.200s' has no data", what);
    return read;
}

ir_tensor api_copy_tensor(mem_arena *arena, const sw_tensor *tensor, const char *what)
{
    ir_tensor copy = api_read_tensor(tensor, what);

    copy.data = mem_copy(arena, copy.data, api_tensor_bytes(&copy));
    return copy;
}

sw_tensor api_show_tensor(const char *name, const ir_tensor *tensor)
{
    sw_tensor shown = {name, (sw_dtype)tensor->dtype, tensor->rank, .data = tensor->data};

    for (int d = 0; d < tensor->rank; d++)
        shown.shape[d] = tensor->dim[d];
    return shown;
}

const char *api_shape_text(mem_arena *arena, int rank, const int64_t *sizes,
                           const char *const *names)
{
    mem_text text = {arena};

    mem_text_format(&text, "%s", rank < 0 ? "[..." : "[");
    for (int d = 0; d < rank; d++) {
        const char *comma = d ? ", " : "";
        if (sizes[d] < 0)
            mem_text_format(&text, "%s%.60s", comma, names && names[d] ? names[d] : "?");
        else
            mem_text_format(&text, "%s%" PRId64, comma, sizes[d]);
    }
    mem_text_format(&text, "]");
    return text.data;
}

static const void *copy_list(mem_arena *arena, const sw_attr *attr, const void *items, size_t size)
{
    if (attr->count < 0 || (attr->count && !items))
        error_raise(SW_INVALID_ARGUMENT, "the attribute '%.200s' is not a list", attr->name);
    return mem_copy(arena, items, (size_t)attr->count * size);
}

ir_attr api_read_attr(mem_arena *arena, const sw_attr *attr)
{
    api_need(attr->name, "an attribute's name");

    const char *name = mem_format(arena, "%s", attr->name);
    switch (attr->kind) {
    case SW_ATTR_INT: return IR_INT(name, attr->i);
    case SW_ATTR_FLOAT: return IR_FLOAT(name, attr->f);
    case SW_ATTR_DTYPE: return IR_DTYPE(name, api_read_dtype(attr->dtype, name));
    case SW_ATTR_STRING:
        api_need(attr->string, "an attribute's string");
        return IR_STRING(name, mem_format(arena, "%s", attr->string));
    case SW_ATTR_INTS:
        return IR_INTS(name, attr->count, copy_list(arena, attr, attr->ints, sizeof(int64_t)));
    case SW_ATTR_FLOATS:
        return (ir_attr){name, IR_ATTR_FLOATS, attr->count,
                         .floats = copy_list(arena, attr, attr->floats, sizeof(double))};
    case SW_ATTR_TENSOR: {
        ir_tensor copy = api_copy_tensor(arena, attr->tensor, name);
        return (ir_attr){name, IR_ATTR_TENSOR, .tensor = mem_copy(arena, &copy, sizeof copy)};
    }
    }
    error_raise(SW_INVALID_ARGUMENT, "the attribute '%.200s' is of an unknown kind", name);
}

int api_show_attrs(mem_arena *arena, int count, const ir_attr *attrs, const sw_attr **shown)
{
    sw_attr *all = MEM_NEW(arena, sw_attr, count), *to = all;

    for (int i = 0; i < count; i++) {
        const ir_attr *a = &attrs[i];
        switch (a->kind) {
        case IR_ATTR_INT: *to++ = (sw_attr){a->name, SW_ATTR_INT, .i = a->i}; break;
        case IR_ATTR_FLOAT: *to++ = (sw_attr){a->name, SW_ATTR_FLOAT, .f = a->f}; break;
        case IR_ATTR_DTYPE:
            *to++ = (sw_attr){a->name, SW_ATTR_DTYPE, .dtype = (sw_dtype)a->dtype};
            break;
        case IR_ATTR_STRING: *to++ = (sw_attr){a->name, SW_ATTR_STRING, .string = a->string}; break;
        case IR_ATTR_INTS:
            *to++ = (sw_attr){a->name, SW_ATTR_INTS, a->count, .ints = a->ints};
            break;
        case IR_ATTR_FLOATS:
            *to++ = (sw_attr){a->name, SW_ATTR_FLOATS, a->count, .floats = a->floats};
            break;
        case IR_ATTR_TENSOR: {
            sw_tensor tensor = api_show_tensor(a->name, a->tensor);
            *to++ = (sw_attr){a->name, SW_ATTR_TENSOR,
                              .tensor = mem_copy(arena, &tensor, sizeof tensor)};
            break;
        }
        default: break;
        }
    }
    *shown = all;
    return (int)(to - all);
}
