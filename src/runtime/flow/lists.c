/* The list ops. A list holds references, so reading or writing an element copies no data. */
#include "runtime/flow/run.h"

#include <string.h>

static int64_t count_numbers(flow_run *run, const flow_value *v, const char *what)
{
    if (!ir_is_integer(v->tensor.dtype))
        flow_fail(run, "%s must be of integers, not %s", what, ir_dtype_name(v->tensor.dtype));
    return ir_tensor_count(&v->tensor);
}

static int64_t number_at(const flow_value *v, int64_t i)
{
    return ir_load_integer(v->tensor.dtype, v->tensor.data, i);
}

static int64_t read_number(flow_run *run, const flow_value *v, const char *what)
{
    if (count_numbers(run, v, what) != 1)
        flow_fail(run, "%s must be a scalar, but has shape %s", what,
                  flow_shape_text(run, &v->tensor));
    return number_at(v, 0);
}

static int64_t read_length(flow_run *run, const flow_value *v, int64_t least)
{
    int64_t length = read_number(run, v, "the length");

    if (length < least || length > INT32_MAX)
        flow_fail(run, "a list cannot have %lld elements", (long long)length);
    return length;
}

static int64_t need_index(flow_run *run, int64_t index, int64_t length)
{
    if (index < 0 || index >= length)
        flow_fail(run, "index %lld is not in a list of %lld elements", (long long)index,
                  (long long)length);
    return index;
}

static _Noreturn void too_many_axes(const flow_run *run)
{
    error_raise(SW_UNSUPPORTED, "%s: a tensor has more than %d dimensions",
                run->step->node->origin.name, IR_MAX_RANK);
}

static ir_tensor read_shape(flow_run *run, const flow_value *v)
{
    int64_t rank = count_numbers(run, v, "the element shape");
    ir_tensor shape = {.rank = IR_UNKNOWN};

    if (v->tensor.rank == 0 && number_at(v, 0) == -1)
        return shape;
    if (v->tensor.rank != 1)
        flow_fail(run, "the element shape must be -1 or a vector");
    if (rank > IR_MAX_RANK)
        too_many_axes(run);
    shape.rank = (int)rank;
    for (int d = 0; d < rank; d++) {
        shape.dim[d] = number_at(v, d);
        if (shape.dim[d] < -1)
            flow_fail(run, "an element cannot have the size %lld", (long long)shape.dim[d]);
    }
    return shape;
}

/* A list that is an element counts as a scalar. */
static const ir_tensor *shape_of(const flow_value *item)
{
    static const ir_tensor scalar = {IR_LIST};

    return item->tensor.dtype == IR_LIST ? &scalar : &item->tensor;
}

static void need_fit(flow_run *run, const ir_tensor *a, const ir_tensor *b)
{
    bool fits = a->rank == b->rank;

    for (int d = 0; fits && d < a->rank; d++)
        fits = a->dim[d] == b->dim[d] || a->dim[d] < 0 || b->dim[d] < 0;
    if (!fits && a->rank != IR_UNKNOWN && b->rank != IR_UNKNOWN)
        flow_fail(run, "the element shapes %s and %s are incompatible", flow_shape_text(run, a),
                  flow_shape_text(run, b));
}

/* Adds what `other` knows to what `shape` does. */
static void merge(flow_run *run, ir_tensor *shape, const ir_tensor *other)
{
    bool was_unknown = shape->rank == IR_UNKNOWN;

    need_fit(run, shape, other);
    if (was_unknown)
        shape->rank = other->rank;
    for (int d = 0; d < other->rank; d++)
        if (was_unknown || shape->dim[d] < 0)
            shape->dim[d] = other->dim[d];
    shape->fixed |= other->fixed;
}

static bool is_known(const ir_tensor *shape)
{
    for (int d = 0; d < shape->rank; d++)
        if (shape->dim[d] < 0)
            return false;
    return shape->rank != IR_UNKNOWN;
}

static void need_known(flow_run *run, const ir_tensor *shape)
{
    if (!is_known(shape))
        flow_fail(run, "no element was written, and the element shape %s is not fully defined",
                  flow_shape_text(run, shape));
}

static void need_dtype(flow_run *run, ir_dtype held, ir_dtype dtype)
{
    if (held != IR_NONE && held != dtype)
        flow_fail(run, "the list holds %s, not %s", ir_dtype_name(held), ir_dtype_name(dtype));
}

static void need_element(flow_run *run, const flow_value *list, const flow_value *item)
{
    need_dtype(run, list->element, item->tensor.dtype);
    need_fit(run, &list->tensor, shape_of(item));
}

/* Of the elements that the node reads, by the list and by the node's own input. */
static ir_tensor element_header(flow_run *run, const flow_value *list, const flow_value *given)
{
    ir_tensor header = read_shape(run, given);

    header.dtype = run->step->node->dtype;
    need_dtype(run, list->element, header.dtype);
    merge(run, &header, &list->tensor);
    return header;
}

static ir_tensor without_first_axis(flow_run *run, const ir_tensor *t)
{
    ir_tensor rest = *t;

    if (t->rank == IR_UNKNOWN)
        return rest;
    if (t->rank < 1)
        flow_fail(run, "it needs at least a vector, but has a scalar");
    rest.rank--;
    rest.fixed >>= 1;
    memcpy(rest.dim, t->dim + 1, (size_t)rest.rank * sizeof *rest.dim);
    return rest;
}

static ir_tensor with_first_axis(const flow_run *run, const ir_tensor *t, int64_t size)
{
    ir_tensor whole = {t->dtype, t->rank + 1, {size}, .fixed = t->fixed << 1};

    if (t->rank == IR_MAX_RANK)
        too_many_axes(run);
    memcpy(whole.dim + 1, t->dim, (size_t)t->rank * sizeof *t->dim);
    return whole;
}

static flow_value *zero_like(flow_run *run, const ir_tensor *header)
{
    flow_value *zero = flow_borrow(run, header);

    zero->tensor.data = NULL;
    zero->is_zero = true;
    return zero;
}

static void put(flow_run *run, flow_value *list, int64_t index, flow_value *item)
{
    flow_drop(run, list->items[index]);
    list->items[index] = item;
}

/* Making lists. */

static flow_value *declared_list(flow_run *run, const flow_value *shape)
{
    ir_tensor known = read_shape(run, shape);

    return flow_new_list(run, ir_need_attr(run->step->node, "element", IR_ATTR_DTYPE)->dtype,
                         &known);
}

static flow_value *list_new(flow_run *run, flow_value **in)
{
    flow_value *list = declared_list(run, in[0]);
    int64_t most = read_number(run, in[1], "the most elements");

    list->most = most == -1 || most > INT32_MAX ? -1 : most < 0 ? 0 : (int32_t)most;
    return list;
}

static flow_value *list_reserve(flow_run *run, flow_value **in)
{
    flow_value *list = declared_list(run, in[0]);

    flow_resize(run, list, read_length(run, in[1], 0));
    return list;
}

static flow_value *list_of(flow_run *run, flow_value **in)
{
    flow_value *list = flow_new_list(run, IR_NONE, NULL);

    for (int i = 0; i < run->step->in.count; i++)
        flow_append(run, list, flow_take(&in[i]));
    return list;
}

static flow_value *list_unstack(flow_run *run, flow_value **in)
{
    ir_tensor row = without_first_axis(run, shape_of(in[0])), shape = read_shape(run, in[1]);
    flow_value *list = flow_new_list(run, row.dtype, &shape);
    int64_t bytes = flow_bytes(run, &row);

    need_fit(run, &shape, &row);
    flow_resize(run, list, in[0]->tensor.dim[0]);
    for (int64_t i = 0; i < list->count; i++)
        list->items[i] = flow_view(run, in[0], &row, i * bytes);
    return list;
}

static flow_value *list_split(flow_run *run, flow_value **in)
{
    ir_tensor row = without_first_axis(run, shape_of(in[0])), shape = read_shape(run, in[1]);
    ir_tensor expected = without_first_axis(run, &shape);
    flow_value *list = flow_new_list(run, row.dtype, &shape);
    int64_t count = count_numbers(run, in[2], "the lengths"), rows = in[0]->tensor.dim[0], used = 0;

    need_fit(run, &expected, &row);
    if (in[2]->tensor.rank != 1)
        flow_fail(run, "the lengths must be a vector");
    for (int64_t i = 0; i < count; i++) {
        int64_t length = number_at(in[2], i);
        if (length < 0 || length > rows - used)
            flow_fail(run, "the length %lld does not fit in the %lld rows that are left",
                      (long long)length, (long long)(rows - used));

        ir_tensor part = with_first_axis(run, &row, length);
        flow_append(run, list, flow_view(run, in[0], &part, used * flow_bytes(run, &row)));
        used += length;
    }
    if (used != rows)
        flow_fail(run, "the lengths use %lld of %lld rows", (long long)used, (long long)rows);
    return list;
}

/* Changing them. */

static flow_value *list_push(flow_run *run, flow_value **in)
{
    flow_value *list = flow_own(run, &in[0]);

    need_element(run, list, in[1]);
    if (list->most >= 0 && list->count >= list->most)
        flow_fail(run, "the list is full, with %lld elements", (long long)list->count);
    flow_append(run, list, flow_take(&in[1]));
    return list;
}

static int64_t last_index(flow_run *run, const flow_value *list)
{
    if (!list->count)
        flow_fail(run, "it cannot pop from an empty list");
    return list->count - 1;
}

static flow_value *list_drop(flow_run *run, flow_value **in)
{
    flow_value *list = flow_own(run, &in[0]);

    flow_resize(run, list, last_index(run, list));
    return list;
}

static void grow_to_hold(flow_run *run, flow_value *list, int64_t index)
{
    if (index >= list->count && index < INT32_MAX)
        flow_resize(run, list, index + 1);
}

static flow_value *list_set(flow_run *run, flow_value **in)
{
    flow_value *list = flow_own(run, &in[0]);
    int64_t index = read_number(run, in[1], "the index");

    need_element(run, list, in[2]);
    if (index >= list->count && ir_int(run->step->node, "grows", 0))
        grow_to_hold(run, list, index);
    need_index(run, index, list->count);
    put(run, list, index, flow_take(&in[2]));
    return list;
}

static flow_value *list_resize(flow_run *run, flow_value **in)
{
    flow_value *list = flow_own(run, &in[0]);

    flow_resize(run, list, read_length(run, in[1], 0));
    return list;
}

static flow_value *list_scatter(flow_run *run, flow_value **in)
{
    flow_value *list = flow_own(run, &in[0]);
    ir_tensor row = without_first_axis(run, shape_of(in[1]));
    int64_t count = count_numbers(run, in[2], "the indices"), length = read_length(run, in[3], -1);

    need_dtype(run, list->element, row.dtype);
    if (in[2]->tensor.rank != 1 || count != in[1]->tensor.dim[0])
        flow_fail(run, "indices of shape %s do not name the rows of shape %s",
                  flow_shape_text(run, &in[2]->tensor), flow_shape_text(run, &in[1]->tensor));
    if (length >= 0)
        flow_resize(run, list, length);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = number_at(in[2], i);
        if (length < 0)
            grow_to_hold(run, list, index);
        need_index(run, index, list->count);
        put(run, list, index, flow_view(run, in[1], &row, i * flow_bytes(run, &row)));
    }
    return list;
}

/* Gradients. */

static flow_value *zeros_like(flow_run *run, const flow_value *v)
{
    if (v->tensor.dtype != IR_LIST)
        return zero_like(run, &v->tensor);

    flow_value *list = flow_new_list(run, v->element, &v->tensor);
    flow_resize(run, list, v->count);
    for (int64_t i = 0; i < v->count; i++)
        list->items[i] = v->items[i] ? zeros_like(run, v->items[i]) : NULL;
    return list;
}

static flow_value *list_zeros(flow_run *run, flow_value **in)
{
    return zeros_like(run, in[0]);
}

static void need_length(flow_run *run, const flow_value *list, int64_t length)
{
    if (list->count != length)
        flow_fail(run, "it cannot add lists of %lld and %lld elements", (long long)list->count,
                  (long long)length);
}

/* Adds to the value at `place`. Either may be unwritten. */
static void add_to(flow_run *run, flow_value **place, flow_value *term)
{
    if (!*place || !term) {
        *place = *place ? *place : flow_hold(term);
        return;
    }
    need_dtype(run, (*place)->tensor.dtype, term->tensor.dtype);
    need_fit(run, shape_of(*place), shape_of(term));
    if (term->tensor.dtype == IR_LIST) {
        flow_value *list = flow_own(run, place);
        *place = list;
        need_dtype(run, list->element, term->element);
        need_length(run, list, term->count);
        merge(run, &list->tensor, &term->tensor);
        for (int64_t i = 0; i < list->count; i++)
            add_to(run, &list->items[i], term->items[i]);
    } else if (!term->is_zero) {
        flow_value *sum = (*place)->is_zero ? flow_hold(term) : flow_sum(run, *place, term);
        flow_drop(run, *place);
        *place = sum;
    }
}

static flow_value *list_add(flow_run *run, flow_value **in)
{
    add_to(run, &in[0], in[1]);
    return flow_take(&in[0]);
}

static flow_value *list_add_at(flow_run *run, flow_value **in)
{
    flow_value *list = flow_own(run, &in[0]);
    int64_t count = count_numbers(run, in[1], "the index");

    need_length(run, list, read_length(run, in[3], 0));
    for (int64_t i = 0; i < count; i++) {
        flow_value *term = flow_share(run, in[2], i, count);
        need_element(run, list, term);
        add_to(run, &list->items[need_index(run, number_at(in[1], i), list->count)], term);
        flow_drop(run, term);
    }
    return list;
}

/* Reading them. */

static void need_tensors(flow_run *run)
{
    if (run->step->node->dtype == IR_LIST)
        error_raise(SW_UNSUPPORTED, "%s: it makes a tensor of lists", run->step->node->origin.name);
}

/* For an unwritten element, `asks_others` takes what is unknown of its shape from the others. */
static flow_value *read_element(flow_run *run, const flow_value *list, int64_t index,
                                const flow_value *shape, bool asks_others)
{
    flow_value *item = list->items[index];

    if (item) {
        need_dtype(run, item->tensor.dtype, run->step->node->dtype);
        if (item->tensor.dtype == IR_LIST || !item->is_zero)
            return flow_hold(item);
        return flow_join(run, &item, 1, 1, &item->tensor);
    }
    need_tensors(run);

    ir_tensor header = element_header(run, list, shape);
    asks_others = asks_others && !is_known(&header);
    for (int64_t i = 0; asks_others && i < list->count; i++)
        if (list->items[i])
            merge(run, &header, shape_of(list->items[i]));
    need_known(run, &header);
    return flow_join(run, &item, 1, 1, &header);
}

static flow_value *list_last(flow_run *run, flow_value **in)
{
    return read_element(run, in[0], last_index(run, in[0]), in[1], false);
}

static flow_value *list_get(flow_run *run, flow_value **in)
{
    int64_t index = need_index(run, read_number(run, in[1], "the index"), in[0]->count);

    return read_element(run, in[0], index, in[2], true);
}

static flow_value *stack(flow_run *run, const flow_value *list, const flow_value *shape,
                         bool is_fixed)
{
    need_tensors(run);

    ir_tensor row = element_header(run, list, shape);
    for (int64_t i = 0; i < list->count; i++) {
        if (!list->items[i])
            continue;
        need_dtype(run, list->items[i]->tensor.dtype, row.dtype);
        merge(run, &row, &list->items[i]->tensor);
    }
    need_known(run, &row);

    ir_tensor whole = with_first_axis(run, &row, list->count);
    whole.fixed |= is_fixed;
    return flow_join(run, list->items, list->count, 1, &whole);
}

static flow_value *list_stack(flow_run *run, flow_value **in)
{
    int64_t length = ir_int(run->step->node, "length", -1);

    if (length != -1 && length != in[0]->count)
        flow_fail(run, "it expects a list of %lld elements, but has one of %lld", (long long)length,
                  (long long)in[0]->count);
    return stack(run, in[0], in[1], length != -1);
}

static flow_value *list_gather(flow_run *run, flow_value **in)
{
    flow_value *chosen = flow_new_list(run, in[0]->element, &in[0]->tensor);
    int64_t count = count_numbers(run, in[1], "the indices");

    for (int64_t i = 0; i < count; i++)
        flow_append(run, chosen,
                    flow_hold(in[0]->items[need_index(run, number_at(in[1], i), in[0]->count)]));

    flow_value *result = stack(run, chosen, in[2], in[1]->tensor.fixed & 1);
    flow_drop(run, chosen);
    return result;
}

/* Of a row of the elements. *length is their common number of rows, or -1. */
static ir_tensor row_header(flow_run *run, const flow_value *list, const flow_value *shape,
                            int64_t *length)
{
    ir_tensor given = read_shape(run, shape), row = without_first_axis(run, &given);
    ir_tensor held = without_first_axis(run, &list->tensor);
    bool agree = true;

    row.dtype = run->step->node->dtype;
    merge(run, &row, &held);
    *length = given.rank > 0 ? given.dim[0] : -1;
    if (list->tensor.rank > 0 && list->tensor.dim[0] >= 0)
        *length = list->tensor.dim[0];

    int64_t seen = -1;
    for (int64_t i = 0; i < list->count; i++) {
        if (!list->items[i])
            continue;

        ir_tensor own = without_first_axis(run, shape_of(list->items[i]));
        merge(run, &row, &own);
        agree = agree && (seen < 0 || seen == list->items[i]->tensor.dim[0]);
        seen = list->items[i]->tensor.dim[0];
    }
    *length = *length < 0 && agree ? seen : *length;
    need_known(run, &row);
    return row;
}

static flow_value *list_concat(flow_run *run, flow_value **in)
{
    need_tensors(run);

    flow_value *list = flow_own(run, &in[0]), *result;
    int64_t length, rows = 0, given = count_numbers(run, in[2], "the lengths");
    ir_tensor row = row_header(run, list, in[1], &length);
    flow_value *lengths = flow_allocate(run, &(ir_tensor){IR_I64, 1, {list->count}});
    bool wants_lengths = ir_int(run->step->node, "result", 0);

    for (int64_t i = 0; i < list->count; i++) {
        if (!list->items[i]) {
            int64_t own = i < given ? number_at(in[2], i) : length;
            if (own < 0)
                flow_fail(run, "element %lld was not written, and has no length", (long long)i);

            ir_tensor header = with_first_axis(run, &row, own);
            list->items[i] = zero_like(run, &header);
        }
        if (!wants_lengths)
            need_dtype(run, list->items[i]->tensor.dtype, row.dtype);
        rows += ((int64_t *)lengths->tensor.data)[i] = list->items[i]->tensor.dim[0];
    }

    ir_tensor whole = with_first_axis(run, &row, rows);
    result =
        wants_lengths ? flow_hold(lengths) : flow_join(run, list->items, list->count, 1, &whole);
    flow_drop(run, lengths);
    flow_drop(run, list);
    return result;
}

static flow_value *list_length(flow_run *run, flow_value **in)
{
    flow_value *length = flow_allocate(run, &(ir_tensor){run->step->node->dtype});

    ir_store_integer(length->tensor.dtype, length->tensor.data, 0, in[0]->count);
    return length;
}

static flow_value *list_shape(flow_run *run, flow_value **in)
{
    const ir_tensor *shape = &in[0]->tensor;
    bool has_rank = shape->rank != IR_UNKNOWN;
    flow_value *v =
        flow_allocate(run, &(ir_tensor){run->step->node->dtype, has_rank, {shape->rank}});

    for (int d = 0; d < (has_rank ? shape->rank : 1); d++)
        ir_store_integer(v->tensor.dtype, v->tensor.data, d, has_rank ? shape->dim[d] : -1);
    return v;
}

flow_op *flow_list_op(ops_id op)
{
    static flow_op *const ops[OP_COUNT] = {
        [OP_LIST_NEW] = list_new,       [OP_LIST_RESERVE] = list_reserve,
        [OP_LIST_OF] = list_of,         [OP_LIST_UNSTACK] = list_unstack,
        [OP_LIST_SPLIT] = list_split,   [OP_LIST_PUSH] = list_push,
        [OP_LIST_DROP] = list_drop,     [OP_LIST_SET] = list_set,
        [OP_LIST_RESIZE] = list_resize, [OP_LIST_SCATTER] = list_scatter,
        [OP_LIST_ZEROS] = list_zeros,   [OP_LIST_ADD] = list_add,
        [OP_LIST_ADD_AT] = list_add_at, [OP_LIST_LAST] = list_last,
        [OP_LIST_GET] = list_get,       [OP_LIST_STACK] = list_stack,
        [OP_LIST_GATHER] = list_gather, [OP_LIST_CONCAT] = list_concat,
        [OP_LIST_LENGTH] = list_length, [OP_LIST_SHAPE] = list_shape,
    };

    return ops[op];
}
