#include "runtime/flow/run.h"
#include "runtime/session.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void flow_fail(flow_run *run, const char *format, ...)
{
    const ir_node *n = run->step->node;
    char cause[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    error_raise(SW_INVALID_ARGUMENT, "%s (%s): %s", n->origin.name, n->op->name, cause);
}

static _Noreturn void out_of_memory(const flow_run *run)
{
    error_raise(SW_OUT_OF_MEMORY, "%s: out of memory", run->flow->graph->name);
}

const char *flow_shape_text(flow_run *run, const ir_tensor *tensor)
{
    mem_text text = {&run->arena};

    if (tensor->rank == IR_UNKNOWN)
        return "<unknown>";
    mem_text_add(&text, "[", 1);
    for (int d = 0; d < tensor->rank; d++)
        mem_text_format(&text, tensor->dim[d] < 0 ? "%s?" : "%s%lld", d ? "," : "",
                        (long long)tensor->dim[d]);
    mem_text_add(&text, "]", 1);
    return text.data;
}

int64_t flow_bytes(flow_run *run, const ir_tensor *tensor)
{
    int64_t bytes = ir_dtype_size(tensor->dtype);
    bool overflows = false;

    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->dim[d] == 0)
            return 0;
        overflows |= __builtin_mul_overflow(bytes, tensor->dim[d], &bytes);
    }
    if (overflows)
        out_of_memory(run);
    return bytes;
}

bool flow_same_shape(const ir_tensor *a, const ir_tensor *b)
{
    bool same = a->rank == b->rank;

    for (int d = 0; same && d < a->rank; d++)
        same = a->dim[d] == b->dim[d];
    return same;
}

flow_value *flow_borrow(flow_run *run, const ir_tensor *tensor)
{
    flow_value *v = run->idle;

    if (v) {
        run->idle = v->next_idle;
    } else {
        v = MEM_NEW(&run->arena, flow_value, 1);
        v->next = run->all;
        run->all = v;
    }
    v->tensor = *tensor;
    v->references = 1;
    v->base = NULL;
    v->version = 0;
    v->owns_data = v->is_zero = false;
    return v;
}

flow_value *flow_allocate(flow_run *run, const ir_tensor *header)
{
    flow_value *v = flow_borrow(run, header);

    v->tensor.data = runtime_take(run->flow->graph->owner, flow_bytes(run, header));
    if (!v->tensor.data)
        out_of_memory(run);
    v->owns_data = true;
    return v;
}

flow_value *flow_view(flow_run *run, flow_value *of, const ir_tensor *header, int64_t offset)
{
    flow_value *v = flow_borrow(run, header);

    v->tensor.data = offset ? (char *)of->tensor.data + offset : of->tensor.data;
    v->base = flow_hold(of->base ? of->base : of);
    return v;
}

flow_value *flow_new_list(flow_run *run, ir_dtype element, const ir_tensor *shape)
{
    flow_value *list = flow_borrow(run, shape ? shape : &(ir_tensor){.rank = IR_UNKNOWN});

    list->tensor.dtype = IR_LIST;
    list->items = NULL;
    list->count = list->capacity = 0;
    list->most = -1;
    list->element = element;
    return list;
}

static void free_storage(flow_value *v)
{
    if (v->tensor.dtype == IR_LIST)
        free((void *)v->items);
    else if (v->owns_data)
        runtime_release(v->tensor.data);
}

void flow_drop(flow_run *run, flow_value *v)
{
    if (!v || --v->references > 0)
        return;
    if (v->tensor.dtype == IR_LIST)
        flow_resize(run, v, 0);
    else
        flow_drop(run, v->base);
    free_storage(v);
    v->next_idle = run->idle;
    run->idle = v;
}

void flow_free_all(flow_run *run)
{
    for (flow_value *v = run->all; v; v = v->next)
        if (v->references > 0)
            free_storage(v);
    mem_arena_free(&run->arena);
}

void flow_resize(flow_run *run, flow_value *list, int64_t count)
{
    ERROR_ASSERT(count >= 0 && list->count >= 0 && list->count <= list->capacity);
    if (count > list->capacity) {
        int64_t capacity = count > 2 * list->capacity ? count : 2 * list->capacity;
        size_t bytes = (size_t)capacity * sizeof(void *);
        ERROR_ASSERT(bytes > 0);

        void *larger = realloc((void *)list->items, bytes);
        if (!larger)
            out_of_memory(run);
        list->items = (flow_value **)larger;
        list->capacity = capacity;
    }
    while (list->count > count)
        flow_drop(run, list->items[--list->count]);
    while (list->count < count)
        list->items[list->count++] = NULL;
}

void flow_append(flow_run *run, flow_value *list, flow_value *item)
{
    flow_resize(run, list, list->count + 1);
    list->items[list->count - 1] = item;
}

static flow_value *copy_of(flow_run *run, const flow_value *v)
{
    if (v->tensor.dtype != IR_LIST) {
        flow_value *copy = flow_allocate(run, &v->tensor);
        size_t bytes = (size_t)flow_bytes(run, &v->tensor);
        if (bytes)
            memcpy(copy->tensor.data, v->tensor.data, bytes);
        return copy;
    }

    flow_value *copy = flow_new_list(run, v->element, &v->tensor);
    copy->most = v->most;
    flow_resize(run, copy, v->count);
    for (int64_t i = 0; i < v->count; i++)
        copy->items[i] = flow_hold(v->items[i]);
    return copy;
}

flow_value *flow_own(flow_run *run, flow_value **place)
{
    flow_value *v = flow_take(place);
    bool is_list = v->tensor.dtype == IR_LIST;

    if (v->references == 1 && (is_list || v->owns_data)) {
        if (!is_list)
            v->version = 0;
        return v;
    }

    flow_value *copy = copy_of(run, v);
    flow_drop(run, v);
    return copy;
}

static bool lie_together(flow_run *run, flow_value *const *items, int64_t count, int64_t stride)
{
    for (int64_t i = 0; i < count; i++) {
        const flow_value *v = items[i * stride], *before = i ? items[(i - 1) * stride] : NULL;
        if (!v || !v->tensor.data)
            return false;
        if (before &&
            (!v->base || v->base != before->base ||
             v->tensor.data != (char *)before->tensor.data + flow_bytes(run, &before->tensor)))
            return false;
    }
    return count > 0;
}

flow_value *flow_join(flow_run *run, flow_value *const *items, int64_t count, int64_t stride,
                      const ir_tensor *header)
{
    if (lie_together(run, items, count, stride))
        return flow_view(run, items[0], header, 0);

    flow_value *joined = flow_allocate(run, header);
    char *to = joined->tensor.data;
    for (int64_t i = 0; i < count; i++) {
        const flow_value *v = items[i * stride];
        size_t bytes = (size_t)(v ? flow_bytes(run, &v->tensor) : flow_bytes(run, header) / count);
        if (!v || v->is_zero)
            memset(to, 0, bytes);
        else if (bytes)
            memcpy(to, v->tensor.data, bytes);
        to += bytes;
    }
    return joined;
}

flow_value *flow_share(flow_run *run, flow_value *x, int64_t i, int64_t count)
{
    ir_tensor header = x->tensor;

    if (count == 1)
        return flow_hold(x);
    if (header.rank < 1 || header.dim[0] % count)
        flow_fail(run, "shape %s has no %lld equal parts", flow_shape_text(run, &header),
                  (long long)count);
    header.dim[0] /= count;
    return flow_view(run, x, &header, i * flow_bytes(run, &header));
}

/* Copies a dense box into a larger one, from that axis on. Returns the end of what it read. */
static const char *paste(char *to, const char *from, const ir_tensor *box, const int64_t *strides,
                         int axis, int last)
{
    if (axis == last) {
        size_t bytes = (size_t)(box->dim[axis] * strides[axis]);
        memcpy(to, from, bytes);
        return from + bytes;
    }
    for (int64_t i = 0; i < box->dim[axis]; i++)
        from = paste(to + i * strides[axis], from, box, strides, axis + 1, last);
    return from;
}

flow_value *flow_update_slice(flow_run *run, flow_value **in)
{
    const ir_tensor *x = &in[0]->tensor, *update = &in[1]->tensor, *starts = &in[2]->tensor;
    int64_t strides[IR_MAX_RANK], stride = ir_dtype_size(x->dtype), offset = 0;
    int last = -1; /* The last axis that the update does not fill. */

    if (!ir_is_integer(starts->dtype) || starts->rank != 1 || starts->dim[0] != x->rank)
        flow_fail(run, "the indices must be a vector of %d elements, but have shape %s", x->rank,
                  flow_shape_text(run, starts));
    for (int d = x->rank - 1; d >= 0 || update->rank != x->rank; d--) {
        if (update->rank != x->rank || update->dim[d] > x->dim[d])
            flow_fail(run, "an update of shape %s does not fit in shape %s",
                      flow_shape_text(run, update), flow_shape_text(run, x));

        int64_t start = ir_load_integer(starts->dtype, starts->data, d);
        int64_t room = x->dim[d] - update->dim[d];
        offset += stride * (start < 0 ? 0 : start > room ? room : start);
        strides[d] = stride;
        stride *= x->dim[d];
        last = last < 0 && room ? d : last;
    }
    if (last < 0 || !flow_bytes(run, update))
        return flow_take(&in[last < 0]);

    flow_value *result = flow_own(run, &in[0]);
    paste((char *)result->tensor.data + offset, update->data, update, strides, 0, last);
    return result;
}
