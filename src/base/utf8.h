/* Users' names may hold any bytes. Whatever writes them into a text file escapes the odd ones. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include "base/arena.h"

/* The bytes of the character at text; 0 for a control character, and for what is not UTF-8. */
static inline size_t utf8_printable(const char *text)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text;

    if (at[0] < 0xc0 || at[0] >= 0xf8)
        return at[0] >= ' ' && at[0] <= '~';

    size_t length = 2U + (at[0] >= 0xe0) + (at[0] >= 0xf0);
    uint32_t code = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    return length;
}

/* A copy with \x0a and the like for each byte that is not printable. Raises. */
const char *utf8_escape(mem_arena *arena, const char *text);

#endif
