#include "api/variables.h"

#include "api/calls.h"
#include "runtime/session.h"

#include <stdlib.h>
#include <string.h>

static void drop_value(void *object)
{
    api_value *value = object;

    if (!value || --value->references > 0)
        return;
    if (value->home)
        runtime_entry_drop(value->home);
    else
        runtime_release(value->tensor.data);
    free(value);
}

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    return memory;
}

api_value *api_value_new(mem_arena *arena)
{
    static _Atomic uint64_t last_version;
    api_value *value = allocate(sizeof *value);

    atomic_init(&value->references, 1);
    value->version = ++last_version;
    mem_on_free(arena, drop_value, value);
    return value;
}

static api_variable *find(const api_variables *all, const char *name)
{
    api_variable *variable = all->first;

    while (variable && strcmp(variable->name, name) != 0)
        variable = variable->next;
    return variable;
}

api_variable *api_variable_for(mem_arena *temporary, api_variables *all, const sw_graph *graph,
                               const import_variable *wanted)
{
    api_value *value = api_value_new(temporary);
    size_t length = strlen(wanted->name);
    api_variable *made = allocate(sizeof *made + length + 1);

    value->tensor = wanted->initial;
    value->home = (runtime_entry *)&graph->entry;
    runtime_entry_hold(value->home);
    made->dtype = wanted->initial.dtype;
    made->value = value;
    memcpy(made->name, wanted->name, length + 1);

    api_lock();
    api_variable *found = find(all, wanted->name);
    if (!found) {
        value->references++;
        made->next = all->first;
        all->first = made;
    }
    api_unlock();
    if (!found)
        return made;
    free(made);
    if (found->dtype != wanted->initial.dtype)
        error_raise(SW_INVALID_ARGUMENT, "the session's variable '%.200s' is %s, not %s",
                    wanted->name, sw_dtype_name((sw_dtype)found->dtype),
                    sw_dtype_name((sw_dtype)wanted->initial.dtype));
    return found;
}

api_variable *api_find_variable(const api_variables *all, const char *name)
{
    api_need(name, "the variable's name");
    api_lock();
    api_variable *found = find(all, name);
    api_unlock();
    if (!found)
        error_raise(SW_NOT_FOUND, "the session has no variable '%.200s'", name);
    return found;
}

static void drop_values(void *list)
{
    for (api_value **value = list; *value; value++)
        drop_value(*value);
}

api_value **api_read_variables(mem_arena *arena, int count, api_variable *const *variables)
{
    if (!count)
        return NULL;

    api_value **values = MEM_NEW(arena, api_value *, count + 1);
    mem_on_free(arena, drop_values, (void *)values);
    api_lock();
    for (int i = 0; i < count; i++) {
        values[i] = variables[i]->value;
        values[i]->references++;
    }
    api_unlock();
    return values;
}

void api_write_variables(int count, api_variable *const *variables, api_value **values)
{
    api_lock();
    for (int i = 0; i < count; i++) {
        api_value *value = values[i];
        if (!value)
            continue;
        value->references++;
        values[i] = variables[i]->value;
        variables[i]->value = value;
    }
    api_unlock();
    for (int i = 0; i < count; i++)
        drop_value(values[i]);
}

void api_free_variables(api_variables *all)
{
    while (all->first) {
        api_variable *variable = all->first;
        all->first = variable->next;
        drop_value(variable->value);
        free(variable);
    }
}
