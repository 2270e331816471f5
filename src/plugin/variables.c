/* Finds the variables of a graph, and which of their accesses a cluster may take over. */
#include "plugin/survey.h"

#include <ctype.h>
#include <string.h>

/* Up to this size TensorFlow applies a delta itself, which loses no update under threads. */
enum { SMALL_VARIABLE_BYTES = 16 * 1024 };

static const char *const access_ops[] = {
    [ROLE_READ] = "ReadVariableOp",          [ROLE_SHAPE] = "VariableShape",
    [ROLE_ASSIGN] = "AssignVariableOp",      [ROLE_ADD] = "AssignAddVariableOp",
    [ROLE_SUBTRACT] = "AssignSubVariableOp",
};

const char *plugin_access_op(plugin_role role)
{
    return access_ops[role];
}

plugin_role plugin_access(const tf_node *node)
{
    for (int role = ROLE_READ; role < BASE_COUNT(access_ops); role++)
        if (plugin_is(node, access_ops[role]) && node->input_count == (role < ROLE_ASSIGN ? 1 : 2))
            return (plugin_role)role;
    return ROLE_OUTSIDE;
}

bool plugin_is_gather(const tf_node *node)
{
    return plugin_is(node, "ResourceGather") && node->input_count == 2 &&
           tf_int(node, "batch_dims", 0) == 0;
}

void plugin_draft_gather(plugin_draft *draft, const tf_node *gather)
{
    draft_number(draft, "Tparams", TF_VALUE_TYPE, tf_int(gather, "dtype", 0));
    draft_number(draft, "Tindices", TF_VALUE_TYPE, tf_int(gather, "Tindices", 0));
    draft_number(draft, "validate_indices", TF_VALUE_BOOL, true);
}

plugin_variable *plugin_variable_of(const plugin_survey *s, tf_edge output)
{
    return s->nodes[plugin_origin(s, output).node].variable;
}

plugin_variable *plugin_variable_read(const plugin_survey *s, tf_edge output)
{
    const plugin_node *n = &s->nodes[plugin_origin(s, output).node];

    return !n->fed && plugin_access(n->def) == ROLE_READ ? plugin_variable_of(s, n->def->in[0])
                                                         : NULL;
}

static const char *text_attr(mem_arena *arena, const tf_node *def, const char *name)
{
    const tf_attr *attr = tf_find_attr(def, name);

    if (!attr || attr->kind != TF_ATTR_STRING)
        return "";
    return mem_string(arena, attr->bytes->data, attr->bytes->length);
}

/* A parameter's node has the user's name for it, spelled in lower case and perhaps numbered. A
 * capture's is named after the op that first took it, or not at all. */
static plugin_variable_kind argument_kind(mem_arena *arena, const tf_node *def)
{
    const char *given = text_attr(arena, def, "_user_specified_name"), *name = def->name;

    if (!isalpha((unsigned char)given[0]) && given[0] != '_')
        return VARIABLE_CAPTURED;
    for (;; given++, name++) {
        while (*given && !isalnum((unsigned char)*given))
            given++;
        while (*name && !isalnum((unsigned char)*name))
            name++;
        if (!*given)
            return name[strspn(name, "_0123456789")] ? VARIABLE_CAPTURED : VARIABLE_PASSED;
        if (tolower((unsigned char)*given) != tolower((unsigned char)*name))
            return VARIABLE_CAPTURED;
    }
}

static plugin_variable *add_variable(plugin_survey *s, plugin_variable_kind kind,
                                     plugin_shape shape)
{
    plugin_variable *v = MEM_NEW(s->arena, plugin_variable, 1);

    *v = (plugin_variable){.kind = kind, .id = s->variables.count, .shape = shape};
    VEC_PUSH(s->arena, &s->variables, v);
    return v;
}

/* A handle from any other op has no variable here, so TensorFlow makes its accesses. */
static plugin_variable *variable_made_by(plugin_survey *s, int node, map *named)
{
    const tf_node *def = s->nodes[node].def;
    int type = plugin_type(s, (tf_edge){node, 0});

    if (plugin_is(def, "_Arg") && type == TF_TYPE_RESOURCE)
        return add_variable(s, argument_kind(s->arena, def),
                            plugin_shape_attr(def, "_handle_shapes", 0));

    bool is_ref = type > PLUGIN_REF && s->nodes[node].origin.node == node;
    if (!is_ref && (!plugin_is(def, "VarHandleOp") || s->nodes[node].fed))
        return NULL;

    const char *name = text_attr(s->arena, def, "shared_name");
    const char *key = mem_format(s->arena, "%d %s", is_ref, name[0] ? name : def->name);
    void **slot = map_slot(named, key, strlen(key));
    if (!*slot) {
        plugin_shape shape = plugin_shape_attr(def, "shape", 0);
        plugin_variable *v = add_variable(s, is_ref ? VARIABLE_REF : VARIABLE_NAMED, shape);
        v->stays = is_ref && !plugin_op_starts(def, "Variable");
        return *slot = v;
    }

    /* Containers may or may not tell two variables of one name apart. */
    plugin_variable *v = *slot;
    v->stays = true;
    return v;
}

static void note_type(plugin_variable *v, int64_t type)
{
    v->stays |= v->type && v->type != type;
    v->type = (int)type;
}

static void note_use(plugin_variable *v, const tf_node *user)
{
    plugin_role role = plugin_access(user);
    bool gathers = plugin_op_starts(user, "ResourceGather");

    if (role == ROLE_SHAPE || plugin_is(user, "VarIsInitializedOp"))
        return;
    if (role != ROLE_OUTSIDE || gathers)
        note_type(v, tf_int(user, "dtype", 0));
    else if (plugin_op_starts(user, "ResourceApply") || plugin_op_starts(user, "Apply"))
        note_type(v, tf_int(user, "T", 0));
    v->read |= role == ROLE_READ;
    v->written |= role != ROLE_READ && !gathers;
    v->sparse |= gathers || tf_int(user, PLUGIN_OF_TABLE, false) ||
                 plugin_op_starts(user, "ResourceScatter") ||
                 plugin_op_starts(user, "ResourceSparseApply");
}

static void note_uses(plugin_survey *s, int node)
{
    const tf_node *def = s->nodes[node].def;
    bool carries = s->nodes[node].origin.node != node || plugin_is(def, "IdentityN");

    for (int i = 0; i < def->input_count; i++) {
        plugin_variable *v = plugin_variable_of(s, def->in[i]);
        if (v && (v->kind == VARIABLE_REF ? plugin_op_starts(def, "Apply") : !carries))
            note_use(v, def);
    }
}

bool plugin_may_be_equal(const plugin_shape *a, const plugin_shape *b)
{
    if (a->rank != b->rank)
        return a->rank < 0 || b->rank < 0;
    for (int i = 0; i < a->rank; i++)
        if (a->dim[i] != b->dim[i] && a->dim[i] >= 0 && b->dim[i] >= 0)
            return false;
    return true;
}

/* A cluster reads all its variables first and writes them last, which is wrong if two are one. So
 * of two that may be, one is left to TensorFlow, whose accesses keep their order. */
static void leave_aliases(plugin_survey *s)
{
    bool captures = false;

    for (int i = 0; i < s->variables.count; i++)
        captures |= s->variables.at[i]->kind == VARIABLE_CAPTURED;
    for (int i = 0; i < s->variables.count; i++) {
        plugin_variable *v = s->variables.at[i];
        if (v->kind != VARIABLE_PASSED && !(v->kind == VARIABLE_NAMED && captures))
            continue;
        for (int k = 0; k < s->variables.count && !v->stays; k++) {
            const plugin_variable *other = s->variables.at[k];
            bool suspect = v->kind == VARIABLE_PASSED || other->kind == VARIABLE_CAPTURED;
            v->stays = suspect && other != v && other->type == v->type &&
                       (v->written || other->written) &&
                       plugin_may_be_equal(&v->shape, &other->shape);
        }
    }
}

bool plugin_is_large(const plugin_variable *v)
{
    ir_dtype dtype = tf_to_dtype(v->type);

    return ir_is_float(dtype) &&
           plugin_element_count(&v->shape) > SMALL_VARIABLE_BYTES / ir_dtype_size(dtype);
}

/* The flow of values, without the names: one pass over it serves 64 variables. */
typedef struct {
    int node;
    int variable; /* That it reads or writes, or -1. */
    plugin_role access;
} flow_step;

/* Each variable's value starts with the bits `own`. Marks the deltas that have any of `wanted`. */
static void mark_dependent(plugin_survey *s, const flow_step *steps, int count, const uint64_t *own,
                           const uint64_t *wanted, uint64_t *held, uint64_t *carried)
{
    memcpy(held, own, (size_t)s->variables.count * sizeof *held);
    memset(carried, 0, (size_t)s->count * sizeof *carried);
    for (const flow_step *step = steps; step < steps + count; step++) {
        plugin_node *n = &s->nodes[step->node];
        uint64_t sources = 0;
        for (int i = 0; i < n->def->input_count; i++)
            sources |= carried[n->def->in[i].node];
        if (step->variable >= 0) {
            if (step->access == ROLE_ADD || step->access == ROLE_SUBTRACT)
                n->replaces |= (sources & wanted[step->variable]) != 0;
            sources = held[step->variable] |= sources;
        }
        carried[step->node] = sources;
    }
}

/* A delta that depends on its variable's own value is a weight's update, not a count: under threads
 * it is stale anyway, and assigning the new value saves a pass over memory. */
static void find_replacements(plugin_survey *s)
{
    flow_step *steps = MEM_NEW(s->arena, flow_step, s->count);
    uint64_t *carried = MEM_NEW(s->arena, uint64_t, s->count);
    uint64_t *own = MEM_NEW(s->arena, uint64_t, s->variables.count);
    uint64_t *held = MEM_NEW(s->arena, uint64_t, s->variables.count);
    int count = 0;

    for (int i = 0; i < s->count; i++) {
        const tf_node *def = s->nodes[s->order.at[i]].def;
        plugin_role access = plugin_access(def);
        const plugin_variable *v = access ? plugin_variable_of(s, def->in[0]) : NULL;
        if (access != ROLE_SHAPE && !plugin_reads_only_shape(def))
            steps[count++] = (flow_step){s->order.at[i], v ? v->id : -1, access};
    }
    for (int next = 0; next < s->variables.count;) {
        uint64_t bit = 1;
        memset(own, 0, (size_t)s->variables.count * sizeof *own);
        for (; next < s->variables.count && bit; next++) {
            if (s->variables.at[next]->written && plugin_is_large(s->variables.at[next])) {
                own[next] = bit;
                bit <<= 1;
            }
        }
        mark_dependent(s, steps, count, own, own, held, carried);
    }

    /* So is one that comes from such a variable, as a weight's does from Adam's moments. */
    uint64_t *large = MEM_NEW(s->arena, uint64_t, s->variables.count);
    for (int i = 0; i < s->variables.count; i++) {
        own[i] = 0;
        large[i] = plugin_is_large(s->variables.at[i]);
    }
    for (const flow_step *step = steps; step < steps + count; step++)
        if (s->nodes[step->node].replaces)
            own[step->variable] = 1;
    mark_dependent(s, steps, count, own, large, held, carried);
}

void plugin_find_variables(plugin_survey *s)
{
    map named = {.arena = s->arena};

    for (int i = 0; i < s->count; i++)
        s->nodes[i].variable = variable_made_by(s, i, &named);
    for (int i = 0; i < s->count; i++)
        note_uses(s, i);
    leave_aliases(s);
    if (!s->options->atomic_updates)
        find_replacements(s);
}
