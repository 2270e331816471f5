#include "ops/ops.h"

#include <math.h>
#include <string.h>

#define ops_shape_none NULL
#define ops_lower_none NULL

const ir_op ops_table[OP_COUNT] = {
#define OP(id, text, inputs, traits, dtype, shape, lower)                                          \
    {OP_##id, text, inputs, traits, ops_dtype_##dtype, ops_shape_##shape, ops_lower_##lower},
#include "ops/ops.def"
#undef OP
};

const ir_op *ops_find(const char *name)
{
    for (int i = 0; i < OP_COUNT; i++)
        if (ops_table[i].name[0] == name[0] && strcmp(ops_table[i].name, name) == 0)
            return &ops_table[i];
    return NULL;
}

ops_id ops_combiner(const ir_node *n)
{
    static const ops_id combiners[] = {OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_COPY};
    const char *name = ir_need_attr(n, "combine", IR_ATTR_STRING)->string;

    for (int i = 0; i < BASE_COUNT(combiners); i++)
        if (strcmp(ops_table[combiners[i]].name, name) == 0)
            return combiners[i];
    error_raise(SW_INVALID_ARGUMENT, "%s (%s): it cannot combine with '%s'", n->origin.name,
                n->op->name, name);
}

void ops_identity(ops_id combine, ir_dtype dtype, void *element)
{
    double lowest = dtype == IR_BOOL ? 0 : -INFINITY;

    ir_store_float(dtype, element, 0,
                   combine == OP_MIN   ? INFINITY
                   : combine == OP_MAX ? lowest
                                       : combine == OP_MUL);
}
