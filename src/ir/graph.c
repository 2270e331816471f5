#include "ir/graph.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

ir_context *ir_context_new(mem_arena *scratch, mem_arena *lasting)
{
    ir_context *context = MEM_NEW(scratch, ir_context, 1);

    context->scratch = scratch;
    context->lasting = lasting;
    context->sizes = sym_table_new(lasting);
    return context;
}

ir_graph *ir_graph_new(ir_context *context, bool has_shapes)
{
    ir_graph *g = MEM_NEW(context->scratch, ir_graph, 1);

    g->context = context;
    g->has_shapes = has_shapes;
    g->origin.name = "";
    g->shared.arena = context->scratch;
    return g;
}

/* The bytes that make up an attribute's value. */
static const void *attr_bytes(const ir_attr *attr, size_t *length)
{
    switch (attr->kind) {
    case IR_ATTR_DTYPE: *length = sizeof attr->dtype; return &attr->dtype;
    case IR_ATTR_STRING: *length = strlen(attr->string); return attr->string;
    case IR_ATTR_INTS: *length = (size_t)attr->count * sizeof *attr->ints; return attr->ints;
    case IR_ATTR_FLOATS: *length = (size_t)attr->count * sizeof *attr->floats; return attr->floats;
    case IR_ATTR_SIZES: *length = (size_t)attr->count * sizeof(void *); return attr->sizes;
    case IR_ATTR_TENSOR:
        *length =
            (size_t)ir_tensor_count(attr->tensor) * (size_t)ir_dtype_size(attr->tensor->dtype);
        return attr->tensor->data;
    case IR_ATTR_GRAPH: *length = sizeof(void *); return &attr->graph;
    default: *length = sizeof attr->i; return &attr->i;
    }
}

static bool same_bytes(const void *a, const void *b, size_t length)
{
    return !length || a == b || !memcmp(a, b, length);
}

static bool same_attr(const ir_attr *a, const ir_attr *b)
{
    size_t a_length, b_length;
    const void *x = attr_bytes(a, &a_length), *y = attr_bytes(b, &b_length);

    if (a->kind != b->kind || a_length != b_length || strcmp(a->name, b->name) != 0)
        return false;
    if (a->kind == IR_ATTR_TENSOR &&
        (a->tensor->dtype != b->tensor->dtype || a->tensor->rank != b->tensor->rank ||
         !same_bytes(a->tensor->dim, b->tensor->dim, (size_t)a->tensor->rank * sizeof(int64_t))))
        return false;
    return same_bytes(x, y, a_length);
}

static bool same_node(const ir_node *a, const ir_node *b)
{
    if (a->op != b->op || a->input_count != b->input_count || a->attr_count != b->attr_count ||
        a->control_count != b->control_count ||
        !same_bytes(a->in, b->in, (size_t)a->input_count * sizeof(void *)) ||
        !same_bytes(a->control, b->control, (size_t)a->control_count * sizeof(void *)))
        return false;
    for (int i = 0; i < a->attr_count; i++)
        if (!same_attr(&a->attrs[i], &b->attrs[i]))
            return false;
    return true;
}

static uint64_t hash_node(const ir_node *n)
{
    enum { SAMPLE = 256 }; /* Of a large constant, which same_node reads in full if it must. */
    uint64_t hash = map_hash(n->in, (size_t)n->input_count * sizeof(void *), (uint64_t)n->op->id);

    hash = map_hash(n->control, (size_t)n->control_count * sizeof(void *), hash);
    for (int i = 0; i < n->attr_count; i++) {
        size_t length;
        const void *bytes = attr_bytes(&n->attrs[i], &length);
        hash = map_hash(bytes, length < SAMPLE ? length : SAMPLE, hash + length);
    }
    return hash;
}

/* An equal node of the graph; or NULL, and the free key under which to enter this one. */
static const ir_node *find_equal(const ir_graph *g, const ir_node *draft, uint64_t *key)
{
    int64_t sharing = ir_sharing_class(g->origin);
    const ir_node *n;

    *key = map_hash(&sharing, sizeof sharing, hash_node(draft));
    for (; (n = map_get(&g->shared, key, sizeof *key)); ++*key)
        if (ir_sharing_class(n->origin) == sharing && same_node(n, draft))
            break;
    return n;
}

static ir_node *own(ir_graph *g, const ir_node *draft)
{
    mem_arena *arena = g->context->scratch;
    ir_node *n = mem_copy(arena, draft, sizeof *draft);
    ir_attr *attrs = mem_copy(arena, n->attrs, (size_t)n->attr_count * sizeof *attrs);

    for (ir_attr *attr = attrs; attr < attrs + n->attr_count; attr++)
        if (attr->kind == IR_ATTR_INTS || attr->kind == IR_ATTR_FLOATS ||
            attr->kind == IR_ATTR_SIZES) {
            size_t length;
            const void *list = attr_bytes(attr, &length);
            attr->ints = mem_copy(arena, list, length);
        }
    n->attrs = attrs;
    n->in = mem_copy(arena, n->in, (size_t)n->input_count * sizeof(void *));
    n->control = mem_copy(arena, n->control, (size_t)n->control_count * sizeof(void *));
    n->origin = g->origin;
    n->shape = (ir_shape){.rank = IR_UNKNOWN};
    n->lowered = NULL;
    return n;
}

static void infer_shape(ir_graph *g, ir_node *n)
{
    const ir_node *outer = g->context->lowering;

    if (n->op->lower && !outer)
        g->context->lowering = n;
    if (n->op->shape)
        n->shape = n->op->shape(g, n);
    if (n->op->lower) {
        n->lowered = n->op->lower(g, n);
        if (n->lowered->dtype != n->dtype)
            ir_unsupported(g, n, "inputs of these types give %s, not %s",
                           ir_dtype_name(n->lowered->dtype), ir_dtype_name(n->dtype));
        if (!n->op->shape)
            n->shape = n->lowered->shape;
    }
    g->context->lowering = outer;
}

ir_dtype ir_infer_dtype(ir_graph *g, const ir_node *n)
{
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i]->dtype == IR_NONE && strcmp(n->op->name, "result") != 0)
            ir_reject(g, n, "its input %d has no value", i);
    return n->op->dtype(g, n);
}

const ir_node *ir_emit(ir_graph *g, const ir_node *draft)
{
    uint64_t key = 0;
    const ir_node *equal = g->shares ? find_equal(g, draft, &key) : NULL;

    if (equal)
        return equal;

    ir_node *n = own(g, draft);
    if (n->op->inputs != IR_UNKNOWN && n->op->inputs != n->input_count)
        ir_reject(g, n, "it takes %d inputs, not %d", n->op->inputs, n->input_count);
    n->dtype = ir_infer_dtype(g, n);
    if (g->has_shapes)
        infer_shape(g, n);
    n->id = g->nodes.count;
    VEC_PUSH(g->context->scratch, &g->nodes, n);
    if (g->shares)
        *map_slot(&g->shared, &key, sizeof key) = n;
    return n;
}

void ir_mark_ancestors(const ir_graph *g, bool *marked)
{
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        for (int i = 0; marked[id] && i < n->input_count; i++)
            marked[n->in[i]->id] = true;
        for (int i = 0; marked[id] && i < n->control_count; i++)
            marked[n->control[i]->id] = true;
    }
}

void ir_refuse(ir_graph *g, const ir_node *n, sw_status status, const char *format, ...)
{
    const ir_node *named = g->context->lowering ? g->context->lowering : n;
    char cause[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    g->context->lowering = NULL;
    error_raise(status, "%s (%s): %s", g->origin.name, named ? named->op->name : "node", cause);
}

const ir_attr *ir_find_attr(const ir_node *n, const char *name)
{
    for (int i = 0; i < n->attr_count; i++)
        if (strcmp(n->attrs[i].name, name) == 0)
            return &n->attrs[i];
    return NULL;
}

static bool is_list(ir_attr_kind kind)
{
    return kind == IR_ATTR_INTS || kind == IR_ATTR_FLOATS || kind == IR_ATTR_SIZES;
}

const ir_attr *ir_need_attr(const ir_node *n, const char *name, ir_attr_kind kind)
{
    const ir_attr *attr = ir_find_attr(n, name);

    if (!attr || (attr->kind != kind && !(is_list(kind) && is_list(attr->kind) && !attr->count)))
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): the attribute '%s' is %s", n->origin.name,
                    n->op->name, name, attr ? "of the wrong kind" : "missing");
    return attr;
}

int64_t ir_int(const ir_node *n, const char *name, int64_t fallback)
{
    return ir_find_attr(n, name) ? ir_need_attr(n, name, IR_ATTR_INT)->i : fallback;
}

double ir_float(const ir_node *n, const char *name, double fallback)
{
    return ir_find_attr(n, name) ? ir_need_attr(n, name, IR_ATTR_FLOAT)->f : fallback;
}

const char *ir_string(const ir_node *n, const char *name, const char *fallback)
{
    return ir_find_attr(n, name) ? ir_need_attr(n, name, IR_ATTR_STRING)->string : fallback;
}

const sym *ir_size(const ir_graph *g, int64_t value)
{
    return sym_const(g->context->sizes, value);
}

const sym *ir_product(const ir_graph *g, const ir_shape *shape, int from, int to)
{
    const sym *product = from < to ? shape->dim[from] : ir_size(g, 1);

    for (int i = from + 1; i < to; i++)
        product = sym_mul(product, shape->dim[i]);
    return product;
}

const sym *ir_count(const ir_graph *g, const ir_node *n)
{
    return ir_product(g, &n->shape, 0, n->shape.rank);
}

bool ir_same_shape(const ir_shape *a, const ir_shape *b)
{
    return a->rank == b->rank &&
           (a->rank <= 0 || same_bytes(a->dim, b->dim, (size_t)a->rank * sizeof(void *)));
}

bool ir_same_type(const ir_tensor *a, const ir_tensor *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           !memcmp(a->dim, b->dim, (size_t)a->rank * sizeof *a->dim);
}

int64_t ir_tensor_count(const ir_tensor *tensor)
{
    uint64_t count = 1; /* Sizes beside a zero may overflow. */

    for (int i = 0; i < tensor->rank; i++)
        count *= (uint64_t)tensor->dim[i];
    return (int64_t)count;
}

void ir_shape_push(ir_shape *shape, const sym *dim)
{
    if (shape->rank == IR_MAX_RANK)
        error_raise(SW_UNSUPPORTED, "a tensor has more than %d dimensions", IR_MAX_RANK);
    shape->dim[shape->rank++] = dim;
}

const char *ir_shape_text(const ir_graph *g, const ir_shape *shape)
{
    mem_text text = {.arena = g->context->scratch};

    mem_text_add(&text, "[", 1);
    for (int i = 0; i < shape->rank; i++)
        mem_text_format(&text, "%s%" PRId64, i ? "," : "", shape->dim[i]->hint);
    mem_text_add(&text, "]", 1);
    return text.data;
}
