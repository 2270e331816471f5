#include "api/session.h"

#include "api/calls.h"
#include "api/tensors.h"
#include "runtime/warnings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    sw_session *session;
    int64_t id;
    const sw_graph *graph;
    const char *name;
    const char *const *options;
    const sw_tensor *tensor;
    void *result;
} request;

const char *sw_internal_option_name(int i)
{
    return runtime_option_name(i);
}

/* The last value that is given for the option, or NULL. */
static const char *given_value(mem_arena *arena, const char *const *options, const char *name)
{
    const char *found = NULL, *value;

    for (; options && *options; options++)
        if (!strcmp(api_option_name(arena, *options, &value), name))
            found = value;
    return found;
}

static void read_options(mem_arena *arena, const char *const *given, runtime_options *options)
{
    sw_error error;

    runtime_options_init(options);
    options->warn = runtime_warn;
    for (int i = 0; runtime_option_name(i); i++) {
        const char *name = runtime_option_name(i), *value = given_value(arena, given, name);
        char *variable = mem_format(arena, "SPOTWELD_%s", name);
        for (char *c = variable; *c; c++)
            *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);

        const char *text = value ? value : getenv(variable);
        if (text && *text && !runtime_options_set(options, name, text, &error))
            error_raise(error.status, "%s%s%s", value ? "" : variable, value ? "" : ": ",
                        error.message);
    }
    for (; given && *given; given++) {
        const char *value, *name = api_option_name(arena, *given, &value);
        int i = 0;
        while (runtime_option_name(i) && strcmp(runtime_option_name(i), name) != 0)
            i++;
        if (!runtime_option_name(i))
            api_check(runtime_options_set(options, name, value, &error), &error);
    }
}

static void free_session(mem_arena *temporary, void *object)
{
    sw_session *session = object;

    if (!session)
        return;
    runtime_session_free(session->runtime);
    while (session->listings.newest) {
        runtime_link *link = session->listings.newest;
        runtime_list_remove(&session->listings, link);
        runtime_entry_drop(&RUNTIME_ITEM(link, api_listing, link)->entry);
    }
    api_free_variables(&session->variables);
    if (session->owner)
        runtime_owner_end(session->owner);
    pthread_mutex_destroy(&session->writing);
    free(session);
}

void sw_session_free(sw_session *session)
{
    api_call(free_session, session, NULL);
}

static void start_session(mem_arena *temporary, void *state)
{
    const request *r = state;
    sw_session **result = r->result;
    sw_error error = {SW_OUT_OF_MEMORY, "out of memory"};

    api_need(r->result, "the place for the session");
    *result = NULL;

    runtime_options *options = MEM_NEW(temporary, runtime_options, 1);
    read_options(temporary, r->options, options);

    sw_session *session = calloc(1, sizeof *session);
    api_check(session, &error);
    pthread_mutex_init(&session->writing, NULL);
    session->owner = runtime_owner_new();
    session->runtime = session->owner ? runtime_session_new(options, &error) : NULL;
    if (!session->runtime) {
        free_session(temporary, session);
        error_raise(error.status, "%s", error.message);
    }
    if (runtime_options_warning(options))
        runtime_warn("%s", runtime_options_warning(options));
    *result = session;
}

sw_status sw_session_new(const char *const *options, sw_session **session, sw_error *error)
{
    return api_call(start_session, &(request){.options = options, .result = (void *)session},
                    error);
}

/* Graphs. */

static void drop_listing(void *listing)
{
    runtime_entry_drop(listing);
}

static const ir_graph *build(ir_context *context, void *state)
{
    api_listing *listing = state;

    return api_copy_graph(context, listing->graph, &listing->is_finite);
}

static void add_graph(mem_arena *temporary, void *state)
{
    const request *r = state;
    sw_error error;

    api_need(r->session, "the session");
    api_need(r->result, "the place for the id");
    *(int64_t *)r->result = 0;
    api_check(sw_graph_status(r->graph, &error) == SW_OK, &error);
    ((sw_graph *)r->graph)->was_added = true;

    const import_model *model = &r->graph->model;
    api_listing *listing = runtime_entry_new(sizeof *listing);
    if (!listing)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    mem_on_free(temporary, drop_listing, listing);
    api_hold(&listing->entry.arena, &r->graph->entry);
    listing->graph = r->graph;
    listing->variables = MEM_NEW(&listing->entry.arena, api_variable *, model->variables.count);
    for (int i = 0; i < model->variables.count; i++) {
        listing->variables[i] =
            api_variable_for(temporary, &r->session->variables, r->graph, &model->variables.at[i]);
        listing->written += model->variables.at[i].is_written;
    }
    api_check(
        runtime_add(r->session->runtime, r->graph->name, build, listing, &listing->id, &error),
        &error);
    runtime_entry_hold(&listing->entry);
    api_lock();
    runtime_list_add(&r->session->listings, &listing->link);
    api_unlock();
    *(int64_t *)r->result = listing->id;
}

sw_status sw_session_add(sw_session *session, const sw_graph *graph, int64_t *id, sw_error *error)
{
    return api_call(add_graph, &(request){session, .graph = graph, .result = id}, error);
}

/* Under api_lock. */
static api_listing *search(const sw_session *session, int64_t id)
{
    for (runtime_link *link = session ? session->listings.newest : NULL; link; link = link->older)
        if (RUNTIME_ITEM(link, api_listing, link)->id == id)
            return RUNTIME_ITEM(link, api_listing, link);
    return NULL;
}

bool sw_internal_is_finite(const sw_session *session, int64_t id)
{
    api_lock();
    const api_listing *listing = search(session, id);
    bool is_finite = !listing || listing->is_finite;
    api_unlock();
    return is_finite;
}

static bool lacks_graph(int64_t id, sw_error *error)
{
    return error_set(error, SW_NOT_FOUND, "the session has no graph %" PRId64, id);
}

/* Returns a new reference, or with `removes` that of the session. */
static api_listing *look_up(sw_session *session, int64_t id, bool removes)
{
    sw_error error;

    api_need(session, "the session");
    api_lock();
    api_listing *listing = search(session, id);
    if (listing && removes)
        runtime_list_remove(&session->listings, &listing->link);
    else if (listing)
        runtime_entry_hold(&listing->entry);
    api_unlock();
    api_check(listing || lacks_graph(id, &error), &error);
    return listing;
}

api_listing *api_find_listing(mem_arena *arena, sw_session *session, int64_t id)
{
    api_listing *listing = look_up(session, id, false);

    mem_on_free(arena, drop_listing, listing);
    return listing;
}

/* It allocates nothing, since it is how a program that lacks memory gets some. */
static void remove_graph(mem_arena *temporary, void *state)
{
    const request *r = state;
    api_listing *listing = look_up(r->session, r->id, true);
    sw_error error;

    runtime_remove(r->session->runtime, r->id, &error);
    drop_listing(listing);
}

sw_status sw_session_remove(sw_session *session, int64_t id, sw_error *error)
{
    return api_call(remove_graph, &(request){session, id}, error);
}

/* It is no api_call, because a fork may be waiting for the very run that this is to end. */
sw_status sw_session_cancel(sw_session *session, int64_t id, sw_error *error)
{
    sw_error outcome = {SW_OK};

    api_lock();
    api_listing *listing = search(session, id);
    if (listing)
        listing->cancels++;
    api_unlock();
    if (!listing)
        lacks_graph(id, &outcome);
    if (error)
        *error = outcome;
    return outcome.status;
}

/* Variables. */

static void stop_writing(void *lock)
{
    pthread_mutex_unlock(lock);
}

void api_start_writing(mem_arena *arena, sw_session *session)
{
    pthread_mutex_lock(&session->writing);
    mem_on_free(arena, stop_writing, &session->writing);
}

static ir_tensor copy_to_buffer(const sw_session *session, ir_tensor tensor)
{
    size_t bytes = api_tensor_bytes(&tensor);
    void *data = runtime_take(session->owner, (int64_t)bytes);

    if (!data)
        error_raise(SW_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
    tensor.data = bytes ? memcpy(data, tensor.data, bytes) : data;
    return tensor;
}

static void read_variable(mem_arena *temporary, void *state)
{
    const request *r = state;
    sw_tensor *result = r->result;

    api_need(r->session, "the session");
    api_need(result, "the place for the value");
    result->data = NULL;

    api_variable *variable = api_find_variable(&r->session->variables, r->name);
    api_value **value = api_read_variables(temporary, 1, &variable);
    ir_tensor copy = copy_to_buffer(r->session, (*value)->tensor);
    *result = api_show_tensor(variable->name, &copy);
}

sw_status sw_session_read_variable(sw_session *session, const char *name, sw_tensor *value,
                                   sw_error *error)
{
    return api_call(read_variable, &(request){session, .name = name, .result = value}, error);
}

static void write_variable(mem_arena *temporary, void *state)
{
    const request *r = state;

    api_need(r->session, "the session");
    api_need(r->tensor, "the value");

    api_variable *variable = api_find_variable(&r->session->variables, r->tensor->name);
    ir_tensor given = api_read_tensor(r->tensor, variable->name);
    if (given.dtype != variable->dtype)
        error_raise(SW_INVALID_ARGUMENT, "the variable '%.200s' is %s, not %s", variable->name,
                    sw_dtype_name((sw_dtype)variable->dtype), sw_dtype_name(r->tensor->dtype));

    api_value *value = api_value_new(temporary);
    value->tensor = copy_to_buffer(r->session, given);
    api_start_writing(temporary, r->session);
    api_write_variables(1, &variable, &value);
}

sw_status sw_session_write_variable(sw_session *session, const sw_tensor *value, sw_error *error)
{
    return api_call(write_variable, &(request){session, .tensor = value}, error);
}
