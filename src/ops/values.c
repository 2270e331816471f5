#include "ops/values.h"

#include "base/pool.h"
#include "ops/reference.h"
#include "ops/symbolic.h"

#include <string.h>

/* A longer chain counts as data, which keeps the stack shallow. */
enum { DEEPEST = 200 };

/* What is known of a node. With neither elements nor a tensor it is data. */
typedef struct ops_known {
    int64_t count;
    const sym **at;   /* If it is an integer or a bool; made on demand from a tensor. */
    ir_tensor tensor; /* Has data only if the node is constant. */
} known;

typedef struct {
    ir_graph *g;
    mem_arena *arena;
    bool may_guard;
    int depth;
} tracer;

typedef struct {
    mem_arena *arena;
    const ir_node *node;
    const ir_tensor *inputs;
    const int64_t *symbols;
    ir_tensor result;
} evaluation;

static known data; /* Stands for every node that is data, and is never written. */

static bool are_constant(int count, const sym *const *sizes)
{
    for (int i = 0; i < count; i++)
        if (!sym_is_const(sizes[i]))
            return false;
    return true;
}

bool ops_has_constant_shape(const ir_node *n)
{
    return n->shape.rank >= 0 && are_constant(n->shape.rank, n->shape.dim);
}

bool ops_mentions_symbols(const ir_node *n)
{
    for (int a = 0; a < n->attr_count; a++)
        if (n->attrs[a].kind == IR_ATTR_SIZES &&
            !are_constant(n->attrs[a].count, n->attrs[a].sizes))
            return true;
    return !ops_has_constant_shape(n);
}

static const int64_t *hints(mem_arena *arena, const sym_table *sizes)
{
    int64_t *values = MEM_NEW(arena, int64_t, sizes->symbols.count);

    for (int i = 0; i < sizes->symbols.count; i++)
        values[i] = sizes->symbols.at[i].symbol->hint;
    return values;
}

static void run_evaluation(void *context)
{
    evaluation *e = context;

    e->result = ops_reference_node(e->arena, e->node, e->inputs, e->symbols);
}

ir_tensor ops_evaluate(mem_arena *arena, const ir_graph *g, const ir_node *n,
                       const ir_tensor *inputs)
{
    evaluation e = {arena, n, inputs,
                    ops_mentions_symbols(n) ? hints(arena, g->context->sizes) : NULL};
    sw_error error;

    uint64_t mode = pool_flush_subnormals();
    bool ok = error_catch(run_evaluation, &e, &error);
    pool_restore_float_mode(mode);
    if (!ok)
        error_raise(error.status, "%s", error.message);
    return e.result;
}

/* Whether s has its hint in every run that the guards let in. */
static bool pin(const tracer *t, const sym *s)
{
    if (!sym_is_const(s) && t->may_guard)
        sym_ask_value(s);
    return sym_is_const(s) || t->may_guard;
}

static bool pin_all(const tracer *t, int64_t count, const sym *const *sizes)
{
    for (int64_t i = 0; i < count; i++)
        if (!pin(t, sizes[i]))
            return false;
    return true;
}

/* By the hints. */
static ir_tensor header_of(const ir_node *n, ir_dtype dtype)
{
    ir_tensor tensor = {dtype, n->shape.rank};

    for (int d = 0; d < tensor.rank; d++)
        tensor.dim[d] = n->shape.dim[d]->hint;
    return tensor;
}

int64_t ops_hinted_count(const ir_node *n)
{
    int64_t count = 1;

    for (int d = 0; d < n->shape.rank; d++)
        if (__builtin_mul_overflow(count, n->shape.dim[d]->hint, &count))
            count = INT64_MAX;
    return count;
}

static known *from_tensor(const tracer *t, const ir_tensor *tensor)
{
    known *k = MEM_NEW(t->arena, known, 1);

    *k = (known){ir_tensor_count(tensor), NULL, *tensor};
    if (!k->tensor.data)
        k->tensor.data = mem_alloc(t->arena, 1, 1); /* It is empty, yet constant. */
    return k;
}

static known *from_elements(const tracer *t, const ir_node *n, const sym **at)
{
    int64_t count = ops_hinted_count(n);
    bool is_constant = true;

    for (int64_t i = 0; i < count; i++) {
        if (!at[i])
            return &data;
        is_constant = is_constant && sym_is_const(at[i]);
    }

    known *k = MEM_NEW(t->arena, known, 1);
    *k = (known){count, at, header_of(n, n->dtype)};
    if (is_constant) {
        k->tensor.data = mem_alloc(t->arena, (size_t)count + 1, (size_t)ir_dtype_size(n->dtype));
        for (int64_t i = 0; i < count; i++)
            ir_store_integer(n->dtype, k->tensor.data, i, at[i]->hint);
    }
    return k;
}

static const sym **elements(const tracer *t, known *k)
{
    if (!k->at) {
        const sym **at = MEM_NEW(t->arena, const sym *, k->count + 1);
        for (int64_t i = 0; i < k->count; i++)
            at[i] = ir_size(t->g, ir_load_integer(k->tensor.dtype, k->tensor.data, i));
        k->at = at;
    }
    return k->at;
}

static known *read_input(const tracer *t, const ir_node *n)
{
    const ir_context *context = t->g->context;
    int index = (int)ir_int(n, "index", 0);

    if (!t->may_guard || !context->inputs || !ops_is_exact(n->dtype))
        return &data;
    pin_all(t, n->shape.rank, n->shape.dim);

    int count = (int)ops_hinted_count(n);
    const sym **at = MEM_NEW(t->arena, const sym *, count + 1);
    for (int i = 0; i < count; i++) {
        int64_t hint = ir_load_integer(n->dtype, context->inputs[index].data, i);
        at[i] = sym_resolve(sym_element(context->sizes, index, i, hint));
    }
    return from_elements(t, n, at);
}

static void trace_map(const tracer *t, const ir_node *n, known **in, const sym **out)
{
    ir_dtype from = n->in[n->input_count - 1]->dtype;

    for (int64_t i = 0; i < in[0]->count; i++) {
        const sym *operands[3] = {0};
        for (int k = 0; k < n->input_count; k++)
            operands[k] = elements(t, in[k])[i];
        out[i] = ops_symbolic(ops_id_of(n), from, n->dtype, operands, t->may_guard);
        if (!out[i])
            return;
    }
}

/* A view, concat or gather only moves elements, so the interpreter moves their numbers. */
static void trace_moves(const tracer *t, const ir_node *n, known **in, const sym **out)
{
    int sources = ops_is(n, OP_GATHER) ? 1 : n->input_count;
    ir_tensor *tensors = MEM_NEW(t->arena, ir_tensor, n->input_count);
    VEC(const sym *) numbered = {0};
    ir_node mover = *n;

    for (int k = 0; k < n->input_count; k++) {
        const sym **at = elements(t, in[k]);
        int64_t *numbers = MEM_NEW(t->arena, int64_t, in[k]->count + 1);

        if (k >= sources && !pin_all(t, in[k]->count, at))
            return;
        for (int64_t i = 0; i < in[k]->count; i++) {
            numbers[i] = k < sources ? numbered.count : at[i]->hint;
            VEC_PUSH(t->arena, &numbered, at[i]);
        }
        tensors[k] = header_of(n->in[k], IR_I64);
        tensors[k].data = numbers;
    }
    mover.dtype = IR_I64;

    ir_tensor moved = ops_evaluate(t->arena, t->g, &mover, tensors);
    for (int64_t i = 0; i < ir_tensor_count(&moved) && numbered.at; i++)
        out[i] = numbered.at[((const int64_t *)moved.data)[i]];
}

/* NULL, for a value that is not known, spreads. */
static const sym *combine(const tracer *t, const ir_node *n, const sym *a, const sym *b)
{
    const sym *operands[] = {a, b};

    if (ops_combiner(n) == OP_COPY)
        return b;
    return a && b ? ops_symbolic(ops_combiner(n), n->dtype, n->dtype, operands, t->may_guard)
                  : NULL;
}

static const sym *identity(const tracer *t, const ir_node *n)
{
    int64_t element;

    ops_identity(ops_combiner(n), n->dtype, &element);
    return ir_size(t->g, ir_load_integer(n->dtype, &element, 0));
}

static void trace_reduce(const tracer *t, const ir_node *n, known **in, const sym **out)
{
    const ir_shape *from = &n->in[0]->shape;
    const sym **at = elements(t, in[0]);

    for (int64_t i = 0; i < in[0]->count && !ir_find_attr(n, "block"); i++) {
        int64_t place = 0, stride = 1, rest = i;
        bool is_first = true;

        for (int d = from->rank - 1; d >= 0; d--) {
            int64_t position = rest % from->dim[d]->hint;
            rest /= from->dim[d]->hint;
            if (n->shape.dim[d]->hint == 1)
                is_first = is_first && position == 0;
            else
                place += position * stride;
            stride *= n->shape.dim[d]->hint;
        }
        out[place] = is_first ? at[i] : combine(t, n, out[place], at[i]);
    }
}

static void trace_scan(const tracer *t, const ir_node *n, known **in, const sym **out)
{
    int axis = (int)ir_int(n, "axis", 0);
    int64_t length = n->shape.dim[axis]->hint;
    int64_t inner = ir_product(t->g, &n->shape, axis + 1, n->shape.rank)->hint;
    bool exclusive = ir_int(n, "exclusive", 0), reverse = ir_int(n, "reverse", 0);
    const sym **at = elements(t, in[0]);

    for (int64_t line = 0; line < in[0]->count / length; line++) {
        int64_t first = line / inner * inner * length + line % inner;
        const sym *before = identity(t, n);

        for (int64_t step = 0; step < length; step++) {
            int64_t i = first + (reverse ? length - 1 - step : step) * inner;
            const sym *after = combine(t, n, before, at[i]);
            out[i] = exclusive ? before : after;
            before = after;
        }
    }
}

static void trace_scatter(const tracer *t, const ir_node *n, known **in, const sym **out)
{
    int64_t rows = n->shape.dim[0]->hint, width = n->shape.dim[1]->hint;
    const sym **indices = elements(t, in[1]), **updates = elements(t, in[2]);

    if (!pin_all(t, in[1]->count, indices))
        return;
    memcpy((void *)out, (const void *)elements(t, in[0]), (size_t)in[0]->count * sizeof *out);
    for (int64_t u = 0; u < in[1]->count; u++) {
        int64_t row = indices[u]->hint;
        for (int64_t j = 0; j < width && row >= 0 && row < rows; j++)
            out[row * width + j] = combine(t, n, out[row * width + j], updates[u * width + j]);
    }
}

/* Some input is not constant. An element that this leaves NULL makes the node data. */
static known *trace_elements(const tracer *t, const ir_node *n, known **in)
{
    if (!ops_is_exact(n->dtype) || ops_hinted_count(n) > OPS_MAX_SYMBOLIC_VALUES)
        return &data;
    for (int k = 0; k < n->input_count; k++)
        if (!ops_is_exact(n->in[k]->dtype) || in[k]->count > OPS_MAX_CONSTANT_VALUES)
            return &data;

    const sym **out = MEM_NEW(t->arena, const sym *, ops_hinted_count(n));
    if (ops_has(n, OP_MAP))
        trace_map(t, n, in, out);
    else if (ops_has(n, OP_VIEW) || ops_is(n, OP_CONCAT) || ops_is(n, OP_GATHER))
        trace_moves(t, n, in, out);
    else if (ops_is(n, OP_REDUCE))
        trace_reduce(t, n, in, out);
    else if (ops_is(n, OP_SCAN))
        trace_scan(t, n, in, out);
    else if (ops_is(n, OP_SCATTER))
        trace_scatter(t, n, in, out);
    return from_elements(t, n, out);
}

static known *trace(tracer *t, const ir_node *n);

static known *trace_op(tracer *t, const ir_node *n)
{
    /* Pinning the length of a list is natural; pinning a batch, to sum over it, is not. */
    if (ops_is(n, OP_REDUCE) && !ops_has_constant_shape(n->in[0]))
        return &data;
    for (int k = 0; k < n->input_count; k++)
        if (trace(t, n->in[k]) == &data)
            return &data;
    if (!pin_all(t, n->shape.rank, n->shape.dim))
        return &data;
    for (int a = 0; a < n->attr_count; a++)
        if (n->attrs[a].kind == IR_ATTR_SIZES && !pin_all(t, n->attrs[a].count, n->attrs[a].sizes))
            return &data;

    known **in = MEM_NEW(t->arena, known *, n->input_count + 1);
    ir_tensor *tensors = MEM_NEW(t->arena, ir_tensor, n->input_count + 1);
    bool is_constant = true;
    for (int k = 0; k < n->input_count; k++) {
        in[k] = trace(t, n->in[k]);
        tensors[k] = in[k]->tensor;
        is_constant = is_constant && tensors[k].data;
    }
    if (!is_constant)
        return trace_elements(t, n, in);

    ir_tensor result = ops_evaluate(t->arena, t->g, n, tensors);
    return from_tensor(t, &result);
}

static known *trace_anew(tracer *t, const ir_node *n)
{
    int64_t count = ops_hinted_count(n);

    if (ops_is(n, OP_CONST))
        return from_tensor(t, ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor);
    if (ops_is(n, OP_SIZES))
        return from_elements(t, n, (const sym **)ir_need_attr(n, "values", IR_ATTR_SIZES)->sizes);
    if (count == 0 && ops_has_constant_shape(n)) {
        ir_tensor empty = header_of(n, n->dtype);
        return from_tensor(t, &empty);
    }
    if (ops_is(n, OP_INPUT))
        return count <= OPS_MAX_SYMBOLIC_VALUES ? read_input(t, n) : &data;
    return count <= OPS_MAX_CONSTANT_VALUES ? trace_op(t, n) : &data;
}

static const ir_node *primitive(const ir_node *n)
{
    while (n->lowered && n->lowered != n)
        n = n->lowered;
    return n;
}

/* Each node has two places, since guards let more be known. */
static known **memo(const tracer *t, const ir_node *n)
{
    int place = 2 * n->id + t->may_guard;

    while (t->g->known.count <= place)
        VEC_PUSH(t->arena, &t->g->known, NULL);
    return &t->g->known.at[place];
}

static known *trace(tracer *t, const ir_node *n)
{
    n = primitive(n);
    if (n->dtype == IR_NONE || n->op->lower || (!t->may_guard && !ops_has_constant_shape(n)))
        return &data;
    if (!*memo(t, n)) {
        t->depth++;
        known *k = t->depth < DEEPEST || !n->input_count ? trace_anew(t, n) : &data;
        t->depth--;
        *memo(t, n) = k;
    }
    return *memo(t, n);
}

typedef struct {
    tracer tracer;
    const ir_node *node;
    known *result;
} request;

static void run_request(void *context)
{
    request *r = context;

    if (ops_is(r->node, OP_INPUT) && ops_hinted_count(r->node) <= OPS_MAX_CONSTANT_VALUES)
        r->result = read_input(&r->tracer, r->node);
    else
        r->result = trace(&r->tracer, r->node);
}

static bool find_values(ir_graph *g, const ir_node *x, bool may_guard, ops_values *values)
{
    request r = {{g, g->context->scratch, may_guard}, primitive(x), &data};
    sw_error error;

    /* Arithmetic that overflows a size is still good arithmetic for a kernel. */
    if (!error_catch(run_request, &r, &error) && error.status != SW_UNSUPPORTED)
        error_raise(error.status, "%s", error.message);
    if (r.result == &data || r.result->count > INT32_MAX)
        return false;
    *values = (ops_values){(int)r.result->count, elements(&r.tracer, r.result)};
    return true;
}

bool ops_known_sizes(ir_graph *g, const ir_node *x, ops_values *values)
{
    return g->has_shapes && ops_is_exact(x->dtype) && ops_has_constant_shape(x) &&
           find_values(g, x, false, values);
}

ops_values ops_need_sizes(ir_graph *g, const ir_node *x)
{
    const ir_node *user = g->context->lowering ? g->context->lowering : x;
    ops_values values;

    if (!ops_is_exact(x->dtype))
        ir_reject(g, user, "sizes must be integers, not %s", ir_dtype_name(x->dtype));
    if (ops_known_sizes(g, x, &values) || find_values(g, x, true, &values))
        return values;
    if (ops_hinted_count(x) > OPS_MAX_CONSTANT_VALUES && ops_is(primitive(x), OP_INPUT))
        ir_unsupported(g, user, "its shape depends on more than %d values",
                       OPS_MAX_CONSTANT_VALUES);
    if (!ops_is(x, OP_INPUT))
        g->context->wanted = x;
    ir_unsupported(g, user, "its shape depends on data");
}
