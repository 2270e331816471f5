/* Shorthand for the tests of the public interface. */
#ifndef TESTS_PUBLIC_H
#define TESTS_PUBLIC_H

#include "check.h"

#include <string.h>

#define LIST(type, ...) BASE_COUNT(((type[]){__VA_ARGS__})), ((type[]){__VA_ARGS__})
#define OP(g, name, ...) sw_graph_op(g, name, LIST(const sw_value *, __VA_ARGS__), 0, NULL)
#define VECTOR(name, ...)                                                                          \
    ((sw_tensor){                                                                                  \
        name, SW_FLOAT32, 1, {BASE_COUNT(((float[]){__VA_ARGS__}))}, (float[]){__VA_ARGS__}})

static _Thread_local sw_error failure;

#define CHECK_OK(call) CHECK((call) == SW_OK, "%s", failure.message)
#define CHECK_FAILS(call, wanted, words)                                                           \
    CHECK((call) == (wanted) && strstr(failure.message, words), "%d: %s", failure.status,          \
          failure.message)

static inline const sw_value *vector_input(sw_graph *g, const char *name)
{
    return sw_graph_input(g, &(sw_tensor){name, SW_FLOAT32, 1, {SW_UNKNOWN}});
}

static inline void end_session(void *session)
{
    sw_session_free(session);
}

static inline sw_session *start_session(mem_arena *arena, const char *option)
{
    sw_session *session;

    CHECK_OK(sw_session_new((const char *[]){option, NULL}, &session, &failure));
    mem_on_free(arena, end_session, session);
    return session;
}

/* Frees the graph. The id is 0 after a failure. */
static inline int64_t hand_over(sw_session *session, sw_graph *g)
{
    int64_t id;

    sw_session_add(session, g, &id, &failure);
    sw_graph_free(g);
    return id;
}

/* Releases `found`. */
static inline bool holds(sw_tensor *found, sw_tensor wanted)
{
    bool same = found->data && found->dtype == wanted.dtype && found->rank == wanted.rank &&
                !memcmp(found->shape, wanted.shape, (size_t)wanted.rank * sizeof(int64_t)) &&
                !memcmp(found->data, wanted.data, sw_tensor_bytes(&wanted));

    sw_tensor_release(found);
    return same;
}

/* Of a graph with one input and one output. */
static inline sw_status run_on(sw_session *session, int64_t id, sw_tensor input, sw_tensor *output)
{
    *output = (sw_tensor){0};
    return id ? sw_session_run(session, id, 1, &input, 1, output, &failure) : failure.status;
}

static inline bool gives(sw_session *session, int64_t id, sw_tensor input, sw_tensor wanted)
{
    sw_tensor output;

    return run_on(session, id, input, &output) == SW_OK && holds(&output, wanted);
}

#define CHECK_GIVES(...) CHECK(gives(__VA_ARGS__), "%s", failure.message)

#endif
