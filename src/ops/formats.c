#include "ops/formats.h"

#include <string.h>

bool ops_is_channels_first(const char *format)
{
    return strncmp(format, "NC", 2) == 0 || strcmp(format, "CHANNELS_FIRST") == 0;
}

const ir_node *ops_tag(ir_graph *g, const ir_node *x, const char *format, const char *stored)
{
    ir_attr attrs[] = {IR_SIZES("shape", x->shape.rank, x->shape.dim), IR_STRING("format", format),
                       IR_STRING("stored", stored)};

    return ops_emit(g, OP_RESHAPE, 1, &x, stored ? 3 : 2, attrs);
}

const char *ops_format_of(const ir_node *n)
{
    bool is_tag = ops_is(n, OP_RESHAPE) && ir_same_shape(&n->shape, &n->in[0]->shape);

    return is_tag ? ir_string(n, "format", NULL) : NULL;
}

const ir_node *ops_lower_tag(ir_graph *g, const ir_node *n)
{
    return ops_tag(g, n->in[0], ir_need_attr(n, "format", IR_ATTR_STRING)->string, NULL);
}

const ir_node *ops_move_axis(ir_graph *g, const ir_node *x, int from, int to)
{
    int64_t perm[IR_MAX_RANK] = {0};

    for (int i = 0, next = 0; i < x->shape.rank; i++) {
        next += next == from;
        perm[i] = i == to ? from : next++;
    }
    return ops_transpose(g, x, perm);
}

const ir_node *ops_to_channels_last(ir_graph *g, const ir_node *n, const ir_node *x)
{
    bool moves = ops_is_channels_first(ir_string(n, "data_format", ""));

    return moves ? ops_move_axis(g, x, 1, x->shape.rank - 1) : x;
}

const ir_node *ops_from_channels_last(ir_graph *g, const ir_node *n, const ir_node *x)
{
    bool moves = ops_is_channels_first(ir_string(n, "data_format", ""));

    return moves ? ops_move_axis(g, x, x->shape.rank - 1, 1) : x;
}

bool ops_ask_empty(ir_graph *g, const ir_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (!sym_ask_le(ir_size(g, 1), shape->dim[i]))
            return true;
    return false;
}
