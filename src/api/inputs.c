#include "api/inputs.h"

#include "api/calls.h"
#include "api/tensors.h"

#include <inttypes.h>
#include <string.h>

static const char *port_text(mem_arena *arena, const import_port *port)
{
    return mem_format(arena, "%s %s", sw_dtype_name((sw_dtype)port->dtype),
                      api_shape_text(arena, port->rank, port->dim, port->dim_name));
}

static _Noreturn void refuse_extra(mem_arena *arena, const import_model *model, const char *name,
                                   int place)
{
    mem_text known = {arena};

    mem_text_format(&known, "%s", model->inputs.count ? "its inputs are " : "it takes none");
    for (int i = 0; i < model->inputs.count; i++)
        mem_text_format(&known, "%s'%.200s'", i ? ", " : "", model->inputs.at[i].name);
    if (name)
        error_raise(SW_INVALID_ARGUMENT, "the model has no input '%.200s': %s", name, known.data);
    error_raise(SW_INVALID_ARGUMENT, "the model has no input number %d: %s", place, known.data);
}

/* The count of the inputs if there is none. Callers mostly keep their order. */
static int find_port(const import_model *model, const char *name, int place)
{
    int count = model->inputs.count;

    if (!name || (place < count && !strcmp(model->inputs.at[place].name, name)))
        return place < count ? place : count;
    for (place = 0; place < count && strcmp(model->inputs.at[place].name, name) != 0;)
        place++;
    return place;
}

/* By port; NULL for one that is left out. */
static const sw_tensor **sort_by_port(mem_arena *arena, const import_model *model, int count,
                                      const sw_tensor *given)
{
    const sw_tensor **sorted = MEM_NEW(arena, const sw_tensor *, model->inputs.count);

    if (count < 0 || (count && !given))
        error_raise(SW_INVALID_ARGUMENT, "the inputs are no list");
    for (int i = 0; i < count; i++) {
        int port = find_port(model, given[i].name, i);
        if (port == model->inputs.count)
            refuse_extra(arena, model, given[i].name, i);
        if (sorted[port])
            error_raise(SW_INVALID_ARGUMENT, "the input '%.200s' is given twice",
                        model->inputs.at[port].name);
        sorted[port] = &given[i];
    }
    return sorted;
}

static void need_fit(mem_arena *arena, const import_port *port, const ir_tensor *tensor)
{
    bool has_ranks = port->rank != IR_UNKNOWN && tensor->rank != IR_UNKNOWN;
    bool fits = tensor->dtype == port->dtype && (!has_ranks || tensor->rank == port->rank);

    for (int d = 0; fits && has_ranks && d < port->rank; d++)
        fits = port->dim[d] < 0 || tensor->dim[d] < 0 || port->dim[d] == tensor->dim[d];
    if (!fits)
        error_raise(SW_INVALID_ARGUMENT, "the input '%.200s' must be %s, but is %s %s", port->name,
                    port_text(arena, port), sw_dtype_name((sw_dtype)tensor->dtype),
                    api_shape_text(arena, tensor->rank, tensor->dim, NULL));
}

static ir_tensor *make_room(mem_arena *arena, const import_model *model)
{
    return MEM_NEW(arena, ir_tensor, model->inputs.count + model->variables.count);
}

ir_tensor *api_match_inputs(mem_arena *arena, const sw_graph *graph, int count,
                            const sw_tensor *given)
{
    const import_model *model = &graph->model;
    const sw_tensor **sorted = sort_by_port(arena, model, count, given);
    ir_tensor *inputs = make_room(arena, model);
    mem_text missing = {arena};

    for (int i = 0; i < model->inputs.count; i++) {
        const import_port *port = &model->inputs.at[i];
        if (sorted[i]) {
            inputs[i] = api_read_tensor(sorted[i], port->name);
            need_fit(arena, port, &inputs[i]);
        } else if (port->fallback) {
            inputs[i] = *port->fallback;
        } else {
            mem_text_format(&missing, "%sthe input '%.200s' is missing: it must be %s",
                            missing.length ? "; " : "", port->name, port_text(arena, port));
        }
    }
    if (missing.length)
        error_raise(SW_INVALID_ARGUMENT, "%s", missing.data);
    return inputs;
}

/* The first input with a size of that name, which there must be. */
static int find_size(const import_model *model, const char *name, int *axis)
{
    for (int i = 0;; i++) {
        const import_port *port = &model->inputs.at[i];
        for (*axis = 0; *axis < port->rank; ++*axis)
            if (port->dim_name[*axis] && !strcmp(port->dim_name[*axis], name))
                return i;
    }
}

void api_note_disagreement(const sw_graph *graph, const ir_tensor *inputs, sw_error *error)
{
    const import_model *model = &graph->model;

    for (int i = 0; i < model->inputs.count; i++) {
        const import_port *port = &model->inputs.at[i];
        for (int d = 0; d < port->rank; d++) {
            const char *name = port->dim_name[d];
            int axis = d, first = name ? find_size(model, name, &axis) : i;
            if (inputs[first].dim[axis] == inputs[i].dim[d])
                continue;
            error_append(error,
                         "; the size '%.60s' is %" PRId64 " in the input '%.200s', but %" PRId64
                         " in '%.200s'",
                         name, inputs[first].dim[axis], model->inputs.at[first].name,
                         inputs[i].dim[d], port->name);
            return;
        }
    }
}

static void make_up(mem_arena *arena, const import_port *port, ir_tensor *tensor, int64_t size,
                    api_gaps *gaps)
{
    if (tensor->rank == IR_UNKNOWN) {
        if (port->rank == IR_UNKNOWN)
            error_raise(SW_INVALID_ARGUMENT,
                        "the model does not say what rank the input '%.200s' has: give its shape",
                        port->name);
        tensor->rank = port->rank;
        memcpy(tensor->dim, port->dim, sizeof tensor->dim);
    }
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->dim[d] < 0 && d < port->rank)
            tensor->dim[d] = port->dim[d];
        if (tensor->dim[d] < 0) {
            bool is_batch = d == 0 && tensor->rank > 1;
            tensor->dim[d] = is_batch ? 1 : size;
            gaps->sizes |= !is_batch;
        }
    }
    tensor->data = mem_alloc(arena, api_tensor_bytes(tensor), 1);
    gaps->data = true;
}

ir_tensor *api_make_up_inputs(mem_arena *arena, const sw_graph *graph, int count,
                              const sw_tensor *given, int64_t size, api_gaps *gaps)
{
    const import_model *model = &graph->model;
    const sw_tensor **sorted = sort_by_port(arena, model, count, given);
    ir_tensor *inputs = make_room(arena, model);

    *gaps = (api_gaps){0};
    for (int i = 0; i < model->inputs.count; i++) {
        const import_port *port = &model->inputs.at[i];
        if (!sorted[i] && port->fallback) {
            inputs[i] = *port->fallback;
            continue;
        }
        inputs[i] = !sorted[i]        ? (ir_tensor){port->dtype, IR_UNKNOWN}
                    : sorted[i]->data ? api_read_tensor(sorted[i], port->name)
                                      : api_read_description(sorted[i], port->name);
        need_fit(arena, port, &inputs[i]);
        if (!inputs[i].data)
            make_up(arena, port, &inputs[i], size, gaps);
    }
    return inputs;
}
