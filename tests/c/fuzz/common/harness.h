/* What the parsers' harnesses share. Each file in the folder above is one program, which libFuzzer
 * drives (scripts/fuzz-parsers), or else replay.c.
 *
 * A finding is a sanitizer's report, an internal error, a lack of memory, a broken FUZZ_REQUIRE, or
 * an input that takes seconds of CPU time. */
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include "import/model.h"
#include "runtime/session.h"

#include <stdio.h>

typedef size_t fuzz_mutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* Each harness defines these two. The first raises for an input that it refuses. */
void fuzz_read(mem_arena *arena, wire_bytes bytes);
extern fuzz_mutator *const fuzz_mutate;

/* harness.c */

/* Whether fuzz_read accepts the input. It aborts on a finding. */
bool fuzz_try(wire_bytes bytes, sw_error *error);

_Noreturn void fuzz_report(const char *format, ...) BASE_PRINTF(1);
#define FUZZ_REQUIRE(condition)                                                                    \
    ((condition) ? (void)0 : fuzz_report("%s:%d: %s", __FILE__, __LINE__, #condition))

bool fuzz_same(wire_bytes a, wire_bytes b);

/* In the folder that the program runs in. */
FILE *fuzz_new_file(const char *path);
void fuzz_write_file(const char *path, wire_bytes bytes);

/* graphs.c */

/* The graph's text must parse, and print the same again. */
void fuzz_round_trip(mem_arena *arena, const ir_graph *g);

/* Adds the graph to a session, after a round trip, and compiles it for made-up inputs as far as
 * primitives. With FUZZ_GENERATES set, it goes on to machine code. */
void fuzz_compile(mem_arena *arena, runtime_builder *build, void *state);

/* The same for a model's file at that path, or with NULL, for these bytes. */
void fuzz_compile_model(mem_arena *arena, const char *path, wire_bytes bytes);

/* mutators.c: these leave most of an input well formed, so that it gets past the first checks. */

fuzz_mutator fuzz_mutate_fields, fuzz_mutate_words;

/* libFuzzer's own, with the dictionary. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

#endif
