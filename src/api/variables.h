/* A session's variables. A value never changes: a write replaces it, and the runs that hold the old
 * one go on with that. Any thread may call. */
#ifndef API_VARIABLES_H
#define API_VARIABLES_H

#include "api/graph.h"

typedef struct {
    atomic_int references;
    ir_tensor tensor;
    uint64_t version;    /* As in runtime_run. */
    runtime_entry *home; /* That holds the data; or NULL, if that is a buffer of the runtime's. */
} api_value;

typedef struct api_variable {
    struct api_variable *next;
    ir_dtype dtype;
    api_value *value; /* Under api_lock. */
    char name[];
} api_variable;

/* All zeros is empty. */
typedef struct {
    api_variable *first; /* Under api_lock. */
} api_variables;

/* Without data so far, and with one reference, which the arena has. Raises. */
api_value *api_value_new(mem_arena *arena);

/* The variable of that name, which is started from the graph's initial value if it is new. Raises
 * if it has another dtype. */
api_variable *api_variable_for(mem_arena *temporary, api_variables *all, const sw_graph *graph,
                               const import_variable *wanted);

/* Raises SW_NOT_FOUND. */
api_variable *api_find_variable(const api_variables *all, const char *name);

/* The values that they all have at one moment, for as long as the arena lasts. Raises. */
api_value **api_read_variables(mem_arena *arena, int count, api_variable *const *variables);

/* Gives them these values at one moment; NULL leaves one as it is. The array is used up. */
void api_write_variables(int count, api_variable *const *variables, api_value **values);

void api_free_variables(api_variables *all);

#endif
