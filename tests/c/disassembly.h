/* Machine code as objdump reads it, against the text that each piece should have. */
#ifndef TESTS_DISASSEMBLY_H
#define TESTS_DISASSEMBLY_H

#include "check.h"
#include "cpu/emit/mir.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    size_t end;
    const char *wanted; /* Instructions end in ";", and "|" parts the texts that will do. */
    const char *text;
} piece;

typedef struct {
    mir m;
    mem_arena texts;
    VEC(piece) pieces;
} listing;

/* The code since the last piece is one more. */
static inline void listing_expect(listing *l, const char *wanted)
{
    VEC_PUSH(&l->texts, &l->pieces, (piece){l->m.length, wanted});
    mir_reserve(&l->m, 256);
}

static inline void cut_out(char *from, size_t length)
{
    memmove(from, from + length, strlen(from + length) + 1);
}

/* Drops padding and what only tells equal encodings apart. An address that is relative to the
 * instruction becomes the place that it names. */
static inline void tidy_line(char *line)
{
    char *comment = strstr(line, " # 0x"), *at;

    line[strcspn(line, "\n")] = 0;
    if (comment && (at = strstr(line, "rip+"))) {
        char rest[128];

        *comment = 0;
        snprintf(rest, sizeof rest, "pool%lld%s", (long long)strtoull(comment + 3, NULL, 16),
                 strchr(at, ']'));
        memcpy(at, rest, strlen(rest) + 1);
    }
    while ((at = strstr(line, "  ")))
        cut_out(at, strspn(at, " ") - 1);
    if ((at = strstr(line, "+0x0]")))
        cut_out(at, strlen("+0x0"));
    if (!strncmp(line, "{evex} ", strlen("{evex} ")) || !strncmp(line, "rex ", strlen("rex ")))
        cut_out(line, strcspn(line, " ") + 1);
    if (*line && line[strlen(line) - 1] == ' ')
        line[strlen(line) - 1] = 0;
}

/* Gives each piece its text. */
static inline void listing_read(listing *l)
{
    char path[] = "/tmp/spotweld-code-XXXXXX", line[256], *text;
    int file = mkstemp(path), at = 0;
    mem_text own = {&l->texts};

    ERROR_ASSERT(file >= 0 && write(file, l->m.code, l->m.length) == (ssize_t)l->m.length);
    close(file);

    FILE *output = popen(mem_format(&l->texts,
                                    "$(command -v x86_64-linux-gnu-objdump || echo objdump) -D -z "
                                    "-b binary -m i386:x86-64 -M intel --no-show-raw-insn %s",
                                    path),
                         "r");
    ERROR_ASSERT(output);
    while (fgets(line, sizeof line, output)) {
        size_t place = strtoull(line, &text, 16);

        if (strncmp(text, ":\t", 2) != 0)
            continue;
        for (; at < l->pieces.count - 1 && place >= l->pieces.at[at].end; at++) {
            l->pieces.at[at].text = place == l->pieces.at[at].end ? own.data : "(too long)";
            own = (mem_text){&l->texts};
        }
        tidy_line(text + 2);
        mem_text_add(&own, text + 2, strlen(text + 2));
        mem_text_add(&own, ";", 1);
    }
    l->pieces.at[at].text = own.data;

    int status = pclose(output);
    unlink(path);
    if (status)
        error_raise(SW_INTERNAL, "objdump for x86-64, of binutils, did not run");
}

static inline void listing_clear(listing *l)
{
    mem_arena_free(&l->texts);
    memset(&l->pieces, 0, sizeof l->pieces);
    l->m.length = 0;
}

static inline bool is_among(const char *text, const char *choices)
{
    for (const char *at = choices;; at++) {
        size_t length = strcspn(at, "|");

        if (length == strlen(text) && !strncmp(at, text, length))
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

/* Returns the number of pieces, and starts anew. */
static inline int listing_check(listing *l)
{
    int count = l->pieces.count;

    if (count)
        listing_read(l);
    for (int i = 0; i < count; i++) {
        const char *text = l->pieces.at[i].text ? l->pieces.at[i].text : "";
        CHECK(is_among(text, l->pieces.at[i].wanted), "%d lanes: \"%s\" should be \"%s\"",
              l->m.isa->lanes, text, l->pieces.at[i].wanted);
    }
    listing_clear(l);
    return count;
}

#endif
