/* Positions as instructions, and the kind of access that each needs. */
#include "ir/polynomial.h"
#include "kernel/elementwise.h"
#include "passes/schedule/nest.h"

const sym *nest_variable(const nest_addresses *a, int loop)
{
    return sym_variable(loop, a->loops[loop].extent);
}

const sym *nest_data_index(nest_addresses *a, vir_ref value, const sym *limit)
{
    VEC_PUSH(a->arena, &a->data, value);
    return sym_variable(KERNEL_MAX_LOOPS + a->data.count - 1, limit);
}

int nest_argument(nest_addresses *a, kernel_arg arg)
{
    int i = 0;

    while (i < a->args.count &&
           (a->args.at[i].buffer != arg.buffer || a->args.at[i].size != arg.size))
        i++;
    if (i == a->args.count)
        VEC_PUSH(a->arena, &a->args, arg);
    return i;
}

static int size_argument(nest_addresses *a, const sym *size)
{
    return nest_argument(a, (kernel_arg){KERNEL_NO_BUFFER, size});
}

vir_ref nest_tile_word(const nest_addresses *a, int word)
{
    return vir_emit(a->b, VIR_TILE, VIR_INDEX, word, 0, NULL);
}

static void note_access(nest_addresses *a, int buffer, const sym *position, int size)
{
    VEC_PUSH(a->arena, &a->accesses, (kernel_access){buffer, size, position});
}

vir_ref nest_buffer(nest_addresses *a, int buffer, const sym *position, ir_dtype dtype)
{
    note_access(a, buffer, position, ir_dtype_size(dtype));
    return vir_emit(a->b, VIR_ARG, VIR_INDEX, nest_argument(a, (kernel_arg){buffer, NULL}), 0,
                    NULL);
}

/* Whether s differs between lanes. */
static bool varies(const nest_addresses *a, const sym *s)
{
    if (!s->variables)
        return false;
    if (s->kind == SYM_VARIABLE && s->number < KERNEL_MAX_LOOPS)
        return s->number == a->vector_loop;
    if (s->kind == SYM_VARIABLE)
        return vir_at(a->b, a->data.at[s->number - KERNEL_MAX_LOOPS])->varying;
    if (s->kind != SYM_POLYNOMIAL)
        return varies(a, s->a) || varies(a, s->b);
    for (int i = 0; i < s->term_count; i++)
        for (int j = 0; j < s->terms[i].degree; j++)
            if (varies(a, s->terms[i].atom[j]))
                return true;
    return false;
}

/* Looks for a loop that, split in two, would make this quotient a plain variable. */
static void suggest_split(nest_addresses *a, const sym *quotient)
{
    for (int loop = a->loop_count - 1; loop >= 0 && a->split_loop < 0; loop--) {
        const sym *stride, *rest, *inner, *outer;
        if (!a->loops[loop].may_split || !(quotient->a->variables >> loop & 1))
            continue;

        sym_divide_terms(quotient->a, nest_variable(a, loop), &stride, &rest);
        if (stride->variables || !(inner = sym_exact_div(quotient->b, stride)))
            continue;

        /* A reversed axis has a negative stride. Ranges do not show that if its size is a value. */
        if (!sym_ask_le(ir_size(a->g, 0), inner))
            inner = sym_times(inner, -1);
        outer = sym_exact_div(a->loops[loop].extent, inner);
        if (outer && outer->high > 1 && inner->high > 1) {
            a->split_loop = loop;
            a->split_inner = inner;
        }
    }
}

static vir_op operation(const sym *atom)
{
    return atom->kind == SYM_DIV ? VIR_DIV : atom->kind == SYM_MIN ? VIR_MIN : VIR_MAX;
}

/* A term is the product of its atoms that have variables and of this size. */
static const sym *size_factor(const sym *s, const sym_term *term)
{
    sym_term fixed = {.coefficient = term->coefficient};

    for (int i = 0; i < term->degree; i++)
        if (!term->atom[i]->variables)
            fixed.atom[fixed.degree++] = term->atom[i];
    return sym_polynomial(s->table, &fixed, 1);
}

static uint64_t variables_of(const sym_term *term)
{
    uint64_t variables = 0;

    for (int i = 0; i < term->degree; i++)
        variables |= term->atom[i]->variables;
    return variables;
}

static vir_ref evaluate(nest_addresses *a, const sym *s, vir_type type)
{
    return type == VIR_INDEX ? nest_index(a, s) : nest_integer(a, s, type);
}

/* Adds the terms to `sum`, those of outer loops first, so that partial sums leave inner loops. */
static vir_ref add_terms(nest_addresses *a, vir_ref sum, const sym *s, vir_type type)
{
    bool *done = MEM_NEW(a->arena, bool, s->term_count);

    for (int count = 0; count < s->term_count; count++) {
        int next = -1;
        for (int i = 0; i < s->term_count; i++)
            if (!done[i] &&
                (next < 0 || variables_of(&s->terms[i]) < variables_of(&s->terms[next])))
                next = i;
        done[next] = true;

        const sym_term *term = &s->terms[next];
        const sym *size = size_factor(s, term);
        vir_ref product = sym_is(size, 1) && term->degree ? VIR_NO_REF : evaluate(a, size, type);
        for (int i = 0; i < term->degree; i++) {
            if (!term->atom[i]->variables)
                continue;
            vir_ref factor = evaluate(a, term->atom[i], type);
            product = product == VIR_NO_REF ? factor : vir_binary(a->b, VIR_MUL, factor, product);
        }
        sum = sum == VIR_NO_REF ? product : vir_binary(a->b, VIR_ADD, sum, product);
    }
    return sum;
}

vir_ref nest_index(nest_addresses *a, const sym *s)
{
    if (sym_is_const(s))
        return vir_int(a->b, VIR_INDEX, s->low);
    if (!s->variables)
        return vir_emit(a->b, VIR_ARG, VIR_INDEX, size_argument(a, s), 0, NULL);
    if (s->kind == SYM_POLYNOMIAL)
        return add_terms(a, VIR_NO_REF, s, VIR_INDEX);
    if (s->kind == SYM_VARIABLE && s->number < KERNEL_MAX_LOOPS)
        return a->counters[s->number];
    if (s->kind == SYM_VARIABLE)
        return vir_unary(a->b, VIR_EXTRACT, VIR_INDEX, a->data.at[s->number - KERNEL_MAX_LOOPS]);

    vir_ref x = nest_index(a, s->a), y = nest_index(a, s->b);
    if (s->kind == SYM_DIV)
        suggest_split(a, s);
    return vir_binary(a->b, operation(s), x, y);
}

static bool fits_i32(const sym *s)
{
    return s->low >= INT32_MIN && s->high <= INT32_MAX;
}

vir_ref nest_integer(nest_addresses *a, const sym *s, vir_type type)
{
    if (sym_is_const(s))
        return vir_int(a->b, type, s->low);
    if (!varies(a, s))
        return vir_unary(a->b, VIR_SPLAT, type, nest_index(a, s));
    if (s->kind == SYM_POLYNOMIAL)
        return add_terms(a, VIR_NO_REF, s, type);
    if (s->kind == SYM_VARIABLE && s->number < KERNEL_MAX_LOOPS)
        return vir_emit(a->b, VIR_POSITION, type, 0, 0, NULL);
    if (s->kind == SYM_VARIABLE)
        return vir_unary(a->b, VIR_CONVERT, type, a->data.at[s->number - KERNEL_MAX_LOOPS]);

    /* Sums and products may wrap on the way, but the operands of these must fit. */
    ir_dtype dtype = fits_i32(s->a) && fits_i32(s->b) ? IR_I32 : IR_I64;
    vir_ref in[2];
    in[0] = nest_integer(a, s->a, kernel_register_type(dtype));
    in[1] = nest_integer(a, s->b, kernel_register_type(dtype));
    if (s->kind == SYM_DIV)
        suggest_split(a, s);

    vir_ref result = s->kind == SYM_DIV ? kernel_elementwise(a->b, OP_FLOOR_DIV, dtype, dtype, in)
                                        : vir_binary(a->b, operation(s), in[0], in[1]);
    return vir_unary(a->b, VIR_CONVERT, type, result);
}

/* In the order of the loads and stores of the vector IR. */
typedef enum { CONTIGUOUS, UNIFORM, STRIDED, GATHERED } access_kind;

typedef struct {
    access_kind kind;
    vir_ref address, step; /* The step is a stride in bytes, or a vector of offsets. */
} access;

static void note_transposed(nest_addresses *a, const sym *position)
{
    for (int loop = 0; loop < a->loop_count; loop++) {
        const sym *stride, *rest;
        sym_divide_terms(position, nest_variable(a, loop), &stride, &rest);
        if (sym_is(stride, 1))
            a->transposed_loop = loop;
    }
}

static access find_access(nest_addresses *a, vir_ref base, const sym *position, int size)
{
    const sym *lanes = ir_size(a->g, 0), *stride = NULL, *rest = NULL;

    for (int i = 0; i < position->term_count; i++) {
        sym_term copy = position->terms[i];
        const sym *term = sym_polynomial(position->table, &copy, 1);
        if (varies(a, term))
            lanes = sym_add(lanes, term);
    }

    const sym *common = sym_sub(position, lanes);
    access result = {UNIFORM, add_terms(a, base, sym_times(common, size), VIR_INDEX), VIR_NO_REF};
    if (sym_is(lanes, 0))
        return result;

    sym_divide_terms(lanes, nest_variable(a, a->vector_loop), &stride, &rest);
    if (!sym_is(rest, 0) || varies(a, stride)) {
        result.kind = GATHERED;
        result.step = nest_integer(a, lanes, fits_i32(lanes) ? VIR_I32 : VIR_I64);
    } else if (sym_is(stride, 1)) {
        result.kind = CONTIGUOUS;
    } else {
        result.kind = STRIDED;
        result.step = nest_index(a, sym_times(stride, size));
        note_transposed(a, common);
    }
    return result;
}

vir_ref nest_load(nest_addresses *a, vir_ref base, const sym *position, ir_dtype dtype)
{
    access x = find_access(a, base, position, ir_dtype_size(dtype));
    vir_ref loaded = vir_emit(a->b, (vir_op)(VIR_LOAD + x.kind), kernel_stored_type(dtype),
                              kernel_memory_kind(dtype), 2, (vir_ref[]){x.address, x.step});

    return kernel_decode(a->b, dtype, loaded);
}

vir_ref nest_load_tile(nest_addresses *a, vir_ref first, vir_ref pitch, int row, ir_dtype dtype)
{
    vir_ref size = vir_int(a->b, VIR_INDEX, ir_dtype_size(dtype));
    vir_ref skipped = vir_binary(a->b, VIR_MUL, nest_tile_word(a, 2 * a->vector_loop), size);
    vir_ref address = vir_binary(a->b, VIR_SUB, first, skipped);
    vir_ref rows = vir_binary(a->b, VIR_SUB, a->counters[row], nest_tile_word(a, 2 * row));

    address = vir_binary(a->b, VIR_ADD, address, vir_binary(a->b, VIR_MUL, rows, pitch));
    return nest_load(a, address, nest_variable(a, a->vector_loop), dtype);
}

/* Adds a turned operand, if each loop has one stride and they are those of a transpose. */
static bool turn(nest_addresses *a, int buffer, const sym *position, int size)
{
    const sym *strides[KERNEL_MAX_LOOPS] = {0}, *offset = position;
    kernel_turned operand = {size};

    if (a->turned_loop < 0 || size < 4 || a->turned.count == KERNEL_MAX_TURNED)
        return false;
    for (int loop = 0; loop < a->loop_count; loop++) {
        sym_divide_terms(offset, nest_variable(a, loop), &strides[loop], &offset);
        if (strides[loop]->variables || (loop == a->turned_loop && !sym_is(strides[loop], 1)) ||
            (loop == a->vector_loop && strides[loop]->high <= 1))
            return false;
    }
    if (offset->variables)
        return false;

    note_access(a, buffer, position, size);
    operand.address = nest_argument(a, (kernel_arg){buffer, NULL});
    operand.offset = size_argument(a, sym_times(offset, size));
    for (int loop = 0; loop < a->loop_count; loop++)
        operand.stride[loop] = size_argument(a, sym_times(strides[loop], size));
    VEC_PUSH(a->arena, &a->turned, operand);
    return true;
}

vir_ref nest_load_operand(nest_addresses *a, int buffer, const sym *position, ir_dtype dtype)
{
    int i = a->turned.count;

    if (!turn(a, buffer, position, ir_dtype_size(dtype))) {
        vir_ref value = nest_load(a, nest_buffer(a, buffer, position, dtype), position, dtype);
        nest_note_transfer(a, (nest_transfer){value, buffer, position, dtype}, false);
        return value;
    }

    vir_ref local = nest_tile_word(a, 2 * a->loop_count),
            pitch = nest_tile_word(a, 2 * a->loop_count + 1 + i);
    vir_ref first = vir_binary(a->b, VIR_ADD, local,
                               vir_int(a->b, VIR_INDEX, (int64_t)i * KERNEL_TURNED_BYTES));
    return nest_load_tile(a, first, pitch, a->turned_loop, dtype);
}

void nest_store(nest_addresses *a, vir_ref base, const sym *position, ir_dtype dtype, vir_ref value)
{
    access x = find_access(a, base, position, ir_dtype_size(dtype));
    vir_ref encoded = kernel_encode(a->b, dtype, value);

    vir_emit(a->b, (vir_op)(VIR_STORE + x.kind), VIR_VOID, kernel_memory_kind(dtype), 3,
             (vir_ref[]){x.address, x.step, encoded});
}
