/* The library never prints. Warnings wait here until the host calls sw_take_warning. */
#ifndef RUNTIME_WARNINGS_H
#define RUNTIME_WARNINGS_H

#include "base/error.h"

#include <stdatomic.h>

/* On any thread. If many are waiting already, it is dropped. */
void runtime_warn(const char *format, ...) BASE_PRINTF(1);

/* How many are waiting: the host can look after every run, for the cost of a load. */
SW_API extern atomic_int sw_internal_warning_count;

#endif
