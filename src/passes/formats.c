/* Picks the order in which tagged tensors are stored.
 *
 * Images are stored channels last, where kernels vectorize. A weight is stored as its source has
 * it, since a product's packing can convert it, and does so once for as long as it stays the same.
 *
 * A value whose order is picked is *held*: it stands for a transpose of the stored tensor. An op
 * that does not care about order works on the stored tensor instead, and is held in turn. So the
 * transposes move towards each other, and cancel where they meet. */
#include "ops/formats.h"
#include "passes/rewrite.h"
#include "passes/steps.h"

#include <string.h>

/* Axis i of a value is axis perm[i] of its stored tensor. */
typedef struct {
    int64_t perm[IR_MAX_RANK];
} order;

/* By the ids of the old graph. */
typedef struct {
    bool *is_held;
    bool *is_weight; /* A tagged weight is it, or an elementwise function of it. */
} layout;

static bool is_image_format(const char *format)
{
    return format[0] == 'N' || strncmp(format, "CHANNELS_", strlen("CHANNELS_")) == 0;
}

static order order_of(const ir_node *x)
{
    const ir_attr *perm = ops_is(x, OP_TRANSPOSE) ? ir_need_attr(x, "perm", IR_ATTR_INTS) : NULL;
    order o = {0};

    for (int i = 0; i < x->shape.rank; i++)
        o.perm[i] = perm ? perm->ints[i] : i;
    return o;
}

static const ir_node *stored_part(const ir_node *x)
{
    return ops_is(x, OP_TRANSPOSE) ? x->in[0] : x;
}

/* A transpose, joined with the one that x may be. */
static const ir_node *turn(ir_graph *g, const ir_node *x, order outer)
{
    order inner = order_of(x), both = {0};

    for (int i = 0; i < x->shape.rank; i++)
        both.perm[i] = inner.perm[outer.perm[i]];
    return ops_transpose(g, stored_part(x), both.perm);
}

static const ir_node *store_as(ir_graph *g, const ir_node *x, order o)
{
    order inverse = {0};

    for (int i = 0; i < x->shape.rank; i++)
        inverse.perm[o.perm[i]] = i;
    return turn(g, x, inverse);
}

static const ir_node *store_image(ir_graph *g, const ir_node *x, const char *format)
{
    int rank = x->shape.rank;
    order last = {0};

    if (!ops_is_channels_first(format) || rank < 3)
        return ops_tag(g, x, format, format);
    for (int i = 1; i < rank; i++)
        last.perm[i] = i == 1 ? rank - 1 : i - 1;

    const char *stored =
        format[0] == 'N' ? mem_format(g->context->scratch, "N%sC", format + 2) : "CHANNELS_LAST";
    return ops_transpose(g, ops_tag(g, store_as(g, x, last), format, stored), last.perm);
}

/* A weight of fewer axes than its format has the last ones: a matrix is HWCN with H = W = 1. */
static const ir_node *store_weight(ir_graph *g, const ir_node *x, const char *format)
{
    int length = (int)strlen(format), rank = x->shape.rank;
    char *stored = mem_copy(g->context->scratch, format, (size_t)length + 1);
    order o = order_of(x);

    if (rank > length)
        return x;
    for (int i = 0; i < rank; i++)
        stored[length - rank + o.perm[i]] = format[length - rank + i];
    return ops_transpose(g, ops_tag(g, stored_part(x), format, stored), o.perm);
}

/* The same op on tensors stored in that order. */
static const ir_node *on_stored(ir_graph *g, const ir_node *draft, order o)
{
    mem_arena *arena = g->context->scratch;
    const ir_node **in = MEM_NEW(arena, const ir_node *, draft->input_count);
    ir_attr *attrs = mem_copy(arena, draft->attrs, (size_t)draft->attr_count * sizeof *attrs);

    for (int i = 0; i < draft->input_count; i++)
        in[i] = store_as(g, draft->in[i], o);
    for (int a = 0; a < draft->attr_count; a++) {
        if (strcmp(attrs[a].name, "axis") == 0) {
            attrs[a].i = o.perm[attrs[a].i];
        } else if (strcmp(attrs[a].name, "axes") == 0) {
            attrs[a].i = 0;
            for (int i = 0; i < draft->shape.rank; i++)
                attrs[a].i |= (draft->attrs[a].i >> i & 1) << o.perm[i];
        }
    }

    const ir_node *stored =
        ops_emit(g, ops_id_of(draft), draft->input_count, in, draft->attr_count, attrs);
    return ops_transpose(g, stored, o.perm);
}

/* The axes that do not have size 1. Returns their number. */
static int long_axes(const ir_shape *shape, int *axes)
{
    int count = 0;

    for (int i = 0; i < shape->rank; i++)
        if (!sym_is(shape->dim[i], 1))
            axes[count++] = i;
    return count;
}

/* NULL unless the reshape only adds and drops axes of size 1. The others keep their stored order.
 */
static const ir_node *reshape_stored(ir_graph *g, const ir_node *x, const ir_node *reshape)
{
    int from[IR_MAX_RANK] = {0}, to[IR_MAX_RANK] = {0}, count = long_axes(&x->shape, from);
    order before = order_of(x), after = order_of(reshape);
    ir_shape stored = reshape->shape;

    if (long_axes(&reshape->shape, to) != count)
        return NULL;
    for (int k = 0; k < count; k++) {
        int place = 0;

        if (x->shape.dim[from[k]] != reshape->shape.dim[to[k]])
            return NULL;
        for (int other = 0; other < count; other++)
            place += before.perm[from[other]] < before.perm[from[k]];
        after.perm[to[k]] = to[place];
        stored.dim[to[place]] = x->shape.dim[from[k]];
    }
    return ops_transpose(g, ops_reshape(g, stored_part(x), &stored), after.perm);
}

static bool ignores_order(const ir_node *n)
{
    return ops_has(n, OP_MAP) || ops_is(n, OP_REDUCE) || ops_is(n, OP_SLICE) ||
           ops_is(n, OP_CONCAT);
}

/* What stands for `old` if it is held; otherwise NULL. */
static const ir_node *held(ir_graph *g, const ir_node *draft, const ir_node *old, const layout *l)
{
    const char *format = ops_format_of(old);

    if (format)
        return is_image_format(format) ? store_image(g, draft->in[0], format) : NULL;
    if (ops_is(old, OP_TRANSPOSE) && (l->is_weight[old->id] || l->is_held[old->in[0]->id]))
        return turn(g, draft->in[0], order_of(old));
    for (int i = 0; i < old->input_count; i++) {
        if (!l->is_held[old->in[i]->id])
            continue;
        if (ops_is(old, OP_RESHAPE))
            return reshape_stored(g, draft->in[i], old);
        return ignores_order(old) ? on_stored(g, draft, order_of(draft->in[i])) : NULL;
    }
    return NULL;
}

static const ir_node *place(ir_graph *g, const ir_node *draft, const ir_node *old, void *state)
{
    layout *l = state;
    const ir_node *value = held(g, draft, old, l);
    const char *format = ops_format_of(old);

    l->is_held[old->id] = value;
    return !value && format ? store_weight(g, draft->in[0], format) : value;
}

const ir_graph *pass_formats(const ir_graph *g, const pass_options *options)
{
    mem_arena *arena = g->context->scratch;
    layout l = {MEM_NEW(arena, bool, g->nodes.count), MEM_NEW(arena, bool, g->nodes.count)};
    bool has_tags = false;

    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        const char *format = ops_format_of(n);
        bool reads_weights =
            format ? !is_image_format(format) : l.is_weight[id] && ops_has(n, OP_MAP);

        has_tags = has_tags || format;
        for (int i = 0; reads_weights && i < n->input_count; i++)
            l.is_weight[n->in[i]->id] = true;
    }
    return has_tags ? pass_rewrite(g, place, &l) : g;
}
