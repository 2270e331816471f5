#include "base/trace.h"

#include "base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char ending[] = "\n]}\n";

struct trace {
    pthread_mutex_t lock;
    int file;
    pid_t process; /* A forked child must not write into its parent's file. */
    int64_t origin;
    bool has_spans;
    off_t written; /* Not counting the ending, which the next write covers. */
    size_t held;
    char buffer[1 << 16];
};

int64_t trace_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Writes what is held and then the ending, so the file is valid whenever the process stops. */
static bool drain(trace *t)
{
    size_t length = t->held + sizeof ending - 1;

    memcpy(t->buffer + t->held, ending, sizeof ending);
    bool ok = pwrite(t->file, t->buffer, length, t->written) == (ssize_t)length;
    t->written += (off_t)t->held;
    t->held = 0;
    return ok;
}

static void put(trace *t, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (t->held + sizeof ending == sizeof t->buffer)
            drain(t);
        t->buffer[t->held++] = text[i];
    }
}

static void put_text(trace *t, const char *text)
{
    put(t, text, strlen(text));
}

static void put_escaped(trace *t, const char *text)
{
    while (*text) {
        size_t length = utf8_printable(text);
        unsigned char byte = (unsigned char)*text;
        char escape[8];

        if (length && byte != '"' && byte != '\\') {
            put(t, text, length);
        } else {
            snprintf(escape, sizeof escape, "\\u%04x", byte);
            put_text(t, escape);
            length = 1;
        }
        text += length;
    }
}

trace *trace_open(const char *path, sw_error *error)
{
    trace *t = calloc(1, sizeof *t);

    if (!t) {
        error_set(error, SW_OUT_OF_MEMORY, "out of memory");
        return NULL;
    }
    t->process = getpid();
    t->origin = trace_now();
    t->file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    put_text(t, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    if (t->file < 0 || !drain(t)) {
        error_set(error, SW_IO_ERROR, "cannot write the trace file %s: %s", path, strerror(errno));
        if (t->file >= 0)
            close(t->file);
        free(t);
        return NULL;
    }
    pthread_mutex_init(&t->lock, NULL);
    return t;
}

static bool is_recording(const trace *t)
{
    return t && t->process == getpid();
}

void trace_flush(trace *t)
{
    if (!is_recording(t))
        return;
    pthread_mutex_lock(&t->lock);
    if (t->held)
        drain(t);
    pthread_mutex_unlock(&t->lock);
}

void trace_close(trace *t)
{
    if (!t)
        return;
    if (is_recording(t)) {
        trace_flush(t);
        pthread_mutex_destroy(&t->lock);
    }
    close(t->file);
    free(t);
}

static int thread_number(void)
{
    static atomic_int threads;
    static _Thread_local int number;

    if (!number)
        number = ++threads;
    return number;
}

/* The format counts microseconds. Integers keep the locale's decimal mark out of it. */
static void put_time(trace *t, const char *key, int64_t nanoseconds)
{
    long long time = nanoseconds > 0 ? nanoseconds : 0;
    char text[64];

    snprintf(text, sizeof text, ",\"%s\":%lld.%03lld", key, time / 1000, time % 1000);
    put_text(t, text);
}

void trace_span(trace *t, const char *category, const char *name, int64_t start, int64_t end)
{
    if (t)
        trace_span_of(t, thread_number(), category, name, start, end);
}

void trace_span_of(trace *t, int thread, const char *category, const char *name, int64_t start,
                   int64_t end)
{
    char place[64];

    if (!is_recording(t))
        return;
    snprintf(place, sizeof place, "\",\"pid\":%d,\"tid\":%d", (int)t->process, thread);

    pthread_mutex_lock(&t->lock);
    if (t->held > sizeof t->buffer / 2)
        drain(t); /* Between spans, unless one is very long. */
    put_text(t, t->has_spans ? ",\n" : "\n");
    t->has_spans = true;
    put_text(t, "{\"ph\":\"X\",\"cat\":\"");
    put_escaped(t, category);
    put_text(t, "\",\"name\":\"");
    put_escaped(t, name);
    put_text(t, place);
    put_time(t, "ts", start - t->origin);
    put_time(t, "dur", end - start);
    put_text(t, "}");
    pthread_mutex_unlock(&t->lock);
}
