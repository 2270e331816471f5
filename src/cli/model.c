/* What the commands share: the model, and its inputs. */
#include "api/calls.h"
#include "api/tensors.h"
#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { GUESSED_SIZE = 128 };

void cli_start_session(cli_job *job)
{
    sw_error error;
    sw_status status = sw_session_new(job->running.at, &job->session, &error);

    job->was_misused = status == SW_INVALID_ARGUMENT;
    api_check(status == SW_OK, &error);
}

void cli_load(cli_job *job)
{
    sw_error error;

    cli_progress("loading");
    api_check(sw_graph_load(job->model, job->loading.at, NULL, &job->graph, &error) == SW_OK &&
                  sw_session_add(job->session, job->graph, &job->id, &error) == SW_OK,
              &error);
}

void cli_run_once(const cli_job *job, const cli_tensors *inputs, sw_tensor *outputs)
{
    sw_error error;

    if (sw_session_run(job->session, job->id, inputs->count, inputs->at,
                       sw_graph_output_count(job->graph), outputs, &error) != SW_OK)
        error_raise(error.status, "%s%s", error.message,
                    job->guessed_sizes ? "\nSome sizes of the inputs were guessed: see --shape."
                                       : "");
}

void cli_try_once(const cli_job *job, const cli_tensors *inputs, sw_tensor *outputs)
{
    cli_run_once(job, inputs, outputs);
    for (int i = 0; i < sw_graph_output_count(job->graph); i++)
        sw_tensor_release(&outputs[i]);
}

const char *cli_type_text(mem_arena *arena, const sw_tensor *tensor)
{
    return mem_format(arena, "%s %s", sw_dtype_name(tensor->dtype),
                      api_shape_text(arena, tensor->rank, tensor->shape, NULL));
}

/* Both a name and a path may hold an equals sign, so the model's names decide. */
static const char *split_input(cli_job *job, const char *word, const char **path)
{
    const char *name = NULL, *sole = NULL;
    int needed = 0;

    for (int i = 0; i < sw_graph_input_count(job->graph); i++) {
        const sw_port *port = sw_graph_input_at(job->graph, i);
        size_t length = strlen(port->tensor.name);
        if (!strncmp(word, port->tensor.name, length) && word[length] == '=' &&
            (!name || length > strlen(name)))
            name = port->tensor.name;
        needed += !port->is_optional;
        sole = port->is_optional ? sole : port->tensor.name;
    }
    if (!name && strchr(word, '='))
        name = mem_string(job->arena, word, strcspn(word, "="));
    if (!name && needed != 1)
        cli_misuse(job, "the model has %d inputs, so write --input NAME=%.200s", needed, word);
    *path = name ? word + strlen(name) + 1 : word;
    return name ? name : sole;
}

cli_tensors cli_read_inputs(cli_job *job)
{
    cli_tensors inputs = {0};

    for (int i = 0; i < job->inputs.count; i++) {
        const char *path, *name = split_input(job, job->inputs.at[i], &path);
        sw_tensor tensor = cli_read_npy(job->arena, path);
        tensor.name = name;
        VEC_PUSH(job->arena, &inputs, tensor);
    }
    return inputs;
}

/* "NAME=1x128", or "NAME=" for a scalar. */
static sw_tensor read_shape(cli_job *job, const char *word)
{
    const char *equals = strrchr(word, '='), *at = equals ? equals + 1 : "?";
    sw_tensor shape = {equals ? mem_string(job->arena, word, (size_t)(equals - word)) : word};

    errno = 0;
    while (isdigit((unsigned char)*at) && shape.rank < SW_MAX_RANK) {
        char *end;
        shape.shape[shape.rank++] = strtoll(at, &end, 10);
        at = end + (*end && strchr("x,", *end) && end[1]);
    }
    if (*at || errno)
        cli_misuse(job, "option --shape cannot be '%.200s': write it as NAME=1x128", word);
    return shape;
}

static bool has_tensor(const cli_tensors *tensors, const char *name)
{
    for (int i = 0; i < tensors->count; i++)
        if (!strcmp(tensors->at[i].name, name))
            return true;
    return false;
}

/* Returns whether the shape's name is that of the port, or of one of its sizes. */
static bool apply_shape(const sw_port *port, const sw_tensor *shape, sw_tensor *to)
{
    bool applies = !strcmp(port->tensor.name, shape->name);

    if (applies) {
        *to = *shape;
        to->dtype = port->tensor.dtype;
    }
    for (int d = 0; shape->rank == 1 && d < port->tensor.rank; d++) {
        if (port->size_names[d] && !strcmp(port->size_names[d], shape->name)) {
            to->shape[d] = to->shape[d] < 0 ? shape->shape[0] : to->shape[d];
            applies = true;
        }
    }
    return applies;
}

/* Adds a description of each other input that is needed, with the sizes of --shape. */
static void describe_inputs(cli_job *job, cli_tensors *inputs)
{
    cli_tensors shapes = {0};
    bool *is_used = MEM_NEW(job->arena, bool, job->shapes.count);

    for (int k = 0; k < job->shapes.count; k++) {
        sw_tensor shape = read_shape(job, job->shapes.at[k]);
        VEC_PUSH(job->arena, &shapes, shape);
    }
    for (int i = 0; i < sw_graph_input_count(job->graph); i++) {
        const sw_port *port = sw_graph_input_at(job->graph, i);
        sw_tensor tensor = port->tensor;
        for (int k = 0; k < shapes.count; k++)
            is_used[k] |= apply_shape(port, &shapes.at[k], &tensor);
        if (!has_tensor(inputs, tensor.name) &&
            (!port->is_optional || has_tensor(&shapes, tensor.name)))
            VEC_PUSH(job->arena, inputs, tensor);
    }

    /* The library refuses these, and lists the model's inputs. */
    for (int k = 0; k < shapes.count; k++)
        if (!is_used[k])
            VEC_PUSH(job->arena, inputs, shapes.at[k]);
}

static void choose_sizes(cli_job *job, sw_tensor *tensor)
{
    if (tensor->rank == SW_UNKNOWN)
        error_raise(SW_INVALID_ARGUMENT,
                    "the model does not say what shape the input '%.200s' has: give it by --shape",
                    tensor->name);
    for (int d = 0; d < tensor->rank; d++) {
        job->guessed_sizes |= tensor->shape[d] == SW_UNKNOWN;
        if (tensor->shape[d] == SW_UNKNOWN)
            tensor->shape[d] = d ? GUESSED_SIZE : 1;
    }
}

/* Floats are spread from -1 to 1. Integers and bools are 1, which serves as a token and as a mask.
 */
static void fill(mem_arena *arena, sw_tensor *tensor)
{
    ir_tensor header = api_read_description(tensor, tensor->name);
    uint32_t state = 1;

    tensor->data = mem_alloc(arena, api_tensor_bytes(&header), 1);
    for (int64_t i = 0, count = ir_tensor_count(&header); i < count; i++) {
        state = state * 1664525 + 1013904223;
        ir_store_float(header.dtype, tensor->data, i,
                       ir_is_float(header.dtype) ? state * 0x1p-31 - 1 : 1);
    }
}

cli_tensors cli_make_up_inputs(cli_job *job)
{
    cli_tensors inputs = cli_read_inputs(job);
    int given = inputs.count;

    describe_inputs(job, &inputs);
    for (int i = given; i < inputs.count; i++) {
        choose_sizes(job, &inputs.at[i]);
        fill(job->arena, &inputs.at[i]);
    }
    return inputs;
}
