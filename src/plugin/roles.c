/* Decides, node by node, what a cluster could do with it. */
#include "plugin/draws.h"
#include "plugin/rebuild.h"
#include "plugin/row_writes.h"

#include <string.h>

#define LOCALHOST "/job:localhost/"

/* In a graph with named tasks, localhost is whichever process is the client. */
static bool has_named_task(const plugin_survey *s)
{
    for (int i = 0; i < s->count; i++) {
        const char *device = s->nodes[i].def->device;
        if (strstr(device, "/job:") && strncmp(device, LOCALHOST, strlen(LOCALHOST)) != 0)
            return true;
    }
    return false;
}

static bool is_local_cpu(const plugin_survey *s, const char *device)
{
    if (!strstr(device, "/device:CPU:"))
        return false;
    for (const char *task = s->tasks; *task; task += strspn(task, " ")) {
        size_t length = strcspn(task, " ");
        if (!strncmp(device, task, length))
            return true;
        task += length;
    }
    return !s->has_named_task;
}

static bool is_engine_type(const plugin_survey *s, tf_edge output)
{
    return plugin_is_value_type(plugin_type(s, output) % PLUGIN_REF);
}

static bool is_ref(const plugin_survey *s, tf_edge output)
{
    const plugin_variable *v = plugin_variable_of(s, output);

    return v && v->kind == VARIABLE_REF;
}

static plugin_role leave(plugin_node *n, const char *why)
{
    n->why = why;
    return ROLE_OUTSIDE;
}

/* Why the engine does not take the node, or NULL. */
static const char *refuse(const plugin_survey *s, plugin_node *n)
{
    const char *reason;

    if (plugin_is_draw(n->def))
        return plugin_supports_draw(s, n->def, &n->support)
                   ? NULL
                   : "the engine cannot give this draw TensorFlow's numbers";
    if (plugin_has_function(n->def) && !tf_find_attr(n->def, PLUGIN_REBUILT))
        return "no cluster can take all of the functions that it calls";
    return tf_supports(s->arena, s->graph, n->def, &n->support, &reason) ? NULL : reason;
}

/* A ref's value shares the variable's buffer, so it matters when it is read. */
static plugin_role relay_role(const plugin_survey *s, const tf_node *def)
{
    for (int i = 0; i < def->input_count; i++) {
        bool is_handle = plugin_type(s, def->in[i]) == TF_TYPE_RESOURCE;
        if (is_ref(s, def->in[i]) || !(is_handle || is_engine_type(s, def->in[i])))
            return ROLE_OUTSIDE;
    }
    return ROLE_RELAY;
}

static bool can_take(const plugin_variable *v)
{
    return v && !v->stays && tf_to_dtype(v->type) != IR_NONE;
}

#define UNSURE "its variable may be another's alias, or has a type that the engine lacks"

static plugin_role access_role(const plugin_survey *s, plugin_node *n, plugin_role role)
{
    const tf_node *def = n->def;
    const plugin_variable *v = plugin_variable_of(s, def->in[0]);

    if (!can_take(v) || (role >= ROLE_ASSIGN && is_ref(s, def->in[1])))
        return leave(n, UNSURE);
    if (role == ROLE_SHAPE && (!v->read || v->sparse))
        return leave(n, "reading the variable for its shape could copy a table");
    if (role == ROLE_SUBTRACT && ir_is_unsigned(tf_to_dtype(v->type)))
        return leave(n, "it would be the sum with a negation, which unsigned types lack");
    return role;
}

static plugin_role apply_role(const plugin_survey *s, plugin_node *n)
{
    if (s->options->atomic_updates)
        return leave(n, "atomic_updates is on");
    if (n->has_readers || n->fetched)
        return leave(n, "the result of this update is read");
    for (int i = 0; i < n->support.variables; i++) {
        const plugin_variable *v = plugin_variable_of(s, n->def->in[i]);
        if (!can_take(v))
            return leave(n, UNSURE);
        for (int k = 0; k < i; k++)
            if (v == plugin_variable_of(s, n->def->in[k]))
                return leave(n, "it is given one variable twice");
    }
    return ROLE_APPLY;
}

static plugin_role compute_role(const plugin_survey *s, plugin_node *n)
{
    const char *reason = refuse(s, n);

    if (reason || n->support.variables > n->def->input_count)
        return leave(n, reason ? reason : "it lacks inputs");
    for (int i = n->support.variables; i < n->def->input_count; i++) {
        tf_edge input = n->def->in[i];
        if (s->nodes[input.node].role != ROLE_CONSTANT && !is_engine_type(s, input))
            return leave(n, "an input has a type that the engine lacks");
    }
    return n->support.variables ? apply_role(s, n) : ROLE_COMPUTE;
}

static plugin_role role_of(const plugin_survey *s, int node)
{
    plugin_node *n = &s->nodes[node];
    const tf_node *def = n->def;

    if (n->fed || !n->needed)
        return ROLE_OUTSIDE;
    if (plugin_excludes(s->options, def->op))
        return leave(n, "exclude_ops names it");
    if (plugin_is(def, "Const") && tf_int(def, "dtype", 0) == TF_TYPE_VARIANT)
        return ROLE_OUTSIDE;
    if (plugin_is(def, "Const"))
        return tf_int(def, "dtype", 0) == TF_TYPE_STRING || !refuse(s, n) ? ROLE_CONSTANT
                                                                          : ROLE_OUTSIDE;
    if (!is_local_cpu(s, def->device))
        return leave(n, "it is not placed on a CPU of this process");
    if (tf_stays_outside(def))
        return leave(n, "it is in a without_compile_scope");
    if (tf_find_attr(def, "_kernel") || tf_find_attr(def, "_scoped_allocator"))
        return leave(n, "it asks for a kernel or an allocator of TensorFlow's");
    if (n->fetched && plugin_output_count(s, node) > 1)
        return leave(n, "it is fetched, and has several outputs");
    if (plugin_is(def, "Identity") || plugin_is(def, "IdentityN") || plugin_is(def, "NoOp"))
        return relay_role(s, def);

    n->writes_rows = plugin_can_write_rows(s, def);
    if (n->writes_rows)
        return leave(n, "it writes rows of a variable, by a kernel of Spotweld's outside clusters");
    if (plugin_is_gather(def) && !s->options->atomic_updates && !is_ref(s, def->in[1]))
        return access_role(s, n, ROLE_READ);

    plugin_role access = plugin_access(def);
    return access ? access_role(s, n, access) : compute_role(s, n);
}

void plugin_find_roles(plugin_survey *s)
{
    s->has_named_task = has_named_task(s);
    for (int i = 0; i < s->count; i++)
        s->nodes[s->order.at[i]].role = role_of(s, s->order.at[i]);
}
