#include "runtime/warnings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum { CAPACITY = 16 };

atomic_int sw_internal_warning_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sw_error ring[CAPACITY];
static int oldest;

void runtime_warn(const char *format, ...)
{
    va_list args;

    pthread_mutex_lock(&lock);
    if (sw_internal_warning_count < CAPACITY) {
        sw_error *warning = &ring[(oldest + sw_internal_warning_count++) % CAPACITY];
        va_start(args, format);
        vsnprintf(warning->message, sizeof warning->message, format, args);
        va_end(args);
    }
    pthread_mutex_unlock(&lock);
}

int sw_take_warning(sw_error *warning)
{
    if (!sw_internal_warning_count)
        return 0;
    pthread_mutex_lock(&lock);
    bool found = sw_internal_warning_count > 0;
    if (found) {
        *warning = ring[oldest];
        oldest = (oldest + 1) % CAPACITY;
        sw_internal_warning_count--;
    }
    pthread_mutex_unlock(&lock);
    return found;
}
