#include "api/calls.h"

#include "runtime/buffers.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int callers, forkers; /* Threads. */
static _Thread_local int depth;

void api_lock(void)
{
    pthread_mutex_lock(&lock);
}

void api_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A program's own kernel may be what forks. */
static void before_fork(void)
{
    api_lock();
    forkers++;
    while (callers > (depth > 0))
        pthread_cond_wait(&changed, &lock);
}

static void after_fork_in_parent(void)
{
    forkers--;
    pthread_cond_broadcast(&changed);
    api_unlock();
}

static void after_fork_in_child(void)
{
    forkers = 0;
    pthread_cond_init(&changed, NULL); /* Its waiters are not in this process. */
    api_unlock();
}

/* The handler that is set last runs first, and runs cannot end once the buffers' has its lock. */
static void watch_forks(void)
{
    runtime_buffers_watch_forks();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (depth++)
        return;
    pthread_once(&once, watch_forks);
    api_lock();
    while (forkers)
        pthread_cond_wait(&changed, &lock);
    callers++;
    api_unlock();
}

static void leave(void)
{
    if (--depth)
        return;
    api_lock();
    callers--;
    if (forkers)
        pthread_cond_broadcast(&changed);
    api_unlock();
}

typedef struct {
    void (*body)(mem_arena *temporary, void *state);
    void *state;
    mem_arena temporary;
} call;

static void run_body(void *context)
{
    call *c = context;

    c->body(&c->temporary, c->state);
}

sw_status api_call(void (*body)(mem_arena *temporary, void *state), void *state, sw_error *error)
{
    call c = {body, state};
    sw_error unwanted;

    error = error ? error : &unwanted;
    enter();
    error_catch(run_body, &c, error);
    mem_arena_free(&c.temporary);
    leave();
    return error->status;
}

void api_need(const void *pointer, const char *what)
{
    if (!pointer)
        error_raise(SW_INVALID_ARGUMENT, "%s is NULL", what);
}

void api_check(bool ok, const sw_error *error)
{
    if (!ok)
        error_raise(error->status, "%s", error->message);
}

const char *api_option_name(mem_arena *arena, const char *option, const char **value)
{
    const char *equals = strchr(option, '=');

    if (!equals)
        error_raise(SW_INVALID_ARGUMENT, "option '%.200s' has no value: write name=value", option);
    *value = equals + 1;
    return mem_string(arena, option, (size_t)(equals - option));
}
