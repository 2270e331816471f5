/* The public session: the runtime's, with named inputs, variables and cancelling. */
#ifndef API_SESSION_H
#define API_SESSION_H

#include "api/variables.h"
#include "runtime/buffers.h"
#include "runtime/list.h"
#include "runtime/session.h"

#include <pthread.h>

/* A graph in a session. */
typedef struct {
    runtime_entry entry;
    runtime_link link;
    int64_t id;
    const sw_graph *graph;
    api_variable **variables; /* As the model has them. */
    int written;              /* So many of them it assigns. */
    bool is_finite;           /* As in api_copy_graph. */
    atomic_uint cancels;
} api_listing;

struct sw_session {
    runtime_session *runtime;
    runtime_owner *owner;  /* Of the copies of variables. */
    runtime_list listings; /* Under api_lock. */
    api_variables variables;
    pthread_mutex_t writing; /* From reading variables to assigning them. */
};

/* These raise. The first gives a listing that lasts as long as the arena; the second takes the lock
 * `writing` for that long. */
api_listing *api_find_listing(mem_arena *arena, sw_session *session, int64_t id);
void api_start_writing(mem_arena *arena, sw_session *session);

/* For the Python package, and no public interface: the options of a session, and then NULL; and
 * whether each run of a graph is sure to end. */
SW_API const char *sw_internal_option_name(int i);
SW_API bool sw_internal_is_finite(const sw_session *session, int64_t id);

#endif
