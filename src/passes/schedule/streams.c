/* What a GEMM is told about its epilogue: the tensors that it streams, and if it is simple, all
 * that it does. */
#include "ir/polynomial.h"
#include "passes/schedule/nest.h"

#include <string.h>

/* A kernel_stream, in elements. */
typedef struct {
    const sym *offset, *row;
    kernel_symbolic_wraps wraps;
} stream_form;

/* A quotient of the row by a size, among the atoms of s; or NULL. */
static const sym *find_wrap(const sym *s, const sym *row)
{
    for (int i = 0; i < s->term_count; i++)
        for (int j = 0; j < s->terms[i].degree; j++) {
            const sym *atom = s->terms[i].atom[j];
            if (atom->kind == SYM_DIV && atom->a == row && !atom->b->variables)
                return atom;
        }
    return NULL;
}

static bool find_form(const nest_addresses *a, const sym *position, stream_form *form)
{
    const sym *row = nest_variable(a, a->loop_count - 2), *wrap;
    const sym *rest = sym_sub(position, nest_variable(a, a->loop_count - 1));
    kernel_symbolic_wraps *wraps = &form->wraps;

    *form = (stream_form){.row = ir_size(a->g, 0)};
    if (row->variables)
        sym_divide_terms(rest, row, &form->row, &rest);
    for (; wraps->count < KERNEL_MAX_WRAPS && (wrap = find_wrap(rest, row)); wraps->count++) {
        wraps->period[wraps->count] = wrap->b;
        sym_divide_terms(rest, wrap, &wraps->jump[wraps->count], &rest);
        if (wraps->jump[wraps->count]->variables)
            return false;
    }
    form->offset = rest;
    return !form->row->variables && !rest->variables;
}

static int size_times(nest_addresses *a, const sym *size, int factor)
{
    return nest_argument(a, (kernel_arg){KERNEL_NO_BUFFER, sym_times(size, factor)});
}

static kernel_stream stream_of(nest_addresses *a, int buffer, const stream_form *form, int size)
{
    kernel_stream stream = {size, .wrap_count = form->wraps.count};

    stream.address = nest_argument(a, (kernel_arg){buffer, NULL});
    stream.offset = size_times(a, form->offset, size);
    stream.row = size_times(a, form->row, size);
    for (int i = 0; i < stream.wrap_count; i++) {
        stream.period[i] = size_times(a, form->wraps.period[i], 1);
        stream.jump[i] = size_times(a, form->wraps.jump[i], size);
    }
    return stream;
}

void nest_note_transfer(nest_addresses *a, nest_transfer transfer, bool stores)
{
    stream_form form;

    if (!a->is_epilogue)
        return;
    if (stores)
        VEC_PUSH(a->arena, &a->stores, transfer);
    else
        VEC_PUSH(a->arena, &a->loads, transfer);
    if (a->streams.count < KERNEL_MAX_STREAMS && find_form(a, transfer.position, &form) &&
        form.row->high > 0)
        a->streams.at[a->streams.count++] =
            stream_of(a, transfer.buffer, &form, ir_dtype_size(transfer.dtype));
}

static bool find_stream(nest_addresses *a, const nest_transfer *transfer, kernel_stream *stream)
{
    stream_form form;

    if (transfer->dtype != IR_F32 || !find_form(a, transfer->position, &form))
        return false;
    *stream = stream_of(a, transfer->buffer, &form, sizeof(float));
    return true;
}

static bool find_operand(nest_addresses *a, vir_ref value, kernel_stream *operand)
{
    for (int i = 0; i < a->loads.count; i++)
        if (a->loads.at[i].value == value)
            return find_stream(a, &a->loads.at[i], operand) && !operand->wrap_count;
    return false;
}

/* Returns the value to which the touch that makes this one applies, or VIR_NO_REF. */
static vir_ref find_touch(nest_addresses *a, vir_ref value, kernel_touch *touch)
{
    const vir_inst *inst = vir_at(a->b, value);
    vir_op op = inst->op;

    *touch = (kernel_touch){op};
    if ((op == VIR_GREATER || op == VIR_LESSER) && vir_at(a->b, inst->in[0])->op == VIR_CONST) {
        uint32_t bits = (uint32_t)vir_at(a->b, inst->in[0])->imm;
        memcpy(&touch->limit, &bits, sizeof bits);
        return inst->in[1];
    }
    if (op != VIR_ADD && op != VIR_SUB && op != VIR_MUL)
        return VIR_NO_REF;
    if (find_operand(a, inst->in[1], &touch->operand))
        return inst->in[0];
    return op != VIR_SUB && find_operand(a, inst->in[0], &touch->operand) ? inst->in[1]
                                                                          : VIR_NO_REF;
}

const kernel_finish *nest_find_finish(nest_addresses *a, vir_ref product)
{
    kernel_touch backwards[KERNEL_MAX_TOUCHES];
    kernel_finish finish = {0};

    if (a->stores.count != 1 || !find_stream(a, a->stores.at, &finish.result))
        return NULL;
    for (vir_ref value = a->stores.at->value; value != product;) {
        if (finish.count == KERNEL_MAX_TOUCHES)
            return NULL;
        value = find_touch(a, value, &backwards[finish.count++]);
        if (value == VIR_NO_REF)
            return NULL;
    }
    for (int i = 0; i < finish.count; i++)
        finish.at[i] = backwards[finish.count - 1 - i];
    return mem_copy(a->g->context->lasting, &finish, sizeof finish);
}
