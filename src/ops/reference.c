/* The meaning of the primitives that are not elementwise. */
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One node being evaluated. Its result is allocated, zeroed and not empty. */
typedef struct {
    mem_arena *arena;
    const ir_node *n;
    const ir_tensor *in;
    const int64_t *symbols;
    ir_tensor out;
} step;

static int64_t product(const ir_tensor *t, int from, int to)
{
    int64_t count = 1;

    for (int d = from; d < to; d++)
        count *= t->dim[d];
    return count;
}

static char *element(const ir_tensor *t, int64_t i)
{
    return (char *)t->data + i * ir_dtype_size(t->dtype);
}

static void copy(const ir_tensor *to, int64_t at, const ir_tensor *from, int64_t i, int64_t count)
{
    if (count)
        memcpy(element(to, at), element(from, i), (size_t)(count * ir_dtype_size(to->dtype)));
}

/* A zeroed tensor with the shape of t. */
static ir_tensor like(mem_arena *arena, const ir_tensor *t, ir_dtype dtype)
{
    ir_tensor result = *t;

    result.dtype = dtype;
    result.data = mem_alloc(arena, (size_t)ir_tensor_count(t), (size_t)ir_dtype_size(dtype));
    return result;
}

static void convert(const ir_tensor *to, const ir_tensor *from)
{
    const void *in[] = {from->data};

    ops_reference_map(OP_CAST, from->dtype, to->dtype, in, to->data, ir_tensor_count(to));
}

static ir_tensor converted(mem_arena *arena, const ir_tensor *t, ir_dtype dtype)
{
    ir_tensor result = like(arena, t, dtype);

    convert(&result, t);
    return result;
}

/* Combines count elements of `from` into `total`; COPY overwrites. */
static void combine(ops_id op, const ir_tensor *total, int64_t at, const ir_tensor *from, int64_t i,
                    int64_t count)
{
    const void *in[] = {element(total, at), element(from, i)};

    if (op == OP_COPY)
        copy(total, at, from, i, count);
    else
        ops_reference_map(op, total->dtype, total->dtype, in, element(total, at), count);
}

static int axis_of(const step *s)
{
    return (int)ir_int(s->n, "axis", 0);
}

static int64_t size_of(const step *s, const char *name, int64_t i)
{
    return sym_eval(ir_need_attr(s->n, name, IR_ATTR_SIZES)->sizes[i], s->symbols);
}

static void sizes(const step *s)
{
    for (int64_t i = 0; i < ir_tensor_count(&s->out); i++)
        ir_store_integer(s->out.dtype, s->out.data, i, size_of(s, "values", i));
}

static void iota(const step *s)
{
    int axis = axis_of(s);
    int64_t inner = product(&s->out, axis + 1, s->out.rank), count = ir_tensor_count(&s->out);

    for (int64_t i = 0; i < count; i++)
        ir_store_integer(s->out.dtype, s->out.data, i, i / inner % s->out.dim[axis]);
}

static void elementwise(const step *s)
{
    const void *in[3];

    for (int i = 0; i < s->n->input_count; i++) {
        ERROR_ASSERT(ir_tensor_count(&s->in[i]) == ir_tensor_count(&s->out));
        in[i] = s->in[i].data;
    }
    ops_reference_map(ops_id_of(s->n), s->in[s->n->input_count - 1].dtype, s->out.dtype, in,
                      s->out.data, ir_tensor_count(&s->out));
}

/* The stride of each axis, and 0 for an axis of size 1 so that it broadcasts. */
static void strides_of(const ir_tensor *t, int64_t *stride)
{
    for (int d = 0; d < t->rank; d++)
        stride[d] = t->dim[d] == 1 ? 0 : product(t, d + 1, t->rank);
}

/* Where the ith position of the first `rank` axes of t lies under other strides. */
static int64_t offset_of(const ir_tensor *t, int rank, int64_t i, const int64_t *stride)
{
    int64_t offset = 0;

    for (int d = rank - 1; d >= 0; d--) {
        offset += i % t->dim[d] * stride[d];
        i /= t->dim[d];
    }
    return offset;
}

static void view(const step *s, int64_t start, const int64_t *stride)
{
    int rank = s->out.rank;
    int64_t count = ir_tensor_count(&s->out), size = ir_dtype_size(s->out.dtype);
    char *to = s->out.data;

    while (rank > 0 && s->out.dim[rank - 1] == 1)
        rank--;

    int64_t length = rank ? s->out.dim[rank - 1] : 1, pitch = rank ? stride[rank - 1] * size : 0;
    for (int64_t row = 0; row < count / length; row++) {
        const char *from = element(s->in, start + offset_of(&s->out, rank - 1, row, stride));
        for (int64_t i = 0; i < length; i++, to += size)
            if (size == sizeof(float)) /* Weights are transposed here, so it is worth no call. */
                memcpy(to, from + i * pitch, sizeof(float));
            else
                memcpy(to, from + i * pitch, (size_t)size);
    }
}

static void reshape(const step *s, const ir_tensor *x)
{
    ERROR_ASSERT(ir_tensor_count(x) == ir_tensor_count(&s->out));
    copy(&s->out, 0, x, 0, ir_tensor_count(x));
}

static void transpose(const step *s)
{
    const int64_t *perm = ir_need_attr(s->n, "perm", IR_ATTR_INTS)->ints;
    int64_t before[IR_MAX_RANK] = {0}, after[IR_MAX_RANK] = {0};

    strides_of(s->in, before);
    for (int d = 0; d < s->out.rank; d++)
        after[d] = before[perm[d]];
    view(s, 0, after);
}

static void broadcast(const step *s)
{
    int64_t stride[IR_MAX_RANK] = {0};

    for (int d = 0; d < s->out.rank; d++)
        ERROR_ASSERT(s->in->dim[d] == 1 || s->in->dim[d] == s->out.dim[d]);
    strides_of(s->in, stride);
    view(s, 0, stride);
}

static void slice(const step *s)
{
    int axis = axis_of(s);
    int64_t by = s->out.dim[axis] > 1 ? ir_int(s->n, "step", 1) : 0;
    int64_t first = size_of(s, "range", 0), last = first + by * (s->out.dim[axis] - 1);
    int64_t stride[IR_MAX_RANK] = {0};

    ERROR_ASSERT(first >= 0 && first < s->in->dim[axis] && last >= 0 && last < s->in->dim[axis]);
    strides_of(s->in, stride);

    int64_t start = first * stride[axis];
    stride[axis] *= by;
    view(s, start, stride);
}

static void window(const step *s)
{
    int axis = axis_of(s);
    int64_t by = ir_int(s->n, "step", 1), dilation = ir_int(s->n, "dilation", 1);
    int64_t first = size_of(s, "range", 0), stride[IR_MAX_RANK] = {0};
    int64_t last = first + by * (s->out.dim[axis] - 1) + dilation * (s->out.dim[axis + 1] - 1);

    ERROR_ASSERT(first >= 0 && by >= 0 && dilation >= 0 && last < s->in->dim[axis]);
    strides_of(s->in, stride);
    for (int d = s->out.rank - 1; d > axis; d--)
        stride[d] = stride[d - 1];

    int64_t start = first * stride[axis];
    stride[axis] *= by;
    stride[axis + 1] *= dilation;
    view(s, start, stride);
}

static void concat(const step *s)
{
    int axis = axis_of(s);
    int64_t at = 0;

    for (int64_t outer = 0; outer < product(&s->out, 0, axis); outer++) {
        for (int i = 0; i < s->n->input_count; i++) {
            int64_t run = product(&s->in[i], axis, s->out.rank);
            copy(&s->out, at, &s->in[i], outer * run, run);
            at += run;
        }
    }
}

static void gather(const step *s)
{
    const ir_tensor *table = &s->in[0], *indices = &s->in[1];
    int axis = axis_of(s), batch_dims = (int)ir_int(s->n, "batch_dims", 0);
    int64_t rows = table->dim[axis], inner = product(table, axis + 1, table->rank);
    int64_t each_batch = product(table, batch_dims, axis);
    int64_t picks = product(indices, batch_dims, indices->rank);

    ERROR_ASSERT(rows > 0);
    for (int64_t outer = 0; outer < product(table, 0, axis); outer++) {
        for (int64_t i = 0; i < picks; i++) {
            int64_t row =
                ir_load_integer(indices->dtype, indices->data, outer / each_batch * picks + i);
            row = row < 0 ? 0 : row >= rows ? rows - 1 : row;
            copy(&s->out, (outer * picks + i) * inner, table, (outer * rows + row) * inner, inner);
        }
    }
}

/* Adds update i, which is the row `source` or else zeros, times its factors. */
static void add_scaled(const step *s, int64_t row, int64_t i, int64_t source)
{
    const ir_tensor *factors = &s->in[4];
    int64_t width = s->out.dim[1], parts = factors->dim[1];
    double zero = 0, product;

    for (int64_t j = 0; j < width; j++) {
        const void *in[] = {source < 0 ? (void *)&zero : element(&s->in[2], source * width + j),
                            element(factors, i * parts + j / (width / parts))};
        ops_reference_map(OP_MUL, s->out.dtype, s->out.dtype, in, &product, 1);
        combine(OP_ADD, &s->out, row * width + j, &(ir_tensor){s->out.dtype, .data = &product}, 0,
                1);
    }
}

static void scatter(const step *s)
{
    const ir_tensor *indices = &s->in[1];
    ops_id op = ops_combiner(s->n);
    int64_t width = s->out.dim[1];

    if (ir_find_attr(s->n, "shape"))
        view(s, 0, (const int64_t[IR_MAX_RANK]){0});
    else
        reshape(s, &s->in[0]);
    for (int64_t i = 0; i < indices->dim[0]; i++) {
        int64_t row = ir_load_integer(indices->dtype, indices->data, i);
        int64_t source = s->n->input_count > 3 ? ir_load_integer(IR_I64, s->in[3].data, i) : i;
        if (row < 0 || row >= s->out.dim[0])
            continue;
        if (s->n->input_count == 5)
            add_scaled(s, row, i, source);
        else
            combine(op, &s->out, row * width, &s->in[2], source * width, width);
    }
}

static void reduce(const step *s)
{
    ops_id op = ops_combiner(s->n);
    int64_t axes = ir_int(s->n, "axes", 0), block = ir_int(s->n, "block", 0);
    ir_dtype wide = ir_is_float(s->out.dtype) ? IR_F64 : s->out.dtype;
    ir_tensor x = converted(s->arena, s->in, wide), total = like(s->arena, &s->out, wide);
    int64_t stride[IR_MAX_RANK] = {0}, count = ir_tensor_count(&x);

    if (count == ir_tensor_count(&total) && !block) { /* Adding the identity would lose a -0. */
        convert(&s->out, &x);
        return;
    }
    for (int64_t i = 0; i < ir_tensor_count(&total); i++)
        ops_identity(op, wide, element(&total, i));
    strides_of(&total, stride);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = 0, rest = i;
        for (int d = x.rank - 1; d >= 0; rest /= x.dim[d--])
            at += rest % x.dim[d] / (block && (axes >> d & 1) ? block : 1) * stride[d];
        combine(op, &total, at, &x, i, 1);
    }
    convert(&s->out, &total);
}

static void scan(const step *s)
{
    ops_id op = ops_combiner(s->n);
    int axis = axis_of(s);
    bool exclusive = ir_int(s->n, "exclusive", 0), reverse = ir_int(s->n, "reverse", 0);
    int64_t length = s->out.dim[axis], inner = product(&s->out, axis + 1, s->out.rank);
    ir_tensor total = like(s->arena, &(ir_tensor){.rank = 1, .dim = {inner}}, s->out.dtype);

    for (int64_t outer = 0; outer < product(&s->out, 0, axis); outer++) {
        for (int64_t i = 0; i < inner; i++)
            ops_identity(op, total.dtype, element(&total, i));
        for (int64_t i = 0; i < length; i++) {
            int64_t at = (outer * length + (reverse ? length - 1 - i : i)) * inner;
            if (exclusive)
                copy(&s->out, at, &total, 0, inner);
            combine(op, &total, 0, s->in, at, inner);
            if (!exclusive)
                copy(&s->out, at, &total, 0, inner);
        }
    }
}

/* Ranks by `whole` (an integer's value, or 1 for a NaN), then by a float's value. */
typedef struct {
    int64_t whole;
    double real;
    int64_t position;
} candidate;

static candidate candidate_at(const ir_tensor *x, int64_t i, int64_t position)
{
    if (ir_is_float(x->dtype)) {
        double value = ir_load_float(x->dtype, x->data, i);
        return (candidate){isnan(value) != 0, isnan(value) ? 0 : value, position};
    }

    int64_t value = ir_load_integer(x->dtype, x->data, i);
    return (candidate){x->dtype == IR_U64 ? value ^ INT64_MIN : value, 0, position};
}

static int largest_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;

    if (a->whole != b->whole)
        return a->whole > b->whole ? -1 : 1;
    if (a->real != b->real)
        return a->real > b->real ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void top_k(const step *s)
{
    int last = s->out.rank - 1;
    int64_t length = s->in->dim[last], k = s->out.dim[last];
    candidate *row = MEM_NEW(s->arena, candidate, length);

    ERROR_ASSERT(k <= length);
    for (int64_t outer = 0; outer < product(&s->out, 0, last); outer++) {
        for (int64_t i = 0; i < length; i++)
            row[i] = candidate_at(s->in, outer * length + i, i);
        qsort(row, (size_t)length, sizeof *row, largest_first);
        for (int64_t i = 0; i < k; i++)
            ir_store_integer(s->out.dtype, s->out.data, outer * k + i, row[i].position);
    }
}

static void nonzero(const step *s)
{
    for (int64_t i = 0, found = 0; i < s->in->dim[0] && found < s->out.dim[0]; i++)
        if (ir_load_integer(IR_BOOL, s->in->data, i))
            ir_store_integer(IR_I32, s->out.data, found++, i);
}

static void first_equal(const step *s)
{
    int64_t width = s->in->dim[1];
    size_t bytes = (size_t)(width * ir_dtype_size(s->in->dtype));
    int32_t *first = s->out.data;
    map seen = {.arena = s->arena};

    for (int32_t i = 0; bytes && i < s->out.dim[0]; i++) {
        void **slot = map_slot(&seen, element(s->in, i * width), bytes);
        first[i] = *slot ? *(const int32_t *)*slot : i;
        *slot = &first[i];
    }
}

static void philox(const step *s)
{
    int64_t bytes = s->out.dim[0] * ir_dtype_size(s->out.dtype);
    uint64_t counter[2], key;

    memcpy(&key, s->in[0].data, sizeof key);
    memcpy(counter, s->in[1].data, sizeof counter);
    for (int64_t at = 0; at < bytes; at += 16) {
        uint64_t low = counter[0] + (uint64_t)at / 16, high = counter[1] + (low < counter[0]);
        uint32_t w[] = {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high,
                        (uint32_t)(high >> 32)};
        for (uint32_t round = 0; round < 10; round++) {
            uint64_t first = (uint64_t)w[0] * 0xd2511f53, second = (uint64_t)w[2] * 0xcd9e8d57;
            w[0] = (uint32_t)(second >> 32) ^ w[1] ^ ((uint32_t)key + round * 0x9e3779b9U);
            w[2] = (uint32_t)(first >> 32) ^ w[3] ^ ((uint32_t)(key >> 32) + round * 0xbb67ae85U);
            w[1] = (uint32_t)second;
            w[3] = (uint32_t)first;
        }
        memcpy((char *)s->out.data + at, w, (size_t)(bytes - at < 16 ? bytes - at : 16));
    }
}

/* Adds a scalar times a row to a row, of f64 or of u64. */
static void add_multiple(ir_dtype dtype, void *total, const void *scalar, const void *row,
                         int64_t n)
{
    for (int64_t j = 0; j < n; j++) {
        if (dtype == IR_F64)
            ((double *)total)[j] += *(const double *)scalar * ((const double *)row)[j];
        else
            ((uint64_t *)total)[j] += *(const uint64_t *)scalar * ((const uint64_t *)row)[j];
    }
}

/* Where the operand's matrix for one batch position of the result starts. */
static int64_t matrix_start(const ir_tensor *out, const ir_tensor *operand, int64_t batch)
{
    int64_t stride[IR_MAX_RANK] = {0};

    strides_of(operand, stride + out->rank - operand->rank);
    return offset_of(out, out->rank - 2, batch, stride);
}

static void contract(const step *s)
{
    ir_dtype wide = ir_is_float(s->out.dtype) ? IR_F64 : IR_U64;
    ir_tensor rounded = converted(s->arena, &s->in[1], s->in[0].dtype);
    ir_tensor a = converted(s->arena, &s->in[0], wide), b = converted(s->arena, &rounded, wide);
    ir_tensor c = like(s->arena, &s->out, wide);
    int64_t m = c.dim[c.rank - 2], n = c.dim[c.rank - 1], k = a.dim[a.rank - 1];

    for (int64_t batch = 0; batch < product(&c, 0, c.rank - 2); batch++) {
        int64_t left = matrix_start(&c, &a, batch), right = matrix_start(&c, &b, batch);
        for (int64_t i = 0; i < m; i++)
            for (int64_t p = 0; p < k; p++)
                add_multiple(wide, element(&c, (batch * m + i) * n), element(&a, left + i * k + p),
                             element(&b, right + p * n), n);
    }
    convert(&s->out, &c);
}

ir_tensor ops_reference_node(mem_arena *arena, const ir_node *n, const ir_tensor *inputs,
                             const int64_t *symbols)
{
    ir_tensor shape = {.rank = n->shape.rank};

    ERROR_ASSERT(n->dtype != IR_NONE && shape.rank >= 0);
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = sym_eval(n->shape.dim[d], symbols);

    step s = {arena, n, inputs, symbols, like(arena, &shape, n->dtype)};
    if (ir_tensor_count(&s.out) == 0)
        return s.out;

    switch (ops_id_of(n)) {
    case OP_CONST: reshape(&s, ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor); break;
    case OP_SIZES: sizes(&s); break;
    case OP_IOTA: iota(&s); break;
    case OP_RESHAPE: reshape(&s, inputs); break;
    case OP_TRANSPOSE: transpose(&s); break;
    case OP_BROADCAST: broadcast(&s); break;
    case OP_SLICE: slice(&s); break;
    case OP_WINDOW: window(&s); break;
    case OP_CONCAT: concat(&s); break;
    case OP_GATHER: gather(&s); break;
    case OP_SCATTER: scatter(&s); break;
    case OP_REDUCE: reduce(&s); break;
    case OP_SCAN: scan(&s); break;
    case OP_TOP_K: top_k(&s); break;
    case OP_NONZERO: nonzero(&s); break;
    case OP_PHILOX: philox(&s); break;
    case OP_FIRST_EQUAL: first_equal(&s); break;
    case OP_CONTRACT: contract(&s); break;
    default: ERROR_ASSERT(ops_has(n, OP_MAP)); elementwise(&s);
    }
    return s.out;
}
