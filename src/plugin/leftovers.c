/* Does for the nodes that stay in TensorFlow what Grappler's passes would have, as far as that
 * keeps eager results. */
#include "plugin/rebuild.h"

#include <string.h>

/* Constants. TensorFlow's runtime folds them too, after Grappler, but not through a cluster. */

static bool can_fold(const plugin_survey *s, int node)
{
    const plugin_node *n = &s->nodes[node];
    const tf_node *def = n->def;
    int type = plugin_type(s, (tf_edge){node, 0});

    if (n->fed || !type || type == TF_TYPE_RESOURCE || type == TF_TYPE_VARIANT)
        return false;
    if (!def->input_count)
        return plugin_is(def, "Const");
    if (tf_is_switch(def) || tf_is_merge(def) || tf_is_enter(def) || tf_is_exit(def) ||
        tf_is_back_edge(def))
        return false;
    /* TensorFlow may lack the kernel for a format. */
    return !plugin_is_stateful(n) && !plugin_has_function(def) &&
           !(n->support.work == TF_WORK_HEAVY && tf_find_attr(def, "data_format"));
}

void plugin_leave_constants(plugin_survey *s)
{
    bool *is_constant = MEM_NEW(s->arena, bool, s->count);

    if (s->options->min_nodes)
        return;
    for (int i = 0; i < s->count; i++) {
        int node = s->order.at[i];
        const tf_node *def = s->nodes[node].def;
        bool all = true;
        for (int k = 0; k < def->input_count; k++)
            all &= is_constant[def->in[k].node];
        is_constant[node] = all && can_fold(s, node);
    }
    for (int i = s->count - 1; i >= 0; i--) {
        const plugin_node *n = &s->nodes[s->order.at[i]];
        if (!is_constant[s->order.at[i]] || n->role != ROLE_OUTSIDE)
            continue;
        for (int k = 0; k < n->def->input_count; k++)
            if (s->nodes[n->def->in[k].node].role != ROLE_CONSTANT)
                s->nodes[n->def->in[k].node].role = ROLE_OUTSIDE;
    }
}

/* Algebra. */

enum { TYPE_COMPLEX64 = 8, TYPE_COMPLEX128 = 18 };
enum { TENSOR_COMPLEX64 = 9, TENSOR_COMPLEX128 = 12 };
enum { SMALL_CONSTANT_BYTES = 256 };

/* The TensorProto of a small Const that no session replaces, or no length. */
static wire_bytes constant_at(const plugin_survey *s, tf_edge edge)
{
    const plugin_node *n = &s->nodes[edge.node];
    const tf_attr *value = plugin_is(n->def, "Const") ? tf_find_attr(n->def, "value") : NULL;

    if (n->fed || !value || value->kind != TF_ATTR_TENSOR || value->is_list ||
        value->bytes->length > SMALL_CONSTANT_BYTES)
        return (wire_bytes){0};
    return value->bytes[0];
}

static int rank_of(wire_bytes tensor, int64_t *dims)
{
    return tf_read_shape(wire_find(tensor, TF_TENSOR_SHAPE).bytes, dims);
}

static bool holds(wire_bytes tensor, int field, const void *bytes, size_t length)
{
    wire_bytes content = wire_find(tensor, TF_TENSOR_CONTENT).bytes;
    wire_bytes given = content.length ? content : wire_find(tensor, field).bytes;

    return given.length == length && !memcmp(given.data, bytes, length);
}

static bool is_two(const plugin_survey *s, tf_edge edge)
{
    wire_bytes tensor = constant_at(s, edge);
    int64_t dims[IR_MAX_RANK];
    int type = plugin_type(s, edge);

    if (!tensor.length || rank_of(tensor, dims) != 0)
        return false;
    if (type == TYPE_COMPLEX64)
        return holds(tensor, TENSOR_COMPLEX64, (float[]){2, 0}, 2 * sizeof(float));
    if (type == TYPE_COMPLEX128)
        return holds(tensor, TENSOR_COMPLEX128, (double[]){2, 0}, 2 * sizeof(double));
    if (tf_to_dtype(type) == IR_F32)
        return *(const float *)tf_read_tensor(s->arena, tensor).data == 2;
    return tf_to_dtype(type) == IR_F64 &&
           *(const double *)tf_read_tensor(s->arena, tensor).data == 2;
}

/* Returns its length, or 0 if it is not a constant of int32. */
static int read_permutation(const plugin_survey *s, tf_edge edge, const int32_t **axes)
{
    wire_bytes tensor = constant_at(s, edge);
    int64_t dims[IR_MAX_RANK];

    if (!tensor.length || tf_to_dtype(plugin_type(s, edge)) != IR_I32 ||
        rank_of(tensor, dims) != 1 || dims[0] > IR_MAX_RANK)
        return 0;
    *axes = tf_read_tensor(s->arena, tensor).data;
    return (int)dims[0];
}

static bool undoes_a_transpose(const plugin_survey *s, const tf_node *def)
{
    const plugin_node *inner = &s->nodes[def->in[0].node];
    const int32_t *first = NULL, *second = NULL;

    if (!plugin_is(inner->def, "Transpose") || inner->cluster || inner->fed ||
        inner->def->control_count || plugin_variable_of(s, inner->def->in[0]) ||
        tf_is_switch(s->nodes[inner->def->in[0].node].def))
        return false;

    int rank = read_permutation(s, inner->def->in[1], &first);
    if (!rank || read_permutation(s, def->in[1], &second) != rank)
        return false;
    for (int i = 0; i < rank; i++)
        if (second[i] < 0 || second[i] >= rank || first[second[i]] != i)
            return false;
    return true;
}

plugin_shortcut plugin_find_shortcut(const plugin_survey *s, int node)
{
    const plugin_node *n = &s->nodes[node];
    const tf_node *def = n->def;

    if (def->input_count != 2 || n->fed || tf_stays_outside(def) ||
        plugin_excludes(s->options, def->op) || tf_find_attr(def, "_kernel") ||
        plugin_variable_of(s, def->in[0]) || plugin_variable_of(s, def->in[1]))
        return (plugin_shortcut){0};
    if (plugin_is(def, "Pow") && is_two(s, def->in[1]))
        return (plugin_shortcut){"Square", def->in[0], def->in[1].node};
    if (plugin_is(def, "Transpose") && undoes_a_transpose(s, def))
        return (plugin_shortcut){"Identity", s->nodes[def->in[0].node].def->in[0], def->in[1].node};
    return (plugin_shortcut){0};
}
