#include "import/nest.h"

static ir_graph *inner_graph(const ir_graph *outer)
{
    ir_graph *g = ir_graph_new(outer->context, false);

    g->origin = outer->origin;
    return g;
}

import_nest import_start_nest(ir_graph *outer, bool is_branch)
{
    return (import_nest){outer, inner_graph(outer), is_branch ? inner_graph(outer) : NULL};
}

const ir_node *import_carry(import_nest *nest, const ir_node *operand)
{
    mem_arena *arena = nest->outer->context->scratch;
    const ir_node *state = ops_input(nest->body, operand->dtype, IR_UNKNOWN, NULL, false);

    VEC_PUSH(arena, &nest->operands, operand);
    if (nest->other)
        ops_input(nest->other, operand->dtype, IR_UNKNOWN, NULL, false);
    else
        VEC_PUSH(arena, &nest->body->outputs, state);
    return state;
}

void import_next(const import_nest *nest, const ir_node *state, const ir_node *value)
{
    nest->body->outputs.at[ir_int(state, "index", 0)] = value;
}

const ir_node *import_capture(import_nest *nest, ir_graph *g, const ir_node *x)
{
    if (!x || ops_is(x, OP_CONST))
        return x ? ir_emit(g, x) : NULL;
    import_carry(nest, x);
    return g->inputs.at[g->inputs.count - 1];
}

void import_finish_nest(import_nest *nest)
{
    ir_attr graphs[] = {{"body", IR_ATTR_GRAPH, .graph = nest->body},
                        {"else", IR_ATTR_GRAPH, .graph = nest->other}};

    nest->node = ops_emit(nest->outer, nest->other ? OP_IF : OP_WHILE, nest->operands.count,
                          nest->operands.at, nest->other ? 2 : 1, graphs);
}

const ir_node *import_result(const import_nest *nest, int index)
{
    return ops_emit(nest->outer, OP_RESULT, 1, &nest->node, 1, &IR_INT("index", index));
}

const ir_node *import_final(const import_nest *nest, const ir_node *state)
{
    return import_result(nest, (int)ir_int(state, "index", 0));
}
