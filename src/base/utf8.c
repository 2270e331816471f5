#include "base/utf8.h"

const char *utf8_escape(mem_arena *arena, const char *text)
{
    mem_text out = {.arena = arena};

    for (;;) {
        size_t plain = 0;
        for (size_t length; (length = utf8_printable(text + plain));)
            plain += length;
        if (!text[plain] && !out.length)
            return mem_string(arena, text, plain);
        mem_text_add(&out, text, plain);
        if (!text[plain])
            return out.data;
        mem_text_format(&out, "\\x%02x", (unsigned char)text[plain]);
        text += plain + 1;
    }
}
