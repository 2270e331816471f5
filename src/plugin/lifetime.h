/* How long a kernel keeps what the engine holds for it: until TensorFlow deletes the kernel, or
 * until the end of a graph scope (Python's ScopedGraphManager) in which it ran. Such a scope is
 * process-wide, and lets only one run in. Nothing here raises, and any thread may call. */
#ifndef PLUGIN_LIFETIME_H
#define PLUGIN_LIFETIME_H

#include "plugin/tensorflow.h"
#include "runtime/cache.h"
#include "runtime/list.h"

#include <pthread.h>

/* One for each kernel. */
typedef struct {
    pthread_mutex_t lock; /* Of `held`. */
    runtime_entry *held;  /* A reference, or NULL. Each run takes one of its own. */
    runtime_link in_scope;
    bool is_in_scope;
} plugin_lease;

void plugin_lease_start(plugin_lease *lease);
void plugin_lease_end(plugin_lease *lease);

/* Before a kernel runs. Fails with SW_INTERNAL if a scope is open and has let another run in. */
bool plugin_admit(plugin_lease *lease, TF_Context *context, sw_error *error);

/* The host opens one scope at a time. */
SW_API void sw_plugin_open_scope(void);

/* Returns whether a run was let in. A cluster that is still running is freed when it ends. */
SW_API bool sw_plugin_close_scope(void);

/* TensorFlow's step id tells runs apart, but a call that is not inlined gets one of its own. So the
 * host says when just one run is in progress, by a new number for each; and 0 at other times. */
SW_API void sw_plugin_set_sole_run(int64_t number);

#endif
