/* Protocol Buffers' wire format. Malformed input raises SW_INVALID_ARGUMENT. */
#ifndef IMPORT_WIRE_H
#define IMPORT_WIRE_H

#include "base/arena.h"

typedef struct {
    const char *data;
    size_t length;
} wire_bytes;

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } wire_type;

typedef struct {
    int number;
    wire_type type;
    uint64_t value;   /* Of a varint or a fixed field. */
    wire_bytes bytes; /* Of a length-delimited field. */
    wire_bytes raw;   /* The whole field, with its tag. */
} wire_field;

/* These take bytes, or a number without a tag, off the front. */
wire_bytes wire_take(wire_bytes *message, uint64_t length);
uint64_t wire_take_varint(wire_bytes *message);

/* Takes the next field off the message. Returns false at its end. */
bool wire_next(wire_bytes *message, wire_field *field);

/* The message's last field of that number, which is the one that counts; all zeros if it has none.
 */
wire_field wire_find(wire_bytes message, int number);

/* Takes the next number off a field of a repeated scalar, packed or not, whose elements have that
 * type. Returns false when the field has no more. */
bool wire_next_scalar(wire_field *field, wire_type type, uint64_t *value);

void wire_put_varint(mem_text *out, int number, uint64_t value);
void wire_put_bytes(mem_text *out, int number, const void *data, size_t length);

#endif
