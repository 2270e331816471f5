/* The library never prints. Warnings wait here until the host takes them. */
#ifndef PLUGIN_WARNINGS_H
#define PLUGIN_WARNINGS_H

#include "base/error.h"

#include <stdatomic.h>

/* On any thread. If many are waiting already, it is dropped. */
void plugin_warn(const char *format, ...) BASE_PRINTF(1);

/* How many are waiting: the host can look after every run, for the cost of a load. */
SW_API extern atomic_int sw_plugin_warning_count;

/* Moves the oldest into warning->message. Returns false if there is none. */
SW_API bool sw_plugin_take_warning(sw_error *warning);

#endif
