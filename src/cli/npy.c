#include "api/tensors.h"
#include "base/files.h"
#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_LENGTH = 6, HEADER_ALIGNMENT = 64, LONGEST_HEADER = 65535 };

static const char magic[] = "\223NUMPY";
static const char native = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

static const char *const codes[] = {
    [SW_BOOL] = "b1",    [SW_INT8] = "i1",    [SW_INT16] = "i2",    [SW_INT32] = "i4",
    [SW_INT64] = "i8",   [SW_UINT8] = "u1",   [SW_UINT16] = "u2",   [SW_UINT32] = "u4",
    [SW_UINT64] = "u8",  [SW_FLOAT16] = "f2", [SW_BFLOAT16] = "V2", [SW_FLOAT32] = "f4",
    [SW_FLOAT64] = "f8",
};

typedef struct {
    const char *path, *header;
    sw_tensor tensor;
    bool is_swapped, is_fortran;
} reader;

static _Noreturn void refuse(const reader *r, const char *cause)
{
    error_raise(SW_INVALID_ARGUMENT, "%s: %s", r->path, cause);
}

/* Takes the header off the bytes. */
static void read_start(mem_arena *arena, reader *r, files_contents *bytes)
{
    const uint8_t *at = (const uint8_t *)bytes->data;
    size_t start = MAGIC_LENGTH + 2, length = 0;

    if (bytes->length >= 2 && !memcmp(at, "PK", 2))
        refuse(r, "it seems to be an .npz archive: save each input by itself, with numpy.save");
    if (bytes->length < start || memcmp(at, magic, MAGIC_LENGTH) != 0)
        refuse(r,
               bytes->length ? "it is not an .npy file: write one with numpy.save" : "it is empty");
    if (at[MAGIC_LENGTH] < 1 || at[MAGIC_LENGTH] > 3)
        refuse(r, "it has an unknown version of the .npy format");

    size_t width = at[MAGIC_LENGTH] == 1 ? 2 : 4;
    for (size_t i = 0; i < width && start + i < bytes->length; i++)
        length |= (size_t)at[start + i] << 8 * i;
    start += width;
    if (start + length > bytes->length)
        refuse(r, "it is cut off in its header");
    r->header =
        mem_string(arena, bytes->data + start, length < LONGEST_HEADER ? length : LONGEST_HEADER);
    bytes->data += start + length;
    bytes->length -= start + length;
}

/* The header is a dict in Python's syntax. */
static const char *value_of(const reader *r, const char *key)
{
    const char *at = strstr(r->header, key), *colon = at ? strchr(at, ':') : NULL;

    if (!colon)
        refuse(r, "its header is corrupt");
    return colon + 1 + strspn(colon + 1, " ");
}

static void read_dtype(reader *r)
{
    const char *text = value_of(r, "descr");

    if (*text != '\'' && *text != '"')
        refuse(r, "it holds records, not numbers");
    text++;

    size_t length = strcspn(text, "'\"");
    size_t order = length && strchr("<>|=", *text);
    r->is_swapped = (*text == '<' || *text == '>') && *text != native;
    for (int t = 0; t < BASE_COUNT(codes); t++) {
        r->tensor.dtype = (sw_dtype)t;
        if (length - order == 2 && !memcmp(text + order, codes[t], 2))
            return;
    }
    error_raise(SW_UNSUPPORTED,
                "%s: its dtype is '%.*s', but an input has bools, integers or floats", r->path,
                length < 20 ? (int)length : 20, text);
}

static void read_shape(reader *r)
{
    const char *at = value_of(r, "shape");
    sw_tensor *tensor = &r->tensor;

    if (*at++ != '(')
        refuse(r, "its header is corrupt");
    errno = 0;
    while (isdigit((unsigned char)*(at += strspn(at, ", L")))) {
        char *end;
        if (tensor->rank == IR_MAX_RANK)
            refuse(r, "it has too many dimensions");
        tensor->shape[tensor->rank++] = strtoll(at, &end, 10);
        at = end;
    }
    if (*at != ')' || errno)
        refuse(r, "its header is corrupt");
}

/* Into the order and the form that the engine reads. */
static void rearrange(const reader *r, const char *from, char *to, size_t count, size_t size)
{
    const sw_tensor *t = &r->tensor;
    size_t strides[SW_MAX_RANK] = {0}, place = 0;
    int64_t index[SW_MAX_RANK] = {0};

    for (size_t k = 0, stride = size; k < (size_t)t->rank; k++) {
        size_t d = r->is_fortran ? k : (size_t)t->rank - 1 - k;
        strides[d] = stride;
        stride *= (size_t)t->shape[d];
    }
    for (size_t i = 0; i < count; i++, to += size) {
        for (size_t b = 0; b < size; b++)
            to[b] = from[place + (r->is_swapped ? size - 1 - b : b)];
        if (t->dtype == SW_BOOL)
            *to = (char)(*to != 0);
        for (int d = t->rank - 1; d >= 0; d--) {
            place += strides[d];
            if (++index[d] < t->shape[d])
                break;
            place -= strides[d] * (size_t)index[d];
            index[d] = 0;
        }
    }
}

sw_tensor cli_read_npy(mem_arena *arena, const char *path)
{
    files_contents bytes = files_read(arena, path, path);
    reader r = {path};

    read_start(arena, &r, &bytes);
    read_dtype(&r);
    read_shape(&r);
    r.is_fortran = *value_of(&r, "fortran_order") == 'T';
    r.tensor.data = (void *)bytes.data;
    api_read_tensor(&r.tensor, path);

    size_t wanted = sw_tensor_bytes(&r.tensor),
           size = (size_t)ir_dtype_size((ir_dtype)r.tensor.dtype);
    if (bytes.length < wanted)
        error_raise(SW_INVALID_ARGUMENT, "%s: it is cut off: %s takes %zu bytes, but it has %zu",
                    path, cli_type_text(arena, &r.tensor), wanted, bytes.length);
    if (r.is_swapped || r.is_fortran || r.tensor.dtype == SW_BOOL || (uintptr_t)bytes.data % size) {
        r.tensor.data = mem_alloc(arena, wanted, 1);
        rearrange(&r, bytes.data, r.tensor.data, wanted / size, size);
    }
    return r.tensor;
}

bool cli_write_npy(mem_arena *arena, FILE *file, const sw_tensor *tensor)
{
    enum { START = MAGIC_LENGTH + 4 };
    const char *code = codes[tensor->dtype];
    size_t bytes = sw_tensor_bytes(tensor);
    mem_text header = {arena};

    mem_text_format(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                    code[1] == '1' ? '|' : native, code);
    for (int d = 0; d < tensor->rank; d++)
        mem_text_format(&header, "%" PRId64 ", ", tensor->shape[d]);
    mem_text_format(&header, "), }");
    mem_text_format(&header, "%*s\n", (int)(-(START + header.length + 1) % HEADER_ALIGNMENT), "");

    const uint8_t rest[] = {1, 0, (uint8_t)header.length, (uint8_t)(header.length >> 8)};
    return fputs(magic, file) >= 0 && fwrite(rest, sizeof rest, 1, file) == 1 &&
           fputs(header.data, file) >= 0 && fwrite(tensor->data, 1, bytes, file) == bytes;
}
