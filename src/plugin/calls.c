/* Functional nodes that arrive as they are: calls that were not inlined, loops and branches that
 * were not lowered. The optimizer gets only the signatures of their functions, so the bodies come
 * from the eager context. Each is copied under a new name, with variables' values for handles. */
#include "plugin/fallback.h"
#include "plugin/rebuild.h"

#include <stdatomic.h>
#include <string.h>

enum { MOST_DEPTH = 32, SIGNATURE_ATTR = 4 };

static void *_Atomic eager_context;

typedef struct {
    plugin_splice splice;
    mem_arena *arena;
    void *context;
    int type;  /* Of every variable that the call at hand takes, or 0. */
    int depth; /* Of the function at hand. */
} fetcher;

static const char *copy_function(fetcher *f, wire_bytes name);

void plugin_set_eager_context(void *context)
{
    eager_context = context;
}

/* A FunctionDef, or no length. */
static wire_bytes fetch(const fetcher *f, wire_bytes name)
{
    TF_Status *status = plugin_new_status(f->arena);
    TF_Buffer *buffer = plugin_new_buffer(f->arena);
    const char *text = mem_string(f->arena, name.data, name.length);
    TF_Function *function = tf.ContextGetFunction(f->context, text, status);

    if (!function)
        return (wire_bytes){0};
    tf.FunctionToFunctionDef(function, buffer, status);
    tf.DeleteFunction(function);
    return (wire_bytes){buffer->data, buffer->length};
}

static bool is_functional(const tf_node *def)
{
    static const char *const ops[] = {
        "While",           "StatelessWhile",         "If", "StatelessIf", "Case", "StatelessCase",
        "PartitionedCall", "StatefulPartitionedCall"};

    for (int i = 0; i < BASE_COUNT(ops); i++)
        if (plugin_is(def, ops[i]))
            return true;
    return false;
}

/* Keras forces XLA on a few ops that TensorFlow's own kernels lack. Any other XLA function is the
 * user's choice, and need not behave as eager code does. */
static bool is_from_keras(const fetcher *f, const tf_node *def)
{
    static const char *const names[] = {"_conv_xla_", "_run_conv_", "_xla_reduce_mean_",
                                        "_jit_compiled_convolution_op_"};
    wire_bytes name = tf_function_name(def, "f", 0);
    const char *text = mem_string(f->arena, name.data, name.length);

    for (int i = 0; i < BASE_COUNT(names); i++)
        if (strstr(text, names[i]))
            return true;
    return false;
}

/* Should TensorFlow have to run the call after all, it runs the body as it stands. */
static void put_config(const fetcher *f, plugin_draft *draft)
{
    mem_text config = plugin_plain_config(f->arena);

    draft_string(draft, "config_proto", (wire_bytes){config.data, config.length});
}

static bool copy_functions(fetcher *f, plugin_draft *draft, const tf_node *def, const tf_attr *attr)
{
    const char **names = MEM_NEW(f->arena, const char *, attr->count);

    for (int i = 0; i < attr->count; i++) {
        names[i] = copy_function(f, tf_function_name(def, attr->name, i));
        if (!names[i])
            return false;
    }
    if (attr->is_list)
        draft_functions(draft, attr->name, names, attr->count);
    else
        draft_function(draft, attr->name, names[0]);
    return true;
}

static void copy_types(const fetcher *f, plugin_draft *draft, const tf_attr *attr)
{
    plugin_ints types = {0};

    for (int i = 0; i < attr->count; i++)
        VEC_PUSH(f->arena, &types,
                 attr->ints[i] == TF_TYPE_RESOURCE && f->type ? f->type : (int)attr->ints[i]);
    if (attr->is_list)
        draft_types(draft, attr->name, types);
    else if (types.count)
        draft_number(draft, attr->name, TF_VALUE_TYPE, types.at[0]);
}

static bool copy_attrs(fetcher *f, plugin_draft *draft, const tf_node *def)
{
    bool is_call = tf_find_attr(def, "config_proto") || strstr(def->op, "PartitionedCall");

    if (tf_int(def, "_XlaMustCompile", false)) {
        if (!is_from_keras(f, def))
            return false;
        draft_number(draft, "_spotweld_xla", TF_VALUE_BOOL, true);
    }
    if (is_call)
        put_config(f, draft);
    for (const tf_attr *attr = def->attrs; attr < def->attrs + def->attr_count; attr++) {
        if (plugin_is_about_outside(def, attr) ||
            !strcmp(attr->name, "_read_only_resource_inputs") ||
            (is_call && !strncmp(attr->name, "config", strlen("config"))))
            continue;
        if (f->type && is_functional(def) && !strcmp(attr->name, "output_shapes"))
            draft_unknown_shapes(draft, attr->name, attr->count); /* A handle is a scalar. */
        else if (attr->kind == TF_ATTR_TYPE)
            copy_types(f, draft, attr);
        else if (attr->kind != TF_ATTR_FUNCTION)
            draft_copy(draft, attr);
        else if (!copy_functions(f, draft, def, attr))
            return false;
    }
    return true;
}

/* A node whose op changes has other names for its outputs. */
static void rename_output(const fetcher *f, map *renames, const tf_node *def, wire_bytes old, int i)
{
    const char *tensor = mem_format(f->arena, "%s:%.*s:0", def->name, (int)old.length, old.data);
    char *name = mem_format(f->arena, "%s:output:%d", def->name, i);

    *map_slot(renames, tensor, strlen(tensor)) = name;
}

static const char *renamed(const fetcher *f, const map *renames, wire_bytes input)
{
    const char *name = map_get(renames, input.data, input.length);

    return name ? name : mem_string(f->arena, input.data, input.length);
}

/* The signature of the function that a node has as its op, as in a Defun's body; or no length. No
 * op of TensorFlow's has an underscore inside its name, and every such function has. */
static wire_bytes called_directly(const fetcher *f, const tf_node *def)
{
    if (!def->op[0] || !strchr(def->op + 1, '_'))
        return (wire_bytes){0};

    wire_bytes function = fetch(f, (wire_bytes){def->op, strlen(def->op)});
    return wire_find(function, TF_FUNCTION_SIGNATURE).bytes;
}

static void rename_outputs(const fetcher *f, map *renames, const tf_node *def)
{
    wire_bytes rest = called_directly(f, def);
    int count = 0;

    if (plugin_access(def) == ROLE_READ)
        rename_output(f, renames, def, (wire_bytes){"value", strlen("value")}, 0);
    for (wire_field field; wire_next(&rest, &field);)
        if (field.number == TF_SIGNATURE_OUTPUT)
            rename_output(f, renames, def, wire_find(field.bytes, TF_ARGUMENT_NAME).bytes, count++);
}

/* The attributes that make a direct call a partitioned one. */
static bool describe_call(fetcher *f, plugin_draft *draft, const tf_node *def, wire_bytes signature)
{
    const char *function = copy_function(f, (wire_bytes){def->op, strlen(def->op)});
    plugin_ints inputs = {0}, outputs = {0};

    if (!function || tf_int(def, "_XlaMustCompile", false))
        return false;
    for (wire_field field; wire_next(&signature, &field);) {
        if (field.number != TF_SIGNATURE_INPUT && field.number != TF_SIGNATURE_OUTPUT)
            continue;

        plugin_ints *types = field.number == TF_SIGNATURE_INPUT ? &inputs : &outputs;
        int type = (int)wire_find(field.bytes, TF_ARGUMENT_TYPE).value;
        VEC_PUSH(f->arena, types, type == TF_TYPE_RESOURCE ? f->type : type);
    }
    draft_types(draft, "Tin", inputs);
    draft_types(draft, "Tout", outputs);
    draft_function(draft, "f", function);
    put_config(f, draft);
    return true;
}

/* A `spotweld.function` joins its caller only if both have the same options. */
static bool has_other_options(const fetcher *f, const tf_node *def)
{
    wire_bytes ours = f->splice.s->options->text, its;

    return plugin_marked_options(def, &its) &&
           (its.length != ours.length ||
            (its.length && memcmp(its.data, ours.data, its.length) != 0));
}

static bool can_copy(const fetcher *f, const tf_node *def)
{
    const char *device = def->device;
    bool is_local = !strstr(device, "/job:") || strstr(device, "/job:localhost/");
    plugin_role access = plugin_access(def);

    if (has_other_options(f, def) || (access == ROLE_READ && tf_int(def, "dtype", 0) != f->type))
        return false;
    if (access >= ROLE_ASSIGN || (strstr(def->op, "Resource") && !access))
        return false;
    return is_local && (!device[0] || strstr(device, "CPU")) &&
           !plugin_excludes(f->splice.s->options, def->op) && !tf_find_attr(def, "_kernel") &&
           !tf_stays_outside(def);
}

static bool copy_node(fetcher *f, const map *renames, const tf_node *def, mem_text *out)
{
    plugin_role access = plugin_access(def);
    const char *op = access == ROLE_READ ? "Identity" : access == ROLE_SHAPE ? "Shape" : def->op;
    wire_bytes signature = called_directly(f, def), rest = def->raw;
    plugin_draft draft =
        draft_new(f->arena, def->name, signature.length ? "StatefulPartitionedCall" : op, NULL);

    if (!can_copy(f, def))
        return false;
    if (signature.length ? !describe_call(f, &draft, def, signature)
                         : access != ROLE_READ && !copy_attrs(f, &draft, def))
        return false;
    if (access)
        draft_number(&draft, "T", TF_VALUE_TYPE, f->type);
    for (wire_field field; wire_next(&rest, &field);)
        if (field.number == TF_NODE_INPUT)
            draft_input(&draft, renamed(f, renames, field.bytes));
    draft_finish_as(&draft, TF_FUNCTION_NODE, out);
    return true;
}

static void copy_signature(const fetcher *f, wire_bytes rest, const char *name, mem_text *out)
{
    mem_text signature = {.arena = f->arena};

    wire_put_bytes(&signature, TF_SIGNATURE_NAME, name, strlen(name));
    for (wire_field field; wire_next(&rest, &field);) {
        bool is_argument =
            field.number == TF_SIGNATURE_INPUT || field.number == TF_SIGNATURE_OUTPUT;
        if (is_argument && wire_find(field.bytes, TF_ARGUMENT_TYPE).value == TF_TYPE_RESOURCE) {
            wire_bytes own = wire_find(field.bytes, TF_ARGUMENT_NAME).raw;
            mem_text argument = {.arena = f->arena};
            mem_text_add(&argument, own.data, own.length);
            wire_put_varint(&argument, TF_ARGUMENT_TYPE, (uint64_t)f->type);
            wire_put_bytes(&signature, field.number, argument.data, argument.length);
        } else if (field.number != TF_SIGNATURE_NAME) {
            mem_text_add(&signature, field.raw.data, field.raw.length);
        }
    }
    wire_put_bytes(out, TF_FUNCTION_SIGNATURE, signature.data, signature.length);
}

static void copy_result(const fetcher *f, const map *renames, wire_bytes entry, mem_text *out)
{
    wire_bytes key = wire_find(entry, TF_ENTRY_KEY).raw;
    const char *tensor = renamed(f, renames, wire_find(entry, TF_ENTRY_VALUE).bytes);
    mem_text copy = {.arena = f->arena};

    mem_text_add(&copy, key.data, key.length);
    wire_put_bytes(&copy, TF_ENTRY_VALUE, tensor, strlen(tensor));
    wire_put_bytes(out, TF_FUNCTION_RET, copy.data, copy.length);
}

static bool is_text(wire_bytes bytes, const char *text)
{
    return bytes.length == strlen(text) && !memcmp(bytes.data, text, bytes.length);
}

static bool copy_body(fetcher *f, wire_bytes function, const char *name, mem_text *out)
{
    VEC(tf_node) nodes = {0};
    map renames = {.arena = f->arena};
    wire_field field;

    for (wire_bytes rest = function; wire_next(&rest, &field);) {
        if (field.number != TF_FUNCTION_NODE)
            continue;

        tf_node def = tf_read_node(f->arena, field.bytes);
        VEC_PUSH(f->arena, &nodes, def);
        rename_outputs(f, &renames, &def);
    }
    for (int i = 0; i < nodes.count; i++)
        if (!copy_node(f, &renames, &nodes.at[i], out))
            return false;
    for (wire_bytes rest = function; wire_next(&rest, &field);) {
        if (field.number == TF_FUNCTION_SIGNATURE)
            copy_signature(f, field.bytes, name, out);
        else if (field.number == TF_FUNCTION_RET)
            copy_result(f, &renames, field.bytes, out);
        else if (field.number == TF_FUNCTION_CONTROL_RET ||
                 (field.number == TF_FUNCTION_ATTR &&
                  is_text(wire_find(field.bytes, TF_ENTRY_KEY).bytes, "_XlaMustCompile")))
            mem_text_add(out, field.raw.data, field.raw.length);
    }
    return true;
}

/* The arguments and results, by name and type. */
static mem_text outline(mem_arena *arena, wire_bytes function)
{
    wire_bytes rest = wire_find(function, TF_FUNCTION_SIGNATURE).bytes;
    mem_text text = {.arena = arena};

    mem_text_add(&text, "", 0);
    for (wire_field field; wire_next(&rest, &field);) {
        if (field.number == TF_SIGNATURE_INPUT || field.number == TF_SIGNATURE_OUTPUT) {
            wire_bytes name = wire_find(field.bytes, TF_ARGUMENT_NAME).bytes;
            wire_put_bytes(&text, field.number, name.data, name.length);
            wire_put_varint(&text, field.number, wire_find(field.bytes, TF_ARGUMENT_TYPE).value);
        }
    }
    return text;
}

/* A function of that name in the graph's own library must be the one that was fetched. */
static bool fits_graph(const fetcher *f, wire_bytes name, wire_bytes function)
{
    wire_bytes own = tf_function_bytes(f->splice.s->graph, name);

    if (!own.length)
        return f->depth > 0;

    mem_text a = outline(f->arena, own), b = outline(f->arena, function);
    return a.length == b.length && (!a.length || !memcmp(a.data, b.data, a.length));
}

/* Returns the name of the copy, or NULL if there can be none. */
static const char *copy_function(fetcher *f, wire_bytes name)
{
    const char *copy =
        mem_format(f->arena, "spotweld_%d_%.*s", f->type, (int)name.length, name.data);

    if (tf_function_bytes(f->splice.graph, (wire_bytes){copy, strlen(copy)}).length)
        return copy;

    wire_bytes function = f->depth < MOST_DEPTH ? fetch(f, name) : (wire_bytes){0};
    wire_bytes signature = wire_find(function, TF_FUNCTION_SIGNATURE).bytes;
    if (!function.length || wire_find(signature, SIGNATURE_ATTR).number ||
        !fits_graph(f, name, function))
        return NULL;

    mem_text out = {.arena = f->arena};
    f->depth++;
    bool is_whole = copy_body(f, function, copy, &out);
    f->depth--;
    if (is_whole)
        tf_add_function(f->arena, f->splice.graph, (wire_bytes){out.data, out.length});
    return is_whole ? copy : NULL;
}

/* The one type of the variables that the node takes: 0 without any, or -1. */
static int variable_type(const plugin_survey *s, const tf_node *def)
{
    int type = 0;

    for (int i = 0; i < def->input_count; i++) {
        if (plugin_type(s, def->in[i]) != TF_TYPE_RESOURCE)
            continue;

        const plugin_variable *v = plugin_variable_of(s, def->in[i]);
        const tf_node *source = s->nodes[plugin_origin(s, def->in[i]).node].def;
        const tf_attr *types = tf_find_attr(source, "_handle_dtypes");
        if (!v || v->kind == VARIABLE_NAMED || !types || types->count != 1 || !types->ints ||
            (type && type != types->ints[0]))
            return -1;
        type = (int)types->ints[0];
    }
    return type;
}

static void add_inputs(fetcher *f, plugin_draft *draft, const tf_node *def)
{
    const plugin_survey *s = f->splice.s;
    int count = def->input_count + def->control_count;
    const char *gate = mem_format(f->arena, "%s/spotweld_gate", def->name);

    if (f->type)
        splice_gate(&f->splice, gate, def->device, (plugin_edges){def->in, count, count});
    for (int i = 0; i < count; i++) {
        const char *source = s->nodes[def->in[i].node].def->name;
        if (i >= def->input_count) {
            draft_control(draft, source);
        } else if (plugin_type(s, def->in[i]) == TF_TYPE_RESOURCE) {
            const char *read = mem_format(f->arena, "%s/spotweld_read_%d", def->name, i);
            splice_read(&f->splice, read, def->device, def->in[i], f->type, gate);
            draft_input(draft, read);
        } else {
            draft_input(draft, draft_tensor(f->arena, source, def->in[i].port));
        }
    }
}

static bool take(fetcher *f, const tf_node *def)
{
    plugin_draft draft = draft_new(f->arena, def->name, def->op, def->device);
    const char *reason;
    tf_support support;

    f->type = variable_type(f->splice.s, def);
    if (f->type < 0 || !copy_attrs(f, &draft, def))
        return false;

    tf_node copy = tf_read_node(f->arena, (wire_bytes){draft.fields.data, draft.fields.length});
    if (!tf_supports(f->arena, f->splice.graph, &copy, &support, &reason))
        return false;
    add_inputs(f, &draft, def);
    draft_string(&draft, PLUGIN_REBUILT, (wire_bytes){def->name, strlen(def->name)});
    draft_finish(&draft, &f->splice.nodes);
    return true;
}

const tf_graph *plugin_fetch_calls(plugin_survey *s, const map *left)
{
    /* A session has a library of its own, in which a name may mean something else. */
    fetcher f = {splice_new(s), s->arena, s->is_function ? eager_context : NULL};
    bool *gives_handle = MEM_NEW(s->arena, bool, s->count), any = false;

    for (int i = 0; f.context && i < s->count; i++) {
        const tf_node *def = s->nodes[i].def;
        for (int k = 0; k < def->input_count; k++)
            if (plugin_type(s, def->in[k]) == TF_TYPE_RESOURCE)
                gives_handle[def->in[k].node] = true;
    }
    for (int i = 0; f.context && i < s->count; i++) {
        const tf_node *def = s->nodes[i].def;
        if (is_functional(def) && !gives_handle[i] && !map_get(left, def->name, strlen(def->name)))
            any |= f.splice.is_dropped[i] = take(&f, def);
    }
    return any ? splice_finish(&f.splice) : NULL;
}
