#include "import/tensorflow/calls.h"

#include "import/tensorflow/flow.h"

#include <string.h>

tf_attr tf_number_attr(mem_arena *arena, const char *name, tf_attr_kind kind, int64_t value)
{
    return (tf_attr){name, kind, .count = 1, .ints = mem_copy(arena, &value, sizeof value)};
}

tf_attr tf_type_attr(mem_arena *arena, const char *name, ir_dtype dtype)
{
    return tf_number_attr(arena, name, TF_ATTR_TYPE, tf_from_dtype(dtype));
}

tf_node tf_argument(mem_arena *arena, const char *name, int index)
{
    tf_attr attr = tf_number_attr(arena, "index", TF_ATTR_INT, index);

    return (tf_node){name, "_Arg", "", .attr_count = 1,
                     .attrs = mem_copy(arena, &attr, sizeof attr)};
}

tf_node tf_result(mem_arena *arena, const char *name, int index, tf_edge value)
{
    tf_node node = tf_argument(arena, name, index);

    node.op = "_Retval";
    node.input_count = 1;
    node.in = mem_copy(arena, &value, sizeof value);
    return node;
}

/* Mappings. */

const import_mapping *tf_find_mapping(const tf_graph *graph, const tf_node *node)
{
    return graph->source ? import_find_mapping(graph->source->mappings, "tensorflow", node->op)
                         : NULL;
}

/* False for a value that an ir_attr cannot hold. */
static bool to_ir_attr(mem_arena *arena, const tf_graph *graph, const tf_attr *from, ir_attr *to)
{
    const char *name = mem_format(arena, "%s", from->name);
    bool is_one = !from->is_list && from->count == 1;

    if (is_one && from->kind == TF_ATTR_TYPE) {
        *to = IR_DTYPE(name, tf_to_dtype(from->ints[0]));
        return to->dtype != IR_NONE;
    }
    if (is_one && from->kind == TF_ATTR_TENSOR) {
        if (tf_to_dtype((int64_t)wire_find(from->bytes[0], TF_TENSOR_DTYPE).value) == IR_NONE)
            return false;

        ir_tensor value = tf_tensor_value(arena, graph, name, from->bytes[0]);
        *to = (ir_attr){name, IR_ATTR_TENSOR, .tensor = mem_copy(arena, &value, sizeof value)};
        return true;
    }

    bool is_plain = is_one ? from->kind != TF_ATTR_FUNCTION
                           : from->is_list && (from->kind == TF_ATTR_INT ||
                                               from->kind == TF_ATTR_FLOAT || !from->count);
    return is_plain && tf_convert_attr(arena, from, name, to) &&
           (from->kind != TF_ATTR_SHAPE || to->count <= IR_MAX_RANK);
}

ir_nodes tf_import_mapped(const import_mapping *mapping, const tf_site *s)
{
    mem_arena *arena = s->g->context->lasting;
    tf_ir_attrs attrs = {0};

    for (const tf_attr *from = s->node->attrs; from && from < s->node->attrs + s->node->attr_count;
         from++) {
        ir_attr to;
        if (from->name[0] != '_' && to_ir_attr(arena, s->graph, from, &to))
            VEC_PUSH(arena, &attrs, to);
    }
    for (int i = 0; i < s->control.count; i++)
        VEC_PUSH(s->g->context->scratch, &s->g->effects, s->control.at[i]);
    return mapping->apply(
        mapping, s->g,
        &(import_call){s->node->op, s->in.count, IR_UNKNOWN, s->in.at, attrs.count, attrs.at});
}

/* The list of what is lacking. */

typedef struct {
    mem_arena *arena;
    map seen; /* Functions by their address, and refusals by their text. */
    VEC(const tf_graph *) graphs;
    mem_text ops, details;
} survey;

static bool is_new(survey *s, const void *key, size_t length)
{
    void **slot = map_slot(&s->seen, key, length);
    bool was_empty = !*slot;

    *slot = s;
    return was_empty;
}

/* Returns whether the node has any. */
static bool add_functions(survey *s, const tf_graph *graph, const tf_node *node)
{
    bool has_any = false;

    for (const tf_attr *attr = node->attrs; attr && attr < node->attrs + node->attr_count; attr++) {
        for (int i = 0; attr->kind == TF_ATTR_FUNCTION && i < attr->count; i++) {
            const tf_graph *function =
                tf_find_function(graph, tf_function_name(node, attr->name, i));
            has_any |= function != NULL;
            if (function && is_new(s, &function, sizeof(void *)))
                VEC_PUSH(s->arena, &s->graphs, function);
        }
    }
    return has_any;
}

static void judge(survey *s, const tf_graph *graph, const tf_node *node)
{
    bool is_flow = tf_find_flow_row(node);
    tf_support support;
    const char *reason;

    if (!strcmp(node->op, "_Arg") || !strcmp(node->op, "_Retval") || !strcmp(node->op, "_Return") ||
        tf_is_string_const(node) || tf_find_mapping(graph, node) ||
        (is_flow && add_functions(s, graph, node)))
        return;
    if (tf_supports(s->arena, graph, node, &support, &reason)) {
        if (!tf_takes_handles(node, &support))
            return;
        reason = "it updates a variable";
    }
    if (!is_new(s, node->op, strlen(node->op)))
        return;
    mem_text_format(&s->ops, "%s%.100s", s->ops.length ? ", " : "", node->op);
    if (is_flow || tf_find_row(node->op, strlen(node->op)))
        mem_text_format(&s->details, "\n  %.200s (%s): %s", node->name, node->op, reason);
}

void tf_need_support(mem_arena *arena, const tf_graph *graph)
{
    survey s = {arena, {arena}, .ops = {arena}, .details = {arena}};

    VEC_PUSH(arena, &s.graphs, graph);
    for (int i = 0; i < s.graphs.count; i++)
        for (int k = 0; k < s.graphs.at[i]->nodes.count; k++)
            judge(&s, s.graphs.at[i], &s.graphs.at[i]->nodes.at[k]);
    if (s.ops.length)
        error_raise(SW_UNSUPPORTED, "the engine lacks these ops: %s%s", s.ops.data,
                    s.details.length ? s.details.data : "");
}

/* Ops by name. */

static tf_attr from_ir_attr(ir_graph *g, const import_call *call, const ir_attr *attr)
{
    mem_arena *arena = g->context->scratch;

    switch (attr->kind) {
    case IR_ATTR_INT: return tf_number_attr(arena, attr->name, TF_ATTR_INT, attr->i);
    case IR_ATTR_DTYPE:
        return tf_number_attr(arena, attr->name, TF_ATTR_TYPE, tf_from_dtype(attr->dtype));
    case IR_ATTR_FLOAT: return (tf_attr){attr->name, TF_ATTR_FLOAT, false, 1, .floats = &attr->f};
    case IR_ATTR_STRING: {
        wire_bytes text = {attr->string, strlen(attr->string)};
        return (tf_attr){attr->name, TF_ATTR_STRING, false, 1,
                         .bytes = mem_copy(arena, &text, sizeof text)};
    }
    case IR_ATTR_INTS:
    case IR_ATTR_FLOATS:
        if (!attr->count)
            return (tf_attr){attr->name, TF_ATTR_OTHER, true};
        if (attr->kind == IR_ATTR_INTS)
            return (tf_attr){attr->name, TF_ATTR_INT, true, attr->count, attr->ints};
        return (tf_attr){attr->name, TF_ATTR_FLOAT, true, attr->count, .floats = attr->floats};
    default:
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): the attribute '%s' is of the wrong kind",
                    g->origin.name, call->op, attr->name);
    }
}

typedef struct {
    ir_graph *g;
    const import_call *call;
    tf_node node;
    ir_nodes results;
} attempt;

static void import_alone(void *state)
{
    attempt *a = state;
    mem_arena *arena = a->g->context->scratch;
    ir_nodes arguments = {0};
    tf_graph function = {0};
    tf_support support;
    const char *reason;

    for (int i = 0; i < a->call->input_count; i++) {
        tf_node argument = tf_argument(arena, "", i);
        VEC_PUSH(arena, &function.nodes, argument);
        VEC_PUSH(arena, &arguments, a->call->in[i]);
        a->node.in[i].node = i;
    }
    VEC_PUSH(arena, &function.nodes, a->node);
    if (!tf_supports(arena, &function, &a->node, &support, &reason))
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): %s", a->node.name, a->node.op, reason);
    for (int i = 0; i < support.output_count; i++) {
        tf_node result = tf_result(arena, a->node.name, i, (tf_edge){arguments.count, i});
        VEC_PUSH(arena, &function.nodes, result);
    }
    a->results = tf_import_function(a->g, &function, &arguments, false);
}

ir_nodes tf_emit_call(ir_graph *g, const import_call *call)
{
    mem_arena *arena = g->context->scratch;
    const tf_row *row = tf_find_row(call->op, strlen(call->op));
    tf_attr *attrs = MEM_NEW(arena, tf_attr, call->attr_count + 2);
    attempt a = {g, call, {g->origin.name, call->op, "", call->input_count, 0, call->attr_count}};

    if (!row)
        error_raise(SW_UNSUPPORTED, "%s: there is no op '%.200s'", g->origin.name, call->op);
    a.node.in = MEM_NEW(arena, tf_edge, call->input_count);
    a.node.attrs = attrs;
    for (int i = 0; i < call->attr_count; i++)
        attrs[i] = from_ir_attr(g, call, &call->attrs[i]);
    if (row->outputs && strchr(row->outputs, 'U') && !tf_find_attr(&a.node, "U"))
        attrs[a.node.attr_count++] =
            tf_number_attr(arena, "U", TF_ATTR_TYPE, tf_from_dtype(IR_F32));

    /* These two are the types of outputs alone. */
    const char *type = row->type ? row->type : "T";
    if (!call->input_count || tf_find_attr(&a.node, type) || !strcmp(type, "dtype") ||
        !strcmp(type, "Tout")) {
        import_alone(&a);
        return a.results;
    }

    ir_origin origin = g->origin;
    const ir_node *lowering = g->context->lowering;
    sw_error first = {0}, error;
    unsigned tried = 0;
    tf_attr *guess = &attrs[a.node.attr_count++];
    for (int i = 0; i < call->input_count && !g->context->wanted; i++) {
        ir_dtype dtype = call->in[i]->dtype;
        if (tried >> dtype & 1)
            continue;
        tried |= 1U << dtype;
        *guess = tf_number_attr(arena, type, TF_ATTR_TYPE, tf_from_dtype(dtype));
        if (error_catch(import_alone, &a, &error))
            return a.results;
        if (error.status == SW_OUT_OF_MEMORY)
            error_raise(error.status, "%s", error.message);
        first = i && !g->context->wanted ? first : error;
        g->origin = origin;
        g->context->lowering = lowering;
    }
    error_raise(first.status, "%s", first.message);
}
