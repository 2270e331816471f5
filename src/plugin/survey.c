#include "plugin/survey.h"

#include <string.h>

enum { OP_OUTPUT = 3, OP_IS_STATEFUL = 17 };
enum { ARG_TYPE = 3, ARG_TYPE_ATTR, ARG_NUMBER_ATTR, ARG_TYPE_LIST_ATTR, ARG_IS_REF = 16 };

/* One output of an OpDef, which may stand for a list. The names are of attributes, or NULL. */
typedef struct {
    int type;
    const char *name, *type_name, *number_name, *list_name;
    bool is_ref;
} output_spec;

typedef struct plugin_op {
    VEC(output_spec) outputs;
    bool is_stateful;
} plugin_op;

bool plugin_is(const tf_node *node, const char *op)
{
    return tf_is(node, op);
}

bool plugin_op_starts(const tf_node *node, const char *prefix)
{
    return !strncmp(node->op, prefix, strlen(prefix));
}

bool plugin_is_stateful(const plugin_node *n)
{
    return n->signature->is_stateful;
}

bool plugin_reads_only_shape(const tf_node *node)
{
    static const char *const ops[] = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"};

    for (int i = 0; i < BASE_COUNT(ops); i++)
        if (plugin_is(node, ops[i]))
            return true;
    return false;
}

bool plugin_is_value_type(int64_t type)
{
    return type == TF_TYPE_VARIANT || tf_to_dtype(type) != IR_NONE;
}

bool plugin_is_given(const plugin_node *n)
{
    bool is_source = !n->def->input_count && !n->def->control_count;

    return (n->fed && !n->needed) || (is_source && (n->variable || plugin_is(n->def, "_Arg")));
}

/* TensorFlow's own kernels cannot run the body of an XLA call, so a call stays one. */
bool plugin_is_about_outside(const tf_node *node, const tf_attr *attr)
{
    if (!strcmp(attr->name, "_XlaMustCompile"))
        return !tf_find_attr(node, "f");
    return !strcmp(attr->name, "_class") || !strcmp(attr->name, "_output_shapes") ||
           !strncmp(attr->name, "_Xla", strlen("_Xla"));
}

static const char *optional_text(mem_arena *arena, wire_bytes message, int number)
{
    wire_bytes text = wire_find(message, number).bytes;

    return text.length ? mem_string(arena, text.data, text.length) : NULL;
}

/* An op that TensorFlow does not know gets no outputs. */
static plugin_op *look_up(mem_arena *arena, TF_Library *library, const char *name)
{
    plugin_op *op = MEM_NEW(arena, plugin_op, 1);
    TF_Buffer *buffer = plugin_new_buffer(arena);
    wire_field field;

    tf.LookUpOpDef(library, name, buffer, plugin_new_status(arena));
    for (wire_bytes def = {buffer->data, buffer->length}; wire_next(&def, &field);) {
        op->is_stateful |= field.number == OP_IS_STATEFUL && field.value;
        if (field.number != OP_OUTPUT)
            continue;
        output_spec spec = {.type = (int)wire_find(field.bytes, ARG_TYPE).value,
                            .is_ref = wire_find(field.bytes, ARG_IS_REF).value};
        spec.name = optional_text(arena, field.bytes, TF_ARGUMENT_NAME);
        spec.type_name = optional_text(arena, field.bytes, ARG_TYPE_ATTR);
        spec.number_name = optional_text(arena, field.bytes, ARG_NUMBER_ATTR);
        spec.list_name = optional_text(arena, field.bytes, ARG_TYPE_LIST_ATTR);
        VEC_PUSH(arena, &op->outputs, spec);
    }
    return op;
}

static void delete_library(void *library)
{
    tf.DeleteFunctionLibraryDefinition(library);
}

static void find_signatures(plugin_survey *s)
{
    wire_bytes functions = wire_find(s->graph->raw, TF_GRAPH_LIBRARY).raw;
    TF_Buffer buffer = {functions.length ? functions.data : "", functions.length};
    TF_Status *status = plugin_new_status(s->arena);
    TF_Library *library = tf.NewFunctionLibraryDefinition(&buffer, status);
    map known = {.arena = s->arena};

    plugin_check(status);
    mem_on_free(s->arena, delete_library, library);
    for (int i = 0; i < s->count; i++) {
        const char *op = s->nodes[i].def->op;
        void **slot = map_slot(&known, op, strlen(op));
        if (!*slot)
            *slot = look_up(s->arena, library, op);
        s->nodes[i].signature = *slot;
    }
}

static int spec_length(const tf_node *node, const output_spec *spec)
{
    if (spec->list_name) {
        const tf_attr *list = tf_find_attr(node, spec->list_name);
        return list && list->ints ? list->count : 0;
    }
    return spec->number_name ? (int)tf_int(node, spec->number_name, 0) : 1;
}

int plugin_output_count(const plugin_survey *s, int node)
{
    const plugin_node *n = &s->nodes[node];
    int count = 0;

    for (int i = 0; i < n->signature->outputs.count; i++)
        count += spec_length(n->def, &n->signature->outputs.at[i]);
    return count;
}

const char *plugin_name_in_function(const plugin_survey *s, tf_edge output)
{
    const plugin_node *n = &s->nodes[output.node];

    for (int i = 0, port = output.port;; i++) {
        ERROR_ASSERT(i < n->signature->outputs.count);

        const output_spec *spec = &n->signature->outputs.at[i];
        if (port < spec_length(n->def, spec))
            return mem_format(s->arena, "%s:%s:%d", n->def->name, spec->name, port);
        port -= spec_length(n->def, spec);
    }
}

int plugin_type(const plugin_survey *s, tf_edge output)
{
    const plugin_node *n = &s->nodes[output.node];

    for (int i = 0, port = output.port; i < n->signature->outputs.count && port >= 0; i++) {
        const output_spec *spec = &n->signature->outputs.at[i];
        int length = spec_length(n->def, spec), type = spec->type;
        if (port >= length) {
            port -= length;
            continue;
        }
        if (spec->list_name)
            type = (int)tf_find_attr(n->def, spec->list_name)->ints[port];
        else if (spec->type_name)
            type = (int)tf_int(n->def, spec->type_name, 0);
        return type && spec->is_ref ? type + PLUGIN_REF : type;
    }
    return 0;
}

/* Graphs that are about to run have a full device on every node. Others are being frozen,
 * converted or compiled by XLA, and must keep their own ops. */
static bool is_placed(const plugin_survey *s)
{
    for (int i = 0; i < s->count; i++) {
        const tf_node *def = s->nodes[i].def;
        bool full = !strncmp(def->device, "/job:", strlen("/job:")) &&
                    strstr(def->device, "/task:") && strstr(def->device, "/device:");
        if (!full && !plugin_is(def, "Const") && !plugin_is(def, "NoOp"))
            return false;
    }
    return true;
}

static plugin_ints listed_nodes(const plugin_survey *s, tf_list_size *measure, tf_list *list)
{
    TF_Status *status = plugin_new_status(s->arena);
    plugin_ints nodes = {0};
    size_t bytes = 0;
    int count = 0;

    measure(s->item, &count, &bytes, status);
    plugin_check(status);

    char **names = MEM_NEW(s->arena, char *, count);
    size_t *lengths = MEM_NEW(s->arena, size_t, count);
    list(s->item, names, lengths, count, mem_alloc(s->arena, bytes + 1, 1), bytes, status);
    plugin_check(status);
    for (int i = 0; i < count; i++) {
        const char *name = mem_string(s->arena, names[i], lengths[i]);
        name += name[0] == '^';
        int node = tf_graph_find(s->graph, name, strcspn(name, ":"));
        if (node < 0)
            continue;
        VEC_PUSH(s->arena, &nodes, node);
        s->nodes[node].is_listed_by_port |= strchr(name, ':') && strchr(name, ':')[1] != '0';
    }
    return nodes;
}

/* A session runs only what its fetches need, short of its feeds. The rest may well read a
 * placeholder that has no value, so it must not share a cluster with anything that runs. */
static void mark_needed(plugin_survey *s, plugin_ints pending)
{
    for (int i = 0; i < pending.count; i++)
        s->nodes[pending.at[i]].needed = true;
    while (pending.count) {
        const tf_node *def = s->nodes[pending.at[--pending.count]].def;
        for (int i = 0; i < def->input_count + def->control_count; i++) {
            plugin_node *source = &s->nodes[def->in[i].node];
            if (!source->needed && !source->fed) {
                source->needed = true;
                VEC_PUSH(s->arena, &pending, def->in[i].node);
            }
        }
    }
}

/* Grappler lists feeds only among all the nodes to preserve. A function has none but its _Arg
 * nodes. In a session, any preserved node that is read may be one. */
static void mark_preserved(plugin_survey *s)
{
    plugin_ints kept = listed_nodes(s, tf.GetNodesToPreserveListSize, tf.GetNodesToPreserveList);
    plugin_ints fetches = listed_nodes(s, tf.GetFetchNodesListSize, tf.GetFetchNodesList);
    bool is_function = !fetches.count;

    for (int i = 0; i < s->count; i++) {
        const tf_node *def = s->nodes[i].def;
        is_function |= plugin_is(def, "_Arg") || plugin_is(def, "_Retval");
        for (int k = 0; k < def->input_count; k++)
            s->nodes[def->in[k].node].has_readers = true;
    }
    for (int i = 0; i < fetches.count; i++)
        s->nodes[fetches.at[i]].fetched = plugin_output_count(s, fetches.at[i]) > 0;
    for (int i = 0; i < kept.count; i++) {
        plugin_node *n = &s->nodes[kept.at[i]];
        n->preserved = true;
        n->fed = !is_function && n->has_readers;
    }
    for (int i = 0; is_function && i < s->count; i++)
        s->nodes[i].needed = true;
    mark_needed(s, fetches);
    s->is_function = is_function;
}

tf_edge plugin_origin(const plugin_survey *s, tf_edge output)
{
    for (;;) {
        const plugin_node *n = &s->nodes[output.node];
        if (n->origin.node != output.node)
            return n->origin;
        if (n->fed || !plugin_is(n->def, "IdentityN") || output.port >= n->def->input_count)
            return output;
        output = n->def->in[output.port];
    }
}

/* An op that updates a ref gives the same ref back. */
static bool carries_first_input(const plugin_survey *s, int node)
{
    const tf_node *def = s->nodes[node].def;

    if (!def->input_count || tf_is_merge(def) || tf_is_back_edge(def))
        return false;
    if (plugin_type(s, (tf_edge){node, 0}) > PLUGIN_REF)
        return true;
    return !s->nodes[node].fed &&
           (plugin_is(def, "Identity") || tf_is_switch(def) || tf_is_enter(def));
}

bool plugin_survey_graph(plugin_survey *s)
{
    s->count = s->graph->nodes.count;
    s->nodes = MEM_NEW(s->arena, plugin_node, s->count);
    for (int i = 0; i < s->count; i++)
        s->nodes[i] = (plugin_node){.def = &s->graph->nodes.at[i], .origin = {i, 0}};
    if (!is_placed(s) || !tf_sort_nodes(s->arena, s->graph, &s->order))
        return false;

    s->versions = wire_find(s->graph->raw, TF_GRAPH_VERSIONS).raw;
    find_signatures(s);
    mark_preserved(s);
    for (int i = 0; i < s->count; i++) {
        plugin_node *n = &s->nodes[s->order.at[i]];
        if (carries_first_input(s, s->order.at[i]))
            n->origin = plugin_origin(s, n->def->in[0]);
    }
    return true;
}
