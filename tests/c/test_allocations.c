/* What the engine asks of the system, and gives back. A checked build asks for every small object,
 * so of those one in STRIDE is made to fail; or one in as many as the argument says. */
#include "busy_model.h"
#include "failing/failing.h"
#include "runtime/session.h"

#include <unistd.h>

#ifdef SPOTWELD_CHECKED
enum { STRIDE = 400 };
#else
enum { STRIDE = 1 };
#endif

static int stride = STRIDE;

typedef struct {
    const char *path;
    float *images;
    sw_graph *graph;
    sw_session *session;
    int64_t id;
} trial;

static sw_status load(trial *t)
{
    return sw_graph_load(t->path, NULL, NULL, &t->graph, &failure);
}

static sw_status start(trial *t)
{
    return sw_session_new((const char *[]){"threads=2", NULL}, &t->session, &failure);
}

static sw_status add(trial *t)
{
    return sw_session_add(t->session, t->graph, &t->id, &failure);
}

static sw_status run_on_few(trial *t)
{
    return run_busy(t->session, t->id, t->images, 2);
}

/* Its buffers are mapped, and it starts a worker. */
static sw_status run_on_many(trial *t)
{
    return run_busy(t->session, t->id, t->images, 20);
}

static sw_status remove_graph(trial *t)
{
    sw_status status = sw_session_remove(t->session, t->id, &failure);

    CHECK(status == SW_OK, "giving memory back must need none: %s", failure.message);
    return SW_OK;
}

/* The nth request fails. That must end in an error or a right result, leak nothing, and leave the
 * same call able to succeed. Returns whether there are so many. */
static bool survives(trial t, int64_t nth)
{
    static sw_status (*const calls[])(trial *) = {load,       start,       add,
                                                  run_on_few, run_on_many, remove_graph};
    int64_t held = failing_held();
    int lowest_descriptor = dup(0);

    close(lowest_descriptor);
    failing_start(nth, stride);
    for (int i = 0; i < BASE_COUNT(calls); i++) {
        if (calls[i](&t) == SW_OK)
            continue;
        CHECK(failure.status == SW_OUT_OF_MEMORY, "request %d, in call %d: %s", (int)nth, i,
              failure.message);
        CHECK(calls[i](&t) == SW_OK, "after request %d, in call %d: %s", (int)nth, i,
              failure.message);
    }
    sw_session_free(t.session);
    sw_graph_free(t.graph);

    bool has_failed = failing_stop();
    CHECK(failing_held() == held, "request %d leaks %d", (int)nth, (int)(failing_held() - held));
    CHECK(dup(0) == lowest_descriptor && !close(lowest_descriptor), "request %d", (int)nth);
    return has_failed;
}

static void each_request_may_fail(mem_arena *arena)
{
    enum { MAPPED_BYTES = 1 << 20, UNKNOWN_FIELD = 99 };
    char path[] = "/tmp/spotweld-model-XXXXXX";
    mem_text def = busy_model(arena);
    int file = mkstemp(path);
    trial t = {path, busy_images(arena)};
    int64_t nth = 1;

    wire_put_bytes(&def, UNKNOWN_FIELD, mem_alloc(arena, MAPPED_BYTES, 1), MAPPED_BYTES);
    ERROR_ASSERT(write(file, def.data, def.length) == (ssize_t)def.length && !close(file));
    while (survives(t, nth) && !check_failures)
        nth++;
    CHECK(nth > 50 && runtime_read_stats().packings >= nth, "%d requests, and %d packed weights",
          (int)nth, (int)runtime_read_stats().packings);
    printf("%d requests have failed\n", (int)nth - 1);
    unlink(path);
}

/* The sums of the rows of a matrix. */
static int64_t add_sums(sw_session *session)
{
    sw_graph *g = sw_graph_new(NULL);
    const sw_value *x =
        sw_graph_input(g, &(sw_tensor){"x", SW_FLOAT32, 2, {SW_UNKNOWN, SW_UNKNOWN}});

    sw_graph_output(g, "y", OP(g, "Sum", x, sw_graph_scalar(g, SW_INT32, 1)));
    return hand_over(session, g);
}

static void run_sums(sw_session *session, int64_t id, int64_t rows, int64_t columns, float *ones)
{
    sw_tensor y;

    CHECK_OK(run_on(session, id, (sw_tensor){"x", SW_FLOAT32, 2, {rows, columns}, ones}, &y));
    CHECK(y.data && ((const float *)y.data)[rows - 1] == (float)columns, "%d", (int)columns);
    sw_tensor_release(&y);
}

static float *make_ones(mem_arena *arena, int count)
{
    float *ones = MEM_NEW(arena, float, count);

    for (int i = 0; i < count; i++)
        ones[i] = 1;
    return ones;
}

static void distinct_shapes_take_no_more(mem_arena *arena)
{
    enum { SIDE = 100 };
    sw_session *session = start_session(arena, NULL);
    float *ones = make_ones(arena, SIDE * SIDE);
    int64_t id = add_sums(session), held = 0;

    for (int i = 0; i < SIDE * SIDE; i++) {
        run_sums(session, id, 1 + i % SIDE, 1 + i / SIDE, ones);
        held = i < 5 * SIDE ? failing_held() : held;
    }
    CHECK(failing_held() <= held, "%d, after %d", (int)failing_held(), (int)held);
}

static void dropped_graphs_leave_nothing(mem_arena *arena)
{
    sw_session *session = start_session(arena, NULL);
    float *ones = make_ones(arena, 6);
    int64_t held = 0;

    for (int i = 0; i < 1000; i++) {
        int64_t id = add_sums(session);
        run_sums(session, id, 2, 3, ones);
        CHECK_OK(sw_session_remove(session, id, &failure));
        held = i ? held : failing_held();
    }
    CHECK(failing_held() == held, "%d, after %d", (int)failing_held(), (int)held);
}

static void a_huge_request_is_given_back(mem_arena *arena)
{
    enum { BUDGET = 100000 };
    sw_session *session = start_session(arena, mem_format(arena, "cache_bytes=%d", BUDGET));
    mem_text def = busy_model(arena);
    float *images = busy_images(arena);
    sw_graph *g;

    CHECK_OK(sw_graph_load_bytes(def.data, def.length, NULL, NULL, &g, &failure));

    int64_t id = hand_over(session, g);
    CHECK_OK(run_busy(session, id, images, 2));

    int64_t mapped = failing_mapped();
    CHECK_OK(run_busy(session, id, images, BUSY_MOST_IMAGES));
    CHECK(failing_mapped() == mapped, "%d bytes stay", (int)(failing_mapped() - mapped));
    CHECK(runtime_read_stats().bytes_held <= BUDGET, "over the budget");
    start_session(arena, "cache_bytes=100000000");
    CHECK_OK(run_busy(session, id, images, BUSY_MOST_IMAGES));
    CHECK(failing_mapped() > mapped + BUDGET, "a larger budget keeps them");
    start_session(arena, "cache_bytes=0");
    CHECK(failing_mapped() == mapped && !runtime_read_stats().bytes_held, "until it is lowered");
}

int main(int count, char **arguments)
{
    if (count > 1)
        stride = (int)strtol(arguments[1], NULL, 10);
    RUN(each_request_may_fail);
    RUN(distinct_shapes_take_no_more);
    RUN(dropped_graphs_leave_nothing);
    RUN(a_huge_request_is_given_back);
    return DONE;
}
