#include "plugin/lifetime.h"

typedef struct {
    int64_t step, number; /* The number is the host's, or 0. */
} run;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Taken before a lease's. */
static atomic_bool is_open;
static atomic_int_fast64_t sole_run;
static bool has_run;
static run admitted;
static runtime_list leases;

void plugin_lease_start(plugin_lease *lease)
{
    *lease = (plugin_lease){0};
    pthread_mutex_init(&lease->lock, NULL);
}

/* With the lock, which it leaves: freeing is slow, and may run the deleters of the user's tensors.
 * From then on another thread may end the lease. */
static void leave_and_release(plugin_lease *lease)
{
    if (lease->is_in_scope)
        runtime_list_remove(&leases, &lease->in_scope);
    lease->is_in_scope = false;

    pthread_mutex_lock(&lease->lock);
    runtime_entry *held = lease->held;
    lease->held = NULL;
    pthread_mutex_unlock(&lease->lock);

    pthread_mutex_unlock(&lock);
    runtime_entry_drop(held);
}

void plugin_lease_end(plugin_lease *lease)
{
    pthread_mutex_lock(&lock);
    leave_and_release(lease);
    pthread_mutex_destroy(&lease->lock);
}

static bool is_same(run a, run b)
{
    return a.number && b.number ? a.number == b.number : a.step == b.step;
}

bool plugin_admit(plugin_lease *lease, TF_Context *context, sw_error *error)
{
    if (!is_open)
        return true;

    run now = {tf.StepId(context), sole_run};
    pthread_mutex_lock(&lock);
    if (is_open && !has_run) {
        has_run = true;
        admitted = now;
    }

    bool is_refused = is_open && !is_same(now, admitted);
    if (is_open && !is_refused && !lease->is_in_scope) {
        runtime_list_add(&leases, &lease->in_scope);
        lease->is_in_scope = true;
    }
    pthread_mutex_unlock(&lock);
    return !is_refused ||
           error_set(error, SW_INTERNAL,
                     "only one run is allowed inside a ScopedGraphManager, and another has "
                     "reached the engine already");
}

void sw_plugin_open_scope(void)
{
    pthread_mutex_lock(&lock);
    has_run = false;
    is_open = true;
    pthread_mutex_unlock(&lock);
}

bool sw_plugin_close_scope(void)
{
    pthread_mutex_lock(&lock);
    while (leases.oldest) {
        leave_and_release(RUNTIME_ITEM(leases.oldest, plugin_lease, in_scope));
        pthread_mutex_lock(&lock);
    }

    bool had_run = has_run;
    is_open = false;
    pthread_mutex_unlock(&lock);
    if (had_run)
        mem_trim_heap(); /* Or else freed constants of up to 32 MB each stay resident. */
    return had_run;
}

void sw_plugin_set_sole_run(int64_t number)
{
    sole_run = number;
}
