/* The elements of a TensorProto: raw, listed by type, or in another file. */
#include "import/foreign.h"
#include "import/onnx/proto.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    DIMS = 1,
    SEGMENT = 3,
    FLOAT_DATA,
    INT32_DATA,
    INT64_DATA = 7,
    RAW_DATA = 9,
    DOUBLE_DATA,
    UINT64_DATA,
    EXTERNAL_DATA = 13,
    DATA_LOCATION,
};

typedef struct {
    const char *name;
    ir_dtype dtype;
    int field; /* That lists its elements. */
    int narrow_bits;
} data_type;

static const data_type types[] = {
    {"undefined", IR_NONE},
    {"float", IR_F32, FLOAT_DATA},
    {"uint8", IR_U8, INT32_DATA},
    {"int8", IR_I8, INT32_DATA},
    {"uint16", IR_U16, INT32_DATA},
    {"int16", IR_I16, INT32_DATA},
    {"int32", IR_I32, INT32_DATA},
    {"int64", IR_I64, INT64_DATA},
    {"string", IR_NONE},
    {"bool", IR_BOOL, INT32_DATA},
    {"float16", IR_F16, INT32_DATA},
    {"double", IR_F64, DOUBLE_DATA},
    {"uint32", IR_U32, UINT64_DATA},
    {"uint64", IR_U64, UINT64_DATA},
    {"complex64", IR_NONE},
    {"complex128", IR_NONE},
    {"bfloat16", IR_BF16, INT32_DATA},
    {"float8e4m3fn", IR_NONE},
    {"float8e4m3fnuz", IR_NONE},
    {"float8e5m2", IR_NONE},
    {"float8e5m2fnuz", IR_NONE},
    {"uint4", IR_U8, INT32_DATA, 4},
    {"int4", IR_I8, INT32_DATA, 4},
    {"float4e2m1", IR_NONE},
    {"float8e8m0", IR_NONE},
    {"uint2", IR_U8, INT32_DATA, 2},
    {"int2", IR_I8, INT32_DATA, 2},
    {"float6e2m3", IR_NONE},
    {"float6e3m2", IR_NONE},
};

static const data_type *type_of(int64_t type)
{
    return &types[type >= 0 && type < BASE_COUNT(types) ? type : 0];
}

ir_dtype onnx_dtype(int64_t type)
{
    return type_of(type)->dtype;
}

int onnx_narrow_bits(int64_t type)
{
    return type_of(type)->narrow_bits;
}

const char *onnx_type_name(int64_t type)
{
    return type_of(type)->name;
}

static _Noreturn void reject(const char *what, const char *cause)
{
    error_raise(SW_INVALID_ARGUMENT, "%s: %s", what, cause);
}

static ir_tensor read_header(const char *what, const onnx_tensor *tensor)
{
    ir_tensor header = {onnx_dtype(tensor->type)};
    wire_bytes message = tensor->message;
    int64_t count = 1;
    uint64_t size;

    if (header.dtype == IR_NONE)
        error_raise(SW_UNSUPPORTED, "%s: the engine lacks the type %s", what,
                    onnx_type_name(tensor->type));
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == SEGMENT)
            error_raise(SW_UNSUPPORTED, "%s: it is stored in segments", what);
        while (field.number == DIMS && wire_next_scalar(&field, WIRE_VARINT, &size)) {
            if (header.rank == IR_MAX_RANK)
                error_raise(SW_UNSUPPORTED, "%s: it has more than the limit of %d dimensions", what,
                            IR_MAX_RANK);
            if (size > INT64_MAX || __builtin_mul_overflow(count, size ? size : 1, &count))
                reject(what, "its shape is negative or too large");
            header.dim[header.rank++] = (int64_t)size;
        }
    }
    return header;
}

/* Stores the elements that the type's field lists, unless `out` is NULL. Returns their number. */
static size_t walk_listed(const onnx_tensor *tensor, char *out)
{
    const data_type *type = type_of(tensor->type);
    size_t count = 0, size = (size_t)ir_dtype_size(type->dtype);
    wire_type encoding = type->field == FLOAT_DATA    ? WIRE_FIXED32
                         : type->field == DOUBLE_DATA ? WIRE_FIXED64
                                                      : WIRE_VARINT;
    wire_bytes message = tensor->message;
    uint64_t bits;

    for (wire_field field; wire_next(&message, &field);)
        for (; field.number == type->field && wire_next_scalar(&field, encoding, &bits); count++)
            for (size_t byte = 0; out && byte < size; byte++)
                *out++ = (char)(bits >> 8 * byte);
    return count;
}

static wire_bytes listed_bytes(const import_source *source, const onnx_tensor *tensor,
                               const ir_tensor *header)
{
    int field = type_of(tensor->type)->field;
    size_t size = (size_t)ir_dtype_size(header->dtype);
    wire_bytes packed = wire_find(tensor->message, field).bytes;

    /* Packed floats are their own bytes. */
    if ((field == FLOAT_DATA || field == DOUBLE_DATA) && packed.length &&
        packed.length / size == (size_t)ir_tensor_count(header))
        return packed;

    size_t count = walk_listed(tensor, NULL);
    char *data = mem_alloc(source->context->lasting, count + 1, size);
    walk_listed(tensor, data);
    return (wire_bytes){data, count * size};
}

/* NULL if the key is absent. */
static const char *external_entry(mem_arena *arena, const onnx_tensor *tensor, const char *what,
                                  const char *key)
{
    wire_bytes message = tensor->message;
    const char *found = NULL;

    for (wire_field field; wire_next(&message, &field);) {
        if (field.number != EXTERNAL_DATA)
            continue;

        wire_bytes name = wire_find(field.bytes, 1).bytes, value = wire_find(field.bytes, 2).bytes;
        if (name.length != strlen(key) || memcmp(name.data, key, name.length) != 0)
            continue;
        found = value.length ? mem_string(arena, value.data, value.length) : "";
        if (strlen(found) != value.length)
            reject(what, mem_format(arena, "the %s of its external data holds a zero byte", key));
    }
    return found;
}

static uint64_t external_number(mem_arena *arena, const onnx_tensor *tensor, const char *what,
                                const char *key, uint64_t fallback)
{
    const char *text = external_entry(arena, tensor, what, key);

    if (!text)
        return fallback;
    errno = 0;

    uint64_t value = strtoull(text, NULL, 10);
    if (errno || !text[0] || text[strspn(text, "0123456789")])
        reject(what, mem_format(arena, "its external data cannot have the %s '%s'", key, text));
    return value;
}

static wire_bytes external_bytes(const import_source *source, const onnx_tensor *tensor,
                                 const char *what, uint64_t needed)
{
    mem_arena *arena = source->temporary;
    const char *location = external_entry(arena, tensor, what, "location");
    uint64_t offset = external_number(arena, tensor, what, "offset", 0);
    uint64_t length = external_number(arena, tensor, what, "length", needed);

    if (!location || !location[0])
        reject(what, "its external data has no location");

    wire_bytes file = import_map(source, location);
    bool fits = offset <= file.length && length <= file.length - offset;
    const char *stand_in = fits ? NULL : import_describe_stand_in(file);
    if (stand_in)
        reject(location, stand_in);
    if (!fits)
        error_raise(SW_INVALID_ARGUMENT,
                    "%s: it needs %llu bytes at offset %llu of %s, which has only %zu and may be "
                    "cut off",
                    what, (unsigned long long)length, (unsigned long long)offset, location,
                    file.length);
    return (wire_bytes){length ? file.data + offset : NULL, length};
}

/* One element for each byte. The first of a packed byte is in its low bits. */
static wire_bytes widened(mem_arena *arena, wire_bytes packed, const data_type *type, size_t count)
{
    int bits = type->narrow_bits, sign = type->dtype == IR_I8 ? 1 << (bits - 1) : 0;
    size_t each = 8 / (size_t)bits;
    char *data = mem_alloc(arena, count + 1, 1);

    for (size_t i = 0; i < count; i++) {
        int code = (uint8_t)packed.data[i / each] >> (i % each * (size_t)bits) & ((1 << bits) - 1);
        data[i] = (char)((code ^ sign) - sign);
    }
    return (wire_bytes){data, count};
}

const ir_tensor *onnx_load_tensor(const import_source *source, onnx_tensor *tensor)
{
    if (tensor->loaded)
        return tensor->loaded;

    const char *what = mem_format(source->temporary, "the tensor '%s'", tensor->name);
    const data_type *type = type_of(tensor->type);
    ir_tensor header = read_header(what, tensor);
    uint64_t count = (uint64_t)ir_tensor_count(&header), needed;
    wire_field raw = wire_find(tensor->message, RAW_DATA);

    if (__builtin_mul_overflow(
            count, type->narrow_bits ? type->narrow_bits : 8 * ir_dtype_size(header.dtype),
            &needed))
        reject(what, "its shape is negative or too large");
    needed = needed / 8 + (needed % 8 != 0);

    wire_bytes bytes = wire_find(tensor->message, DATA_LOCATION).value
                           ? external_bytes(source, tensor, what, needed)
                       : raw.bytes.length ? raw.bytes
                                          : listed_bytes(source, tensor, &header);
    if (type->narrow_bits) {
        if (bytes.length != needed)
            reject(what, "its data does not fit its shape");
        bytes = widened(source->context->lasting, bytes, type, count);
    }
    header = import_weight(source, what, &header, bytes);
    return tensor->loaded = mem_copy(source->context->scratch, &header, sizeof header);
}
