/* Each call of pool_share posts a job in a static slot, and workers that notice it take seats. A
 * worker that has nothing to do leaves the job before it yields or sleeps, so a caller never waits
 * for one that is slow to arrive or to wake. No path takes a lock. */
#include "base/pool.h"

#include "base/cgroups.h"
#include "base/numbers.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

enum {
    MAX_JOBS = 32,
    JOB_OPEN = 1 << 30,
    WAKES_PER_THREAD = 8, /* Each is a system call, so the woken wake the rest. */
    SMALLEST_STACK = 1 << 20,

    /* Nanoseconds without work. */
    YIELD_AFTER = 20000,       /* Another process may want this CPU. */
    PARK_AFTER = 60000,        /* About what it costs to be woken. */
    PARK_HELD_AFTER = 3000000, /* By now a wake-up is a small part of the wait. */
    LONGEST_NAP = 1000000,
};

typedef struct {
    alignas(POOL_LINE) atomic_int state; /* JOB_OPEN, plus the threads that are in the slot. */
    int seats;
    pool_turn *turn;
    void *context;
    alignas(POOL_LINE) atomic_bool taken[POOL_MOST_SEATS];
} job;

typedef struct {
    alignas(POOL_LINE) atomic_bool parked;
    sem_t wake;
    int wanted; /* By whoever woke it: the workers that are to be awake. */
    pthread_t thread;
    atomic_int avoided; /* 1 + the CPU that it may not use, or 0. */
} worker;

static struct {
    alignas(POOL_LINE) atomic_uint posts; /* Changes when there is something new to look at. */
    atomic_int slots_used;
    alignas(POOL_LINE) atomic_int held, holders; /* Workers that holds ask for; holds. */
    alignas(POOL_LINE) atomic_int worker_count, cpus;
    atomic_bool growing;
    worker workers[POOL_MOST_SEATS - 1];
    job jobs[MAX_JOBS];
} pool;

#define PEEK(object) atomic_load_explicit(&(object), memory_order_relaxed)
#define POKE(object, value) atomic_store_explicit(&(object), value, memory_order_relaxed)

static int64_t affinity_count(void)
{
#ifdef __linux__
    cpu_set_t sets[8];

    if (sched_getaffinity(0, sizeof sets, sets) == 0)
        return CPU_COUNT_S(sizeof sets, sets);
#endif
    return base_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

int pool_default_threads(void)
{
    return (int)cgroup_cpus(cgroup_own_files, affinity_count());
}

uint64_t pool_flush_subnormals(void)
{
    uint64_t mode = 0;

#if defined(__x86_64__)
    mode = _mm_getcsr();
    pool_restore_float_mode(mode | 0x8040); /* Flush to zero, and denormals are zero. */
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    pool_restore_float_mode(mode | 1 << 24);
#endif
    return mode;
}

void pool_restore_float_mode(uint64_t mode)
{
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
}

static int min(int a, int b)
{
    return a < b ? a : b;
}

static int64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool oversubscribed(void)
{
    return PEEK(pool.holders) + min(PEEK(pool.held), PEEK(pool.worker_count)) > PEEK(pool.cpus);
}

/* All zeros at the start of a wait. */
typedef struct {
    unsigned rounds;
    int64_t start, elapsed;
} spinner;

/* One round of a busy wait. Returns whether it is time to give way. Short waits never read the
 * clock. */
static bool spin(spinner *s)
{
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    if (++s->rounds % 64)
        return false;
    if (!s->start)
        s->start = nanoseconds();
    else
        s->elapsed = nanoseconds() - s->start;
    return s->elapsed > YIELD_AFTER || oversubscribed();
}

/* For a wait whose end nobody will announce. A nap is a small part of the wait so far. */
static void give_way(const spinner *s)
{
    int64_t nap = base_min(s->elapsed / 64, LONGEST_NAP);

    if (s->elapsed > PARK_HELD_AFTER)
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
    else
        sched_yield();
}

/* Takes turns until the job is finished, or it is time to give way. */
static pool_progress work(const job *j, int seat, spinner *idle)
{
    for (;;) {
        pool_progress progress = j->turn(j->context, seat);
        if (progress == POOL_WORKED)
            *idle = (spinner){0};
        else if (progress == POOL_FINISHED || spin(idle))
            return progress;
    }
}

/* A worker prefers the same seat in each job, so that its share of the data stays in its cache.
 * Returns 0, the caller's seat, if none is to be had. */
static int take_seat(job *j, int index)
{
    int others = j->seats - 1;

    if (index >= others && index >= PEEK(pool.held))
        return 0;
    for (int i = 0; i < others; i++) {
        int seat = 1 + (index + i) % others;
        if (!atomic_exchange(&j->taken[seat], true))
            return seat;
    }
    return 0;
}

/* Returns whether some job may yet have work for the worker. */
static bool visit_jobs(int index, spinner *idle)
{
    bool is_awaited = false;

    for (job *j = pool.jobs; j < pool.jobs + atomic_load(&pool.slots_used); j++) {
        if (!(atomic_load(&j->state) & JOB_OPEN))
            continue;
        int seat = atomic_fetch_add(&j->state, 1) & JOB_OPEN ? take_seat(j, index) : 0;
        if (seat) {
            is_awaited |= work(j, seat, idle) == POOL_BLOCKED;
            atomic_store(&j->taken[seat], false);
        }
        atomic_fetch_sub(&j->state, 1);
    }
    return is_awaited;
}

/* Wakes the workers below `wanted` that are this one's to wake, in a tree whose root, the caller,
 * is number -1. It stands in for any that is awake already. */
static void wake_others(int index, int wanted)
{
    int first = (index + 1) * WAKES_PER_THREAD;

    for (int i = first; i < min(first + WAKES_PER_THREAD, wanted); i++) {
        worker *w = &pool.workers[i];
        if (atomic_load(&w->parked) && atomic_exchange(&w->parked, false)) {
            w->wanted = wanted;
            sem_post(&w->wake);
        } else {
            wake_others(i, wanted);
        }
    }
}

/* Whoever clears `parked` for another thread posts its semaphore once. */
static void park(worker *w, unsigned seen)
{
    atomic_store(&w->parked, true);
    if (atomic_load(&pool.posts) != seen && atomic_exchange(&w->parked, false))
        return;
    while (sem_wait(&w->wake) != 0)
        continue;
    wake_others((int)(w - pool.workers), w->wanted);
}

static void *worker_main(void *self)
{
    worker *w = self;
    int index = (int)(w - pool.workers);
    spinner idle = {0};

    pool_flush_subnormals();
    for (;;) {
        unsigned seen = atomic_load(&pool.posts);
        if (visit_jobs(index, &idle)) {
            give_way(&idle);
            continue;
        }
        if (index < PEEK(pool.held))
            idle = (spinner){0};
        while (PEEK(pool.posts) == seen) {
            if (spin(&idle))
                sched_yield();
            if (idle.elapsed > PARK_AFTER &&
                (index >= PEEK(pool.held) || idle.elapsed > PARK_HELD_AFTER)) {
                park(w, seen);
                idle = (spinner){0};
            }
        }
    }
    return NULL;
}

/* Only the thread that forked lives on in the child. */
static void forget_workers(void)
{
    for (int i = 0; i < PEEK(pool.slots_used); i++) {
        POKE(pool.jobs[i].state, 0);
        for (int seat = 0; seat < POOL_MOST_SEATS; seat++)
            POKE(pool.jobs[i].taken[seat], false);
    }
    POKE(pool.worker_count, 0);
    POKE(pool.held, 0);
    POKE(pool.holders, 0);
    POKE(pool.growing, false);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

/* The default stack is the process's choice, or with musl 128 KB: less than a kernel may need. */
static bool start_thread(worker *w)
{
    pthread_attr_t attributes;
    size_t stack = 0;

    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_getstacksize(&attributes, &stack);
    if (stack < SMALLEST_STACK)
        pthread_attr_setstacksize(&attributes, SMALLEST_STACK);

    bool has_started = pthread_create(&w->thread, &attributes, worker_main, w) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

static bool start_worker(worker *w)
{
    w->avoided = 0;
    POKE(w->parked, false);
    if (sem_init(&w->wake, 0, 0) != 0 || !start_thread(w))
        return false;
#ifdef __linux__
    pthread_setname_np(w->thread, "spotweld");
#endif
    pthread_detach(w->thread);
    return true;
}

/* Tries to have that many workers. They inherit a mask that leaves signals to the program. */
static void grow(int wanted)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sigset_t all, before;

    if (PEEK(pool.worker_count) >= wanted)
        return;
    pthread_once(&once, watch_forks);
    if (atomic_exchange(&pool.growing, true))
        return;
    POKE(pool.cpus, pool_default_threads());
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (int i = PEEK(pool.worker_count); i < wanted && start_worker(&pool.workers[i]); i++)
        atomic_store(&pool.worker_count, i + 1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    atomic_store(&pool.growing, false);
}

/* Linux likes to wake a thread on its waker's CPU, and may take many milliseconds to part them. */
static void keep_away(worker *w)
{
#ifdef __linux__
    int here = sched_getcpu();
    cpu_set_t allowed;

    if (here < 0 || here + 1 == w->avoided || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    CPU_CLR(here, &allowed);
    if (CPU_COUNT(&allowed))
        pthread_setaffinity_np(w->thread, sizeof allowed, &allowed);
    w->avoided = here + 1;
#endif
}

/* Makes the first `wanted` workers look for jobs. */
static void post(int wanted)
{
    atomic_fetch_add(&pool.posts, 1);
    wake_others(-1, min(wanted, atomic_load(&pool.worker_count)));
}

/* NULL if all slots are in use. */
static job *take_slot(void)
{
    for (int i = 0; i < MAX_JOBS; i++) {
        int empty = 0, used = PEEK(pool.slots_used);
        while (used <= i && !atomic_compare_exchange_weak(&pool.slots_used, &used, i + 1))
            continue;
        if (atomic_compare_exchange_strong(&pool.jobs[i].state, &empty, 1))
            return &pool.jobs[i];
    }
    return NULL;
}

void pool_share(int threads, pool_turn *turn, void *context)
{
    int seats = min(threads, POOL_MOST_SEATS);
    spinner idle = {0};

    grow(seats - 1);
    job *j = seats > 1 && PEEK(pool.worker_count) ? take_slot() : NULL;
    if (!j) {
        while (turn(context, 0) != POOL_FINISHED)
            continue;
        return;
    }
    j->seats = seats;
    j->turn = turn;
    j->context = context;
    atomic_fetch_add(&j->state, JOB_OPEN);
    post(seats - 1);
    while (work(j, 0, &idle) == POOL_BLOCKED)
        give_way(&idle);

    /* Whoever is still seated may look at the context once more. */
    atomic_fetch_sub(&j->state, JOB_OPEN);
    while (atomic_load(&j->state) > 1)
        if (spin(&idle))
            give_way(&idle);
    atomic_fetch_sub(&j->state, 1);
}

static int workers_of(int threads)
{
    return threads > 1 ? min(threads, POOL_MOST_SEATS) - 1 : 0;
}

void pool_hold(int threads)
{
    int wanted = workers_of(threads);

    if (!wanted)
        return;
    grow(wanted);
    if (atomic_fetch_add(&pool.holders, 1) == 0)
        for (int i = 0; i < min(wanted, atomic_load(&pool.worker_count)); i++)
            keep_away(&pool.workers[i]);
    post(atomic_fetch_add(&pool.held, wanted) + wanted);
}

/* Stops at zero, since a fork forgets the holds. */
static void take_back(atomic_int *counter, int amount)
{
    int now = PEEK(*counter);

    while (!atomic_compare_exchange_weak(counter, &now, now - min(now, amount)))
        continue;
}

void pool_release(int threads)
{
    int wanted = workers_of(threads);

    if (!wanted)
        return;
    take_back(&pool.held, wanted);
    take_back(&pool.holders, 1);
}
