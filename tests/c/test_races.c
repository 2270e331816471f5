/* Threads that run, compile, cancel, add and remove at once. scripts/test-threads has the sanitizer
 * that sees races; without it, this sees wrong results and memory that is used after its end. */
#include "busy_model.h"
#include "runtime/session.h"

#include <pthread.h>
#include <stdatomic.h>

enum { RUNNERS = 3, ROUNDS = 6, RUNS_IN_ROUND = 8 };

typedef struct {
    mem_text def;
    float *images;
    sw_graph *graph;
    sw_session *session;
    _Atomic int64_t id;
    atomic_int calls, good_runs;
    atomic_bool goes_on;
} race;

/* The budget, which belongs to the process, has room for one of the packed weights or for all. */
static sw_session *new_session(int round)
{
    const char *options[] = {"threads=3", round % 2 ? "cache_bytes=60000" : "cache_bytes=", NULL};
    sw_session *session;

    CHECK_OK(sw_session_new(options, &session, &failure));
    return session;
}

static void *keep_running(void *state)
{
    race *r = state;

    while (r->goes_on) {
        int call = r->calls++, count = 1 + call * 7 % 24;
        sw_tensor x = {"x", SW_FLOAT32, 4, {count, BUSY_SIDE, BUSY_SIDE, BUSY_CHANNELS}, r->images};
        sw_status status = call % 4 ? run_busy(r->session, r->id, r->images, count)
                                    : sw_session_compile(r->session, r->id, 1, &x, &failure);
        CHECK(status == SW_OK || status == SW_CANCELLED || status == SW_NOT_FOUND, "%s",
              failure.message);
        r->good_runs += status == SW_OK;
    }
    return NULL;
}

/* Sessions come and go beside the runners', on the same graph and on others. */
static void *keep_visiting(void *state)
{
    race *r = state;

    for (int round = 0; round < ROUNDS; round++) {
        sw_session *session = new_session(round);
        sw_graph *own;
        int64_t id;

        CHECK_OK(sw_graph_load_bytes(r->def.data, r->def.length, NULL, NULL, &own, &failure));
        CHECK_OK(sw_session_add(session, round % 2 ? own : r->graph, &id, &failure));
        sw_graph_free(own);
        CHECK_OK(run_busy(session, id, r->images, 9));
        sw_session_free(session);
        CHECK(runtime_read_stats().graphs_live <= RUNNERS + 2, "removed graphs stay");
    }
    return NULL;
}

static void wait_for_calls(const atomic_int *calls, int more)
{
    for (int seen = *calls; *calls < seen + more && !check_failures;)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

static void everything_at_once(mem_arena *arena)
{
    race r = {busy_model(arena), busy_images(arena), .session = new_session(0), .goes_on = true};
    pthread_t threads[RUNNERS + 1];

    CHECK_OK(sw_graph_load_bytes(r.def.data, r.def.length, NULL, NULL, &r.graph, &failure));
    for (int round = 0; round < ROUNDS; round++) {
        int64_t id;

        CHECK_OK(sw_session_add(r.session, r.graph, &id, &failure));
        if (round)
            CHECK_OK(sw_session_remove(r.session, atomic_exchange(&r.id, id), &failure));
        r.id = id;
        for (int i = 0; !round && i <= RUNNERS; i++)
            pthread_create(&threads[i], NULL, i < RUNNERS ? keep_running : keep_visiting, &r);
        wait_for_calls(&r.good_runs,
                       round % 3 ? RUNS_IN_ROUND : 0); /* Or else while it compiles. */
        wait_for_calls(&r.calls, 1);
        CHECK_OK(sw_session_cancel(r.session, id, &failure));
        wait_for_calls(&r.calls, 1);
    }
    r.goes_on = false;
    for (int i = 0; i <= RUNNERS; i++)
        pthread_join(threads[i], NULL);
    sw_session_free(r.session);
    sw_graph_free(r.graph);
    CHECK(!runtime_read_stats().bytes_held && !runtime_read_stats().graphs_live, "all is freed");
}

int main(void)
{
    RUN(everything_at_once);
    return DONE;
}
