/* The public functions that build a graph. Each fills in a request and runs a step on it. */
#include "api/calls.h"
#include "api/graph.h"
#include "api/registry.h"
#include "api/tensors.h"
#include "ops/build.h"

#include <string.h>

typedef struct request request;
struct request {
    void (*step)(request *r);
    sw_graph *graph;
    const char *name;
    const sw_tensor *tensor;
    int value_count, attr_count;
    const sw_value *const *values;
    const sw_attr *attrs;

    ir_graph *g;
    mem_arena *arena; /* Outlives all that is compiled from the graph. */
    const sw_value *result;
};

typedef struct {
    const sw_registry *registry;
    sw_graph *graph;
} start;

static void start_graph(mem_arena *temporary, void *state)
{
    start *s = state;
    sw_graph *graph = api_graph_new(temporary, s->registry);
    mem_arena *arena = &graph->entry.arena;

    graph->model.graph = graph->building = ir_graph_new(ir_context_new(arena, arena), false);
    runtime_entry_hold(&graph->entry);
    s->graph = graph;
}

sw_graph *sw_graph_new(const sw_registry *registry)
{
    start s = {registry};

    api_call(start_graph, &s, NULL);
    return s.graph;
}

sw_status sw_graph_status(const sw_graph *graph, sw_error *error)
{
    static const sw_error none = {SW_INVALID_ARGUMENT, "the graph is NULL"};
    const sw_error *failure = graph ? &graph->failure : &none;

    if (error)
        *error = *failure;
    return failure->status;
}

static void take_step(mem_arena *temporary, void *state)
{
    request *r = state;

    r->g = r->graph->building;
    if (!r->g || r->graph->was_added)
        error_raise(SW_INVALID_ARGUMENT, "a graph cannot change once it is loaded or in a session");
    r->arena = r->g->context->lasting;
    r->step(r);
}

static const sw_value *build(request r)
{
    if (sw_graph_status(r.graph, NULL) == SW_OK)
        api_call(take_step, &r, &r.graph->failure);
    return r.result;
}

static void give(request *r, const ir_node *node)
{
    r->result = api_values_of(r->graph, 1, &node);
}

/* Starts an input, an output or a variable, and returns a copy of its name. */
static const char *start_port(request *r, const char *name)
{
    if (r->graph->is_lowering)
        error_raise(SW_INVALID_ARGUMENT, "a lowering cannot add inputs, outputs or variables");
    api_need(name, "the name of an input, an output or a variable");
    r->g->origin = (ir_origin){mem_format(r->arena, "%s", name)};
    return r->g->origin.name;
}

static void need_new_name(const import_port *ports, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (!strcmp(ports[i].name, name))
            error_raise(SW_INVALID_ARGUMENT, "the name '%.200s' is used twice", name);
}

static void move_last(ir_nodes *nodes, int place)
{
    const ir_node *last = nodes->at[nodes->count - 1];

    for (int i = nodes->count - 1; i > place; i--)
        nodes->at[i] = nodes->at[i - 1];
    nodes->at[place] = last;
}

static void add_input(request *r)
{
    import_model *model = &r->graph->model;

    api_need(r->tensor, "an input");

    const char *name = start_port(r, r->tensor->name);
    ir_tensor header = api_read_description(r->tensor, name);
    import_port port = {name, header.dtype, header.rank};
    memcpy(port.dim, header.dim, sizeof port.dim);
    need_new_name(model->inputs.at, model->inputs.count, name);

    const ir_node *input = ops_input(r->g, port.dtype, port.rank, port.dim, false);
    move_last(&r->g->inputs, model->inputs.count);
    VEC_PUSH(r->arena, &model->inputs, port);
    api_show_ports(r->graph);
    give(r, input);
}

const sw_value *sw_graph_input(sw_graph *graph, const sw_tensor *description)
{
    return build((request){add_input, graph, .tensor = description});
}

static void add_constant(request *r)
{
    ir_tensor copy = api_copy_tensor(r->arena, r->tensor, "constant");

    if (!r->graph->is_lowering)
        r->g->origin = (ir_origin){"constant"};
    give(r, ops_tensor(r->g, &copy));
}

const sw_value *sw_graph_constant(sw_graph *graph, const sw_tensor *tensor)
{
    return build((request){add_constant, graph, .tensor = tensor});
}

const sw_value *sw_graph_scalar(sw_graph *graph, sw_dtype dtype, double value)
{
    union {
        int64_t integer;
        double real;
    } element = {0};

    if (sw_dtype_name(dtype))
        ir_store_float((ir_dtype)dtype, &element, 0, value);
    return sw_graph_constant(graph, &(sw_tensor){.dtype = dtype, .data = &element});
}

/* Its place among the model's, or their count. */
static int find_variable(const import_model *model, const char *name)
{
    int i = 0;

    while (i < model->variables.count && strcmp(model->variables.at[i].name, name) != 0)
        i++;
    return i;
}

static void add_variable(request *r)
{
    import_model *model = &r->graph->model;

    api_need(r->tensor, "a variable");

    const char *name = start_port(r, r->tensor->name);
    if (find_variable(model, name) < model->variables.count)
        error_raise(SW_INVALID_ARGUMENT, "the name '%.200s' is used twice", name);

    import_variable variable = {name, api_copy_tensor(r->arena, r->tensor, name)};
    const ir_tensor *initial = &variable.initial;
    give(r, ops_input(r->g, initial->dtype, initial->rank, initial->dim, true));
    VEC_PUSH(r->arena, &model->variables, variable);
}

const sw_value *sw_graph_variable(sw_graph *graph, const sw_tensor *initial)
{
    return build((request){add_variable, graph, .tensor = initial});
}

static void add_op(request *r)
{
    mem_arena *scratch = r->g->context->scratch;

    api_need(r->name, "an op's name");
    if (r->value_count < 0 || r->attr_count < 0 || (r->value_count && !r->values) ||
        (r->attr_count && !r->attrs))
        error_raise(SW_INVALID_ARGUMENT, "%.200s: its inputs or attributes are no list", r->name);

    const ir_node **in = MEM_NEW(scratch, const ir_node *, r->value_count);
    ir_attr *attrs = MEM_NEW(scratch, ir_attr, r->attr_count);
    import_call call = {r->name, r->value_count, IR_UNKNOWN, in, .attrs = attrs};
    ir_origin outer = r->g->origin;

    if (!r->graph->is_lowering)
        r->g->origin = (ir_origin){mem_format(r->arena, "%.200s_%d", r->name, r->g->nodes.count)};
    for (int i = 0; i < r->attr_count; i++) {
        ir_attr attr = api_read_attr(r->arena, &r->attrs[i]);
        if (attr.kind != IR_ATTR_STRING || strcmp(attr.name, "name") != 0)
            attrs[call.attr_count++] = attr;
        else if (!r->graph->is_lowering)
            r->g->origin.name = attr.string;
    }
    for (int i = 0; i < r->value_count; i++)
        in[i] = api_node_of(r->graph, r->values[i], "an input");

    ir_nodes results = api_emit(r->graph->registry, r->g, &call);
    r->g->origin = outer;
    r->result = results.count ? api_values_of(r->graph, results.count, results.at) : NULL;
}

const sw_value *sw_graph_op(sw_graph *graph, const char *op, int input_count,
                            const sw_value *const *inputs, int attr_count, const sw_attr *attrs)
{
    return build((request){add_op, graph, op, NULL, input_count, attr_count, inputs, attrs});
}

static void pick_result(request *r)
{
    const sw_value *first = r->values[0];
    const ir_node *node = api_node_of(r->graph, first, "the first output");

    if (r->value_count < 0 || r->value_count > first->later)
        error_raise(SW_INVALID_ARGUMENT, "%s has no output %d", node->origin.name, r->value_count);
    r->result = first + r->value_count;
}

const sw_value *sw_graph_result(sw_graph *graph, const sw_value *first, int i)
{
    return build((request){pick_result, graph, .value_count = i, .values = &first});
}

static void add_assignment(request *r)
{
    import_model *model = &r->graph->model;
    const char *name = start_port(r, r->name);
    const ir_node *value = api_node_of(r->graph, r->values[0], "its value");
    int index = find_variable(model, name), place = model->outputs.count;

    if (index == model->variables.count)
        error_raise(SW_NOT_FOUND, "the graph has no variable '%.200s'", name);

    import_variable *variable = &model->variables.at[index];
    if (variable->is_written)
        error_raise(SW_INVALID_ARGUMENT, "the variable '%.200s' is assigned twice", name);
    if (variable->initial.dtype != value->dtype)
        error_raise(SW_INVALID_ARGUMENT, "the variable '%.200s' is %s, not %s", name,
                    sw_dtype_name((sw_dtype)variable->initial.dtype),
                    sw_dtype_name((sw_dtype)value->dtype));
    for (int i = 0; i < index; i++)
        place += model->variables.at[i].is_written;
    VEC_PUSH(r->arena, &r->g->outputs, value);
    move_last(&r->g->outputs, place);
    variable->is_written = true;
}

void sw_graph_assign(sw_graph *graph, const char *variable, const sw_value *value)
{
    build((request){add_assignment, graph, variable, .values = &value});
}

static void add_output(request *r)
{
    import_model *model = &r->graph->model;
    const char *name = start_port(r, r->name);
    const ir_node *value = api_node_of(r->graph, r->values[0], "its value");

    need_new_name(model->outputs.at, model->outputs.count, name);
    VEC_PUSH(r->arena, &r->g->outputs, value);
    move_last(&r->g->outputs, model->outputs.count);
    VEC_PUSH(r->arena, &model->outputs, (import_port){name, value->dtype, IR_UNKNOWN});
    api_show_ports(r->graph);
}

void sw_graph_output(sw_graph *graph, const char *name, const sw_value *value)
{
    build((request){add_output, graph, name, .values = &value});
}
