/* Matrix products and Einsum, as views around one contraction. */
#include "ops/lower.h"

#include <string.h>

static const ir_node *matrices(ir_graph *g, const ir_node *x, ir_dtype dtype, bool transposed)
{
    int rank = x->shape.rank;
    int64_t perm[IR_MAX_RANK];
    for (int i = 0; i < rank; i++)
        perm[i] = transposed && i >= rank - 2 ? 2 * rank - 3 - i : i;
    return ops_transpose(g, ops_cast(g, x, dtype), perm);
}

/* The attribute `batch` is "none", "equal" or "broadcast": what leading dimensions may be. */
static void need_batches(ir_graph *g, const ir_node *n)
{
    const char *rule = ir_string(n, "batch", "none");
    ir_shape batch[2];
    for (int i = 0; i < 2; i++) {
        if (strcmp(rule, "none") == 0)
            ops_need_rank(g, n, n->in[i], 2, "each operand");
        ops_need_least_rank(g, n, n->in[i], 2, "each operand");
        batch[i] = n->in[i]->shape;
        batch[i].rank -= 2;
    }
    if (strcmp(rule, "equal") == 0 && !ops_ask_same_shape(&batch[0], &batch[1]))
        ir_reject(g, n, "shapes %s and %s must have the same batch dimensions",
                  ops_shape_text(g, n->in[0]), ops_shape_text(g, n->in[1]));
}

const ir_node *ops_lower_matmul(ir_graph *g, const ir_node *n)
{
    need_batches(g, n);
    bool turns_a = ir_int(n, "transpose_a", 0);
    const ir_node *a = matrices(g, n->in[0], n->dtype, turns_a);
    const ir_node *b = matrices(g, n->in[1], n->dtype, ir_int(n, "transpose_b", 0));
    int last = a->shape.rank - 1;
    const sym *columns = a->shape.dim[last], *rows = b->shape.dim[b->shape.rank - 2];
    if (!sym_ask_eq(columns, rows))
        ir_reject(g, n, "matrix size-incompatible: %s and %s have inner sizes %lld and %lld",
                  ops_shape_text(g, n->in[0]), ops_shape_text(g, n->in[1]), ops_hint(columns),
                  ops_hint(rows));

    /* Matrices that share their right operand are one tall matrix. */
    if (b->shape.rank == 2 && !turns_a) {
        ir_shape shape = a->shape;
        shape.dim[last] = b->shape.dim[1];
        const ir_node *product = ops_contract(g, ops_merge_axes(g, a, 0, last), b);
        return ops_reshape(g, ops_cast(g, product, n->dtype), &shape);
    }
    while (a->shape.rank < b->shape.rank)
        a = ops_insert_axis(g, a, 0);
    while (b->shape.rank < a->shape.rank)
        b = ops_insert_axis(g, b, 0);
    return ops_cast(g, ops_contract(g, a, b), n->dtype);
}

/* A label is a letter of the equation. The axes of an ellipsis count down to ELIDED, so that those
 * of two operands meet from the right. */
enum { ELIDED = 256 };

typedef struct {
    int count;
    int at[IR_MAX_RANK];
} labels;

/* A tensor with a label for each axis. */
typedef struct {
    const ir_node *x;
    labels axes;
} term;

static int place_of(const labels *list, int label)
{
    for (int i = 0; i < list->count; i++)
        if (list->at[i] == label)
            return i;
    return -1;
}

static bool has(const labels *list, int label)
{
    return place_of(list, label) >= 0;
}

static void push(labels *list, int label)
{
    if (list->count == IR_MAX_RANK)
        error_raise(SW_UNSUPPORTED, "an einsum needs more than %d axes", IR_MAX_RANK);
    list->at[list->count++] = label;
}

static labels joined(labels first, const labels *second)
{
    for (int i = 0; i < second->count; i++)
        push(&first, second->at[i]);
    return first;
}

/* Those of list that `other` has, or those that it lacks; each once. */
static labels filtered(const labels *list, const labels *other, bool shared)
{
    labels kept = {0};
    for (int i = 0; i < list->count; i++)
        if (has(other, list->at[i]) == shared && !has(&kept, list->at[i]))
            push(&kept, list->at[i]);
    return kept;
}

static const char *find_ellipsis(const char *subscripts)
{
    return strstr(subscripts, "...");
}

static labels read_labels(ir_graph *g, const ir_node *n, const char *subscripts, int elided)
{
    const char *ellipsis = find_ellipsis(subscripts);
    labels list = {0};
    for (const char *at = subscripts; *at; at++) {
        if (at == ellipsis) {
            for (int i = elided - 1; i >= 0; i--)
                push(&list, ELIDED + i);
            at += 2;
        } else if (*at == '.' || *at == ',') {
            ir_reject(g, n, "the subscripts '%s' have a stray '%c'", subscripts, *at);
        } else {
            push(&list, (unsigned char)*at);
        }
    }
    return list;
}

/* Labels the inputs, and returns the labels of the result. */
static labels read_equation(ir_graph *g, const ir_node *n, term *terms)
{
    const char *equation = ir_need_attr(n, "equation", IR_ATTR_STRING)->string;
    const char *arrow = strstr(equation, "->"), *comma = strchr(equation, ',');
    if (!arrow || n->input_count != (comma ? 2 : 1) || (comma && comma > arrow))
        ir_reject(g, n, "'%s' is not an equation for %d inputs", equation, n->input_count);

    int most_elided = 0;
    for (int i = 0; i < n->input_count; i++) {
        const char *from = i == 0 ? equation : comma + 1, *to = i == 0 && comma ? comma : arrow;
        const char *subscripts = mem_string(g->context->scratch, from, (size_t)(to - from));
        int rank = n->in[i]->shape.rank;
        int elided = find_ellipsis(subscripts) ? rank - (int)(to - from - 3) : 0;
        terms[i] = (term){n->in[i], read_labels(g, n, subscripts, elided)};
        if (terms[i].axes.count != rank)
            ir_reject(g, n, "the subscripts '%s' do not fit shape %s", subscripts,
                      ops_shape_text(g, n->in[i]));
        most_elided = elided > most_elided ? elided : most_elided;
    }
    if (most_elided > 0 && !find_ellipsis(arrow))
        ir_reject(g, n, "the result of '%s' lacks an ellipsis for %d axes", equation, most_elided);
    labels result = read_labels(g, n, arrow + 2, most_elided);
    for (int i = 0; i < result.count; i++)
        if (!has(&terms[0].axes, result.at[i]) && !has(&terms[1].axes, result.at[i]))
            ir_reject(g, n, "no input of '%s' has the label '%c'", equation, result.at[i]);
    return result;
}

/* Only the axes of an ellipsis broadcast. */
static void need_equal_sizes(ir_graph *g, const ir_node *n, const term *a, const term *b)
{
    for (int i = 0; i < a->axes.count; i++) {
        int label = a->axes.at[i], j = place_of(&b->axes, label);
        if (label < ELIDED && j >= 0 && !sym_ask_eq(a->x->shape.dim[i], b->x->shape.dim[j]))
            ir_reject(g, n, "the label '%c' has size %lld in shape %s, but %lld in shape %s", label,
                      ops_hint(a->x->shape.dim[i]), ops_shape_text(g, a->x),
                      ops_hint(b->x->shape.dim[j]), ops_shape_text(g, b->x));
    }
}

/* The tensor with its axes in that order, and with one of size 1 for each label that it lacks. Of a
 * label that the order repeats, the first place counts. */
static const ir_node *arranged(ir_graph *g, const term *t, const labels *order)
{
    int64_t perm[IR_MAX_RANK] = {0};
    int count = 0;
    ir_shape shape = {0};
    for (int i = 0; i < order->count; i++) {
        int axis = place_of(order, order->at[i]) == i ? place_of(&t->axes, order->at[i]) : -1;
        if (axis >= 0)
            perm[count++] = axis;
        ir_shape_push(&shape, axis >= 0 ? t->x->shape.dim[axis] : ir_size(g, 1));
    }
    ERROR_ASSERT(count == t->axes.count);
    return ops_reshape(g, ops_transpose(g, t->x, perm), &shape);
}

/* Keeps the elements whose positions on two axes agree, along a new last axis. */
static term diagonal(ir_graph *g, const term *t, int first, int second)
{
    int rank = t->axes.count;
    int64_t perm[IR_MAX_RANK] = {0};
    labels axes = {0};
    for (int i = 0; i < rank; i++) {
        if (i != first && i != second) {
            perm[axes.count] = i;
            push(&axes, t->axes.at[i]);
        }
    }
    perm[axes.count] = first;
    perm[axes.count + 1] = second;
    push(&axes, t->axes.at[first]);

    const sym *size = t->x->shape.dim[first];
    const ir_node *flat = ops_merge_axes(g, ops_transpose(g, t->x, perm), rank - 2, rank);
    ir_dtype dtype = ops_position_type(g, flat->shape.dim[rank - 2]);
    const ir_node *at = ops_iota(g, dtype, &(ir_shape){1, {size}}, 0);
    at = ops_binary(g, OP_MUL, at, ops_size(g, dtype, sym_plus(size, 1)));
    return (term){ops_gather(g, flat, at, rank - 2, 0), axes};
}

static term without_repeats(ir_graph *g, term t)
{
    for (int i = 0; i < t.axes.count; i++) {
        int first = place_of(&t.axes, t.axes.at[i]);
        if (first < i)
            return without_repeats(g, diagonal(g, &t, first, i));
    }
    return t;
}

/* Sums over the labels that neither list has. */
static term summed(ir_graph *g, const term *t, const labels *result, const labels *other)
{
    unsigned axes = 0;
    labels kept = {0};
    for (int i = 0; i < t->axes.count; i++) {
        if (has(result, t->axes.at[i]) || has(other, t->axes.at[i]))
            push(&kept, t->axes.at[i]);
        else
            axes |= 1U << i;
    }
    return (term){ops_drop_axes(g, ops_reduce(g, OP_ADD, t->x, axes), axes), kept};
}

/* For outer and dot products, which have no matrix in them. */
static term multiplied(ir_graph *g, const term *a, const term *b, const labels *result)
{
    labels further = filtered(&b->axes, &a->axes, false);
    labels all = joined(a->axes, &further);
    labels inner = filtered(&all, result, false);
    labels order = joined(filtered(result, &all, true), &inner);
    ir_dtype dtype = ir_accumulator(a->x->dtype);
    const ir_node *left = ops_cast(g, arranged(g, a, &order), dtype);
    const ir_node *right = ops_cast(g, arranged(g, b, &order), dtype);
    term product = {ops_binary(g, OP_MUL, left, right), order};
    return summed(g, &product, result, result);
}

/* [batch..., rows, columns], where the last two merge the axes of their labels. */
static const ir_node *as_matrices(ir_graph *g, const term *t, const labels *batch,
                                  const labels *rows, const labels *columns)
{
    labels order = joined(joined(*batch, rows), columns);
    const ir_node *x = arranged(g, t, &order);
    x = ops_merge_axes(g, x, batch->count + rows->count, order.count);
    return ops_merge_axes(g, x, batch->count, batch->count + rows->count);
}

static void push_sizes(ir_shape *shape, const term *t, const labels *list)
{
    for (int i = 0; i < list->count; i++)
        ir_shape_push(shape, t->x->shape.dim[place_of(&t->axes, list->at[i])]);
}

/* Each label is in the result, or in both terms. */
static term contracted(ir_graph *g, const term *a, const term *b, const labels *result)
{
    labels from_a = filtered(result, &a->axes, true);
    labels batch = filtered(&from_a, &b->axes, true);
    labels m = filtered(&from_a, &b->axes, false), n = filtered(result, &a->axes, false);
    labels k = filtered(&a->axes, result, false);
    if (k.count == 0 || m.count + n.count == 0)
        return multiplied(g, a, b, result);

    /* The operand with the result's innermost axis goes right, which spares a transposition. */
    labels free = filtered(result, &batch, false);
    if (n.count > 0 && has(&m, free.at[free.count - 1]))
        return contracted(g, b, a, result);

    const ir_node *left = as_matrices(g, a, &batch, &m, &k);
    const ir_node *right = as_matrices(g, b, &batch, &k, &n);
    const ir_node *product = ops_contract(g, left, right);
    ir_shape shape = product->shape;
    shape.rank = batch.count;
    push_sizes(&shape, a, &m);
    push_sizes(&shape, b, &n);
    return (term){ops_reshape(g, product, &shape), joined(joined(batch, &m), &n)};
}

/* A label that the result repeats puts the values on a diagonal, among zeros. */
static const ir_node *as_result(ir_graph *g, const term *t, const labels *result)
{
    const ir_node *x = arranged(g, t, result);
    for (int i = 0; i < result->count; i++) {
        int first = place_of(result, result->at[i]);
        if (first == i)
            continue;
        ir_shape shape = x->shape;
        shape.dim[i] = shape.dim[first];
        const ir_node *row = ops_iota(g, IR_I32, &shape, first);
        const ir_node *column = ops_iota(g, IR_I32, &shape, i);
        x = OPS_FORMULA(g, "x row column: row == column ? x : 0", x, row, column);
    }
    return x;
}

const ir_node *ops_lower_einsum(ir_graph *g, const ir_node *n)
{
    term terms[2] = {0};
    labels result = read_equation(g, n, terms);
    need_equal_sizes(g, n, &terms[0], &terms[1]);
    for (int i = 0; i < n->input_count; i++) {
        need_equal_sizes(g, n, &terms[i], &terms[i]);
        terms[i] = without_repeats(g, terms[i]);
        terms[i] = summed(g, &terms[i], &result, &terms[1 - i].axes);
    }
    term t = n->input_count == 2 ? contracted(g, &terms[0], &terms[1], &result) : terms[0];
    t.x = ops_cast(g, t.x, n->dtype);
    return as_result(g, &t, &result);
}
