/* The row of RaggedTensorToTensor. Each ragged axis becomes two inputs: its splits, and the length
 * of its longest row, which an earlier segment computes if the shape leaves that open. */
#include "import/tensorflow/table.h"

enum { FIRST_PARTITION = 3 };

static const tf_attr *kinds_of(const tf_node *node)
{
    return tf_find_attr(node, "row_partition_types");
}

static bool has_row_ids(const tf_node *node)
{
    return tf_is_text(kinds_of(node), 0, "FIRST_DIM_SIZE");
}

const char *tf_refuse_ragged(const tf_node *node)
{
    const tf_attr *kinds = kinds_of(node);
    if (!kinds || kinds->count <= has_row_ids(node) ||
        kinds->count != node->input_count - FIRST_PARTITION)
        return "its partitions do not fit their types";
    for (int i = has_row_ids(node); i < kinds->count; i++)
        if (!tf_is_text(kinds, i, has_row_ids(node) ? "VALUE_ROWIDS" : "ROW_SPLITS"))
            return "its partitions are not all splits or all row ids";
    return NULL;
}

const ir_node *tf_import_ragged(tf_site *s)
{
    const ir_attr wide = IR_DTYPE("dtype", IR_I64);
    mem_arena *arena = s->g->context->scratch;
    ir_nodes given = s->in;
    int first = FIRST_PARTITION + has_row_ids(s->node);

    s->in = (ir_nodes){0};
    for (int i = 0; i < given.count; i++) {
        const ir_node *splits = given.at[i];
        if (i < FIRST_PARTITION)
            VEC_PUSH(arena, &s->in, given.at[i]);
        if (i < first)
            continue;
        if (has_row_ids(s->node)) {
            const ir_node *in[2] = {given.at[i], given.at[i - 1]};
            if (i > first)
                in[1] = ops_emit(s->g, OP_SIZE_OF, 1, &in[1], 1, &wide);
            splits = ops_emit(s->g, OP_ROW_SPLITS, 2, in, 0, NULL);
        }
        VEC_PUSH(arena, &s->in, splits);
        VEC_PUSH(arena, &s->in, ops_emit(s->g, OP_LONGEST_ROW, 1, &splits, 1, &wide));
    }
    return tf_emit(s);
}
