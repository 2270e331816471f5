#include "import/wire.h"

enum { LARGEST_FIELD = (1 << 29) - 1, LONGEST_VARINT = 10 };

static _Noreturn void malformed(const char *cause)
{
    error_raise(SW_INVALID_ARGUMENT, "malformed protocol buffer: %s", cause);
}

wire_bytes wire_take(wire_bytes *message, uint64_t length)
{
    if (length > message->length)
        malformed("a field runs past the end");

    wire_bytes taken = {message->data, length};
    message->data = length ? message->data + length : message->data; /* It may be NULL. */
    message->length -= length;
    return taken;
}

uint64_t wire_take_varint(wire_bytes *message)
{
    uint64_t value = 0;

    for (int i = 0; i < LONGEST_VARINT; i++) {
        uint8_t byte = (uint8_t)*wire_take(message, 1).data;
        value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80)
            return value;
    }
    malformed("a number is too long");
}

static uint64_t take_scalar(wire_bytes *message, wire_type type)
{
    if (type == WIRE_VARINT)
        return wire_take_varint(message);
    if (type != WIRE_FIXED32 && type != WIRE_FIXED64)
        malformed("a field has an unknown type");

    wire_bytes bytes = wire_take(message, type == WIRE_FIXED32 ? 4 : 8);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.length; i++)
        value |= (uint64_t)(uint8_t)bytes.data[i] << (8 * i);
    return value;
}

bool wire_next(wire_bytes *message, wire_field *field)
{
    if (!message->length)
        return false;

    const char *start = message->data;
    uint64_t tag = wire_take_varint(message);
    if (tag >> 3 == 0 || tag >> 3 > LARGEST_FIELD)
        malformed("a field has an impossible number");

    *field = (wire_field){.number = (int)(tag >> 3), .type = (wire_type)(tag & 7)};
    if (field->type == WIRE_BYTES) {
        uint64_t length = wire_take_varint(message);
        field->bytes = wire_take(message, length);
    } else {
        field->value = take_scalar(message, field->type);
    }
    field->raw = (wire_bytes){start, (size_t)(message->data - start)};
    return true;
}

wire_field wire_find(wire_bytes message, int number)
{
    wire_field field, found = {0};

    while (wire_next(&message, &field))
        if (field.number == number)
            found = field;
    return found;
}

bool wire_next_scalar(wire_field *field, wire_type type, uint64_t *value)
{
    if (field->type == type) {
        *value = field->value;
        field->type = WIRE_BYTES; /* What is left is an empty packed list. */
        return true;
    }
    if (field->type != WIRE_BYTES)
        malformed("a list holds numbers of the wrong type");
    if (!field->bytes.length)
        return false;
    *value = take_scalar(&field->bytes, type);
    return true;
}

static void put_pair(mem_text *out, int number, wire_type type, uint64_t value)
{
    const uint64_t words[] = {(uint64_t)number << 3 | type, value};
    uint8_t bytes[2 * LONGEST_VARINT];
    size_t length = 0;

    for (int i = 0; i < BASE_COUNT(words); i++) {
        uint64_t word = words[i];
        for (; word >= 0x80; word >>= 7)
            bytes[length++] = (uint8_t)(word | 0x80);
        bytes[length++] = (uint8_t)word;
    }
    mem_text_add(out, bytes, length);
}

void wire_put_varint(mem_text *out, int number, uint64_t value)
{
    put_pair(out, number, WIRE_VARINT, value);
}

void wire_put_bytes(mem_text *out, int number, const void *data, size_t length)
{
    put_pair(out, number, WIRE_BYTES, length);
    mem_text_add(out, data, length);
}
