#include "base/numbers.h"
#include "base/pool_graph.h"
#include "check.h"

#include <float.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TASKS = 300, MAX_THREADS = 9, CALLERS = 40 };

typedef struct {
    int threads, runs[MAX_TASKS];
    atomic_int in_seat[MAX_THREADS], faults;
} tally;

static void count_task(void *context, int64_t task, int seat)
{
    tally *t = context;

    if (seat < 0 || seat >= t->threads || atomic_fetch_add(&t->in_seat[seat], 1)) {
        t->faults++;
        return;
    }
    for (volatile int i = 0; i < 100; i++)
        continue;
    t->runs[task]++;
    t->in_seat[seat]--;
}

/* Returns the number of faults. */
static int run_many(int rounds)
{
    int faults = 0;

    for (int round = 0; round < rounds; round++) {
        tally t = {.threads = 1 + round % MAX_THREADS};
        int count = round * 7 % MAX_TASKS;
        if (round % 2)
            pool_hold(t.threads);
        pool_run(t.threads, count, count_task, &t);
        if (round % 2)
            pool_release(t.threads);
        for (int i = 0; i < MAX_TASKS; i++)
            faults += t.runs[i] != (i < count);
        faults += t.faults;
    }
    return faults;
}

static void each_task_runs_once(mem_arena *arena)
{
    CHECK(run_many(1000) == 0, "a task or a seat was misused");
}

static void *caller(void *faults)
{
    *(int *)faults = run_many(40);
    return NULL;
}

static void concurrent_callers(mem_arena *arena)
{
    pthread_t threads[CALLERS];
    int faults[CALLERS];

    for (int i = 0; i < CALLERS; i++)
        pthread_create(&threads[i], NULL, caller, &faults[i]);
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(threads[i], NULL);
        CHECK(faults[i] == 0, "caller %d", i);
    }
}

/* Each stage has the same rows. A task adds up its neighbourhood in an earlier stage, without
 * atomics, so a sanitizer sees a task that starts too soon. */
enum { STAGES = 40, ROWS = 200 };

typedef struct {
    pool_stage stages[STAGES];
    pool_need needs[STAGES];
    pool_range points[STAGES][ROWS];
    unsigned values[STAGES][ROWS];
} stencil;

static void add_neighbours(void *context, pool_place place, int seat)
{
    stencil *s = context;
    const pool_need *need = &s->needs[place.stage];
    pool_range rows = s->points[place.stage][place.task];

    for (int64_t row = rows.first; row <= rows.last; row++) {
        unsigned sum = (unsigned)row;
        for (int64_t i = row - (int)need->high; place.stage && i <= row + (int)need->high; i++)
            if (i >= 0 && i < ROWS)
                sum += s->values[need->stage][need->is_whole ? ROWS - 1 - i : i];
        s->values[place.stage][row] += sum;
    }
}

static void make_stencil(stencil *s, int seats, int round)
{
    for (int i = 0; i < STAGES; i++) {
        int mix = round * 31 + i * i * 7, reach = mix % 3;
        int tasks = 1 + mix % (int)base_min(i % 3 ? ROWS : 4, (int64_t)seats * POOL_MOST_IN_SHARE);
        s->needs[i] =
            (pool_need){(int)base_max(i - 1 - mix % 9, 0), mix % 5 == 0, 1, -reach, reach};
        s->stages[i] = (pool_stage){tasks, mix % seats, i > 0, &s->needs[i], s->points[i]};
        if (i - s->needs[i].stage > 6) /* The window covers it. */
            s->stages[i].need_count = 0;
        for (int task = 0; task < tasks; task++)
            s->points[i][task] = (pool_range){ROWS * task / tasks, ROWS * (task + 1) / tasks - 1};
    }
}

static void tasks_wait_for_their_needs(mem_arena *arena)
{
    for (int round = 0; round < 60; round++) {
        stencil *got = MEM_NEW(arena, stencil, 1), *want = MEM_NEW(arena, stencil, 1);
        pool_graph graph = {round % 10 ? 1 + round % MAX_THREADS : 64, STAGES, 6, got->stages};
        void *memory = aligned_alloc(POOL_LINE, (size_t)pool_board_bytes(&graph));
        pool_board board = pool_board_start(&graph, memory);

        make_stencil(got, graph.seats, round);
        make_stencil(want, graph.seats, round);
        pool_run_graph(&board, add_neighbours, got);
        free(memory);
        for (int stage = 0; stage < STAGES; stage++)
            for (int task = 0; task < want->stages[stage].tasks; task++)
                add_neighbours(want, (pool_place){stage, task}, 0);
        CHECK(!memcmp(got->values, want->values, sizeof got->values), "round %d", round);
    }
}

/* Seat 1 never ends its first task, and seat 2 never comes. */
static void a_seat_keeps_its_rows_then_steals(mem_arena *arena)
{
    static const pool_range points[] = {{0, 9}, {10, 19}, {20, 29}};
    static const pool_need same_rows = {0, false, 1, 0, 0};
    static const pool_stage stages[] = {{3, .points = points}, {3, 0, 1, &same_rows, points}};
    static const pool_place order[] = {{0, 0}, {1, 0}, {0, 2}, {1, 2}};
    pool_graph graph = {3, 2, 8, stages};
    void *memory = aligned_alloc(POOL_LINE, (size_t)pool_board_bytes(&graph));
    pool_board board = pool_board_start(&graph, memory);
    pool_place place;

    CHECK(pool_claim_own(&board, 1, &place) && place.stage == 0 && place.task == 1, "its own");
    for (int i = 0; i < BASE_COUNT(order); i++) {
        bool found = pool_claim_own(&board, 0, &place) || pool_steal(&board, 0, &place);
        CHECK(found && place.stage == order[i].stage && place.task == order[i].task, "turn %d", i);
        pool_end_task(&board, place);
    }
    CHECK(!pool_claim_own(&board, 0, &place) && !pool_steal(&board, 0, &place), "it must wait");
    free(memory);
}

/* Tasks that end only when all have begun, so each needs a thread of its own. */
typedef struct {
    int count;
    atomic_int arrived, faults;
} meeting;

static void meet(void *context, int64_t task, int seat)
{
    meeting *m = context;
    volatile float smallest = FLT_MIN;
    sigset_t mask;

    m->arrived++;
    for (int i = 0; i < 200000 && m->arrived < m->count; i++)
        usleep(100);
    m->faults += m->arrived < m->count;
    if (seat) {
        pthread_sigmask(SIG_SETMASK, NULL, &mask);
        m->faults += !sigismember(&mask, SIGINT) || smallest / 2 != 0;
    }
}

static bool workers_meet(int count)
{
    meeting m = {.count = count};

    pool_run(count, count, meet, &m);
    return m.faults == 0;
}

static void parked_workers_wake(mem_arena *arena)
{
    for (int count = 2; count <= MAX_THREADS; count++) {
        usleep(5000);
        CHECK(workers_meet(count), "%d threads", count);
    }
    for (int round = 0; round < 2; round++) {
        usleep(5000);
        CHECK(workers_meet(80), "where workers wake workers");
    }
}

static void *attend(void *m)
{
    pool_run(MAX_THREADS, MAX_THREADS, meet, m);
    return NULL;
}

static void a_stalled_run_blocks_no_other(mem_arena *arena)
{
    meeting m = {.count = MAX_THREADS + 1};
    pthread_t thread;

    pthread_create(&thread, NULL, attend, &m);
    while (m.arrived < MAX_THREADS)
        usleep(100);
    CHECK(run_many(20) == 0, "with every worker busy");
    m.arrived++;
    pthread_join(thread, NULL);
    CHECK(m.faults == 0, "the stalled run gave up");
}

static void *fork_and_wait(void *status)
{
    pool_hold(3);
    pid_t child = fork();
    pool_release(3);
    if (child == 0)
        _exit(!workers_meet(3) || run_many(50));
    waitpid(child, status, 0);
    return NULL;
}

/* The newest thread forks: in any other's child, qemu-user 7 gives out thread numbers twice. */
static void a_child_gets_new_workers(mem_arena *arena)
{
    pthread_t thread;
    int status = -1;

    pthread_create(&thread, NULL, fork_and_wait, &status);
    pthread_join(thread, NULL);
    CHECK(status == 0, "status %d", status);
    CHECK(workers_meet(3), "in the parent");
}

static void float_mode_is_restored(mem_arena *arena)
{
    volatile float smallest = FLT_MIN;
    uint64_t mode = pool_flush_subnormals();
    volatile float flushed = smallest / 2;

    pool_restore_float_mode(mode);
    CHECK(flushed == 0 && smallest / 2 > 0, "%g", flushed);
}

static void threads_follow_the_affinity_mask(mem_arena *arena)
{
    cpu_set_t all, one;

    CHECK(!sched_getaffinity(0, sizeof all, &all), "no mask");
    CHECK(pool_default_threads() >= 1 && pool_default_threads() <= CPU_COUNT(&all), "all");
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one) && pool_default_threads() == 1, "one");
    sched_setaffinity(0, sizeof all, &all);
}

int main(void)
{
    RUN(each_task_runs_once);
    RUN(concurrent_callers);
    RUN(tasks_wait_for_their_needs);
    RUN(a_seat_keeps_its_rows_then_steals);
    RUN(parked_workers_wake);
    RUN(a_stalled_run_blocks_no_other);
    RUN(a_child_gets_new_workers);
    RUN(float_mode_is_restored);
    RUN(threads_follow_the_affinity_mask);
    return DONE;
}
