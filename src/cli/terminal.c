#include "base/trace.h"
#include "base/utf8.h"
#include "cli/cli.h"

#include <pthread.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

enum { TICK = 250 * 1000 * 1000, PATIENCE = 2 * TICK }; /* In nanoseconds. */
enum { LONGEST_LINE = 8192, PROGRESS_WIDTH = 40 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *current;
static int64_t started;
static bool is_shown;

void cli_print(FILE *file, const char *format, ...)
{
    char line[LONGEST_LINE];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    for (const char *at = line; *at;) {
        size_t length = *at == '\n' ? 1 : utf8_printable(at);
        if (length)
            fwrite(at, 1, length, file);
        else
            fprintf(file, "\\x%02x", (unsigned char)*at);
        at += length ? length : 1;
    }
    fputc('\n', file);
}

static void *show_progress(void *unused)
{
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = TICK}, NULL);
        pthread_mutex_lock(&lock);

        int64_t elapsed = trace_now() - started;
        if (current && elapsed >= PATIENCE) {
            fprintf(stderr, "\r%-10s %6.1f s", current, (double)elapsed / 1e9);
            is_shown = true;
        }
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void start_showing(void)
{
    pthread_t thread;

    if (isatty(STDERR_FILENO) && pthread_create(&thread, NULL, show_progress, NULL) == 0)
        pthread_detach(thread);
}

void cli_progress(const char *work)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_mutex_lock(&lock);
    if (is_shown)
        fprintf(stderr, "\r%*s\r", PROGRESS_WIDTH, "");
    is_shown = false;
    started = current ? started : trace_now();
    current = work;
    pthread_mutex_unlock(&lock);
    if (work)
        pthread_once(&once, start_showing);
}
