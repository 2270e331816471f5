/* A body's nodes as vector instructions. */
#include "kernel/elementwise.h"
#include "passes/position.h"
#include "passes/schedule/nest.h"

enum { SLOT_ALIGNMENT = 64 };

static vir_ref gather(nest_values *v, const ir_node *n, const sym *position)
{
    nest_addresses *a = &v->addresses;
    const ir_graph *g = a->g;
    const ir_shape *out = &n->shape, *table = &n->in[0]->shape;
    int axis = (int)ir_int(n, "axis", 0), batch_dims = (int)ir_int(n, "batch_dims", 0);
    int row = out->rank - (table->rank - axis - 1); /* The first of the table's later axes. */

    const sym *batch = pass_coordinate(g, out, 0, batch_dims, position);
    const sym *which = pass_coordinate(g, out, axis, row, position);
    vir_ref index =
        nest_value(v, n->in[1], sym_add(sym_mul(batch, ir_product(g, out, axis, row)), which));

    vir_type type = vir_type_of(a->b, index);
    const sym *last = sym_plus(table->dim[axis], -1);
    if (type == VIR_I32)
        last = sym_min(last, ir_size(g, INT32_MAX));
    index = vir_binary(a->b, VIR_MIN, index, nest_integer(a, last, type));
    index = vir_binary(a->b, VIR_MAX, index, vir_int(a->b, type, 0));

    const sym *source = sym_mul(pass_coordinate(g, out, 0, axis, position), table->dim[axis]);
    source = sym_add(source, nest_data_index(a, index, table->dim[axis]));
    source = sym_mul(source, ir_product(g, out, row, out->rank));
    return nest_value(v, n->in[0],
                      sym_add(source, pass_coordinate(g, out, row, out->rank, position)));
}

static vir_ref compute(nest_values *v, const ir_node *n, const sym *position)
{
    nest_addresses *a = &v->addresses;
    vir_ref in[3] = {VIR_NO_REF, VIR_NO_REF, VIR_NO_REF};

    switch (ops_id_of(n)) {
    case OP_INPUT:
        return nest_load_operand(a, v->group->inputs[ir_int(n, "index", 0)], position, n->dtype);
    case OP_CONST:
        return kernel_constant(a->b, n->dtype,
                               ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor->data);
    case OP_IOTA: {
        int axis = (int)ir_int(n, "axis", 0);
        return nest_integer(a, pass_coordinate(a->g, &n->shape, axis, axis + 1, position),
                            kernel_register_type(n->dtype));
    }
    case OP_GATHER: return gather(v, n, position);
    default: break;
    }
    ERROR_ASSERT(ops_has(n, OP_MAP));
    for (int i = 0; i < n->input_count; i++)
        in[i] = nest_value(v, n->in[i], position);
    return kernel_elementwise(a->b, ops_id_of(n), n->in[n->input_count - 1]->dtype, n->dtype, in);
}

static vir_ref slot_address(nest_values *v, const ir_node *n)
{
    return vir_binary(v->addresses.b, VIR_ADD, v->local,
                      nest_index(&v->addresses, v->slots[n->id]));
}

/* A value of the row: computed by the first phase that needs it, and loaded by the later ones. */
static vir_ref row_value(nest_values *v, const ir_node *n)
{
    nest_addresses *a = &v->addresses;

    if (!v->first_phase[n->id]) {
        vir_ref value = compute(v, n, v->step);
        v->first_phase[n->id] = v->phase + 1;
        if (v->slots[n->id])
            nest_store(a, slot_address(v, n), v->place_in_row, n->dtype, value);
        return value;
    }
    if (!v->slots[n->id]) {
        const sym *bytes = sym_times(v->row_length, ir_dtype_size(n->dtype));
        const sym *lines = sym_ceil_div(bytes, ir_size(a->g, SLOT_ALIGNMENT));
        v->slots[n->id] = v->local_bytes;
        v->local_bytes = sym_add(v->local_bytes, sym_times(lines, SLOT_ALIGNMENT));
        v->wants_slots = true;
    }
    return nest_load(a, slot_address(v, n), v->place_in_row, n->dtype);
}

vir_ref nest_value(nest_values *v, const ir_node *n, const sym *position)
{
    for (; ops_has(n, OP_VIEW); n = n->in[0])
        position = pass_position_in_input(v->addresses.g, n, position);

    /* The fuser lets a step read only its own sum, and only its own element of a contraction. */
    if (ops_is(n, OP_REDUCE) || ops_is(n, OP_CONTRACT))
        return v->totals[n->id];

    const void *key[] = {n, position};
    const vir_ref *known = map_get(&v->known, key, sizeof key);
    if (known)
        return *known;

    bool is_of_row = v->place_in_row && position == v->step && n->input_count;
    vir_ref value = is_of_row ? row_value(v, n) : compute(v, n, position);
    *map_slot(&v->known, key, sizeof key) = mem_copy(v->known.arena, &value, sizeof value);
    return value;
}
