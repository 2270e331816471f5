/* What every C test shares. A test is a program: main calls RUN for each case and returns DONE. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include "base/arena.h"

#include <stdio.h>

static int check_failures;

/* Reports and goes on. The arguments after the condition are a printf format and its values. */
#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition) && check_failures++ < 50) {                                               \
            printf("%s:%d: %s: ", __FILE__, __LINE__, #condition);                                 \
            printf(__VA_ARGS__);                                                                   \
            printf("\n");                                                                          \
        }                                                                                          \
    } while (0)

typedef struct {
    void (*test)(mem_arena *arena);
    mem_arena arena;
} check_case;

static inline void check_body(void *context)
{
    check_case *c = context;

    c->test(&c->arena);
}

/* Gives the case an arena, and fails it if it raises. */
static inline void check_run(const char *name, void (*test)(mem_arena *arena))
{
    check_case c = {.test = test};
    sw_error error;

    CHECK(error_catch(check_body, &c, &error), "%s raised: %s", name, error.message);
    mem_arena_free(&c.arena);
}

#define RUN(test) check_run(#test, test)
#define DONE (printf("%d failures\n", check_failures), check_failures != 0)

#endif
