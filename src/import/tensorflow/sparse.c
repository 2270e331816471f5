/* The rows whose results have sizes that depend on data. Such a size, and what it is counted from,
 * are nodes of their own, so that the runtime can compute them in an earlier segment. */
#include "import/tensorflow/table.h"

/* Each partition takes a pass over all the numbers. */
enum { MOST_PARTITIONS = 16 };

static const ir_node *input(const tf_site *s, int i)
{
    if (i >= s->in.count)
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): it lacks input %d", s->node->name, s->node->op,
                    i);
    return s->in.at[i];
}

static const ir_node *derive(tf_site *s, ops_id op, ir_dtype dtype, int count,
                             const ir_node *const *inputs)
{
    return ops_emit(s->g, op, count, inputs, 1, &IR_DTYPE("dtype", dtype));
}

/* Emits the op with one more input: the count that `counter` finds in x. */
static const ir_node *emit_counted(tf_site *s, ops_id counter, const ir_node *x)
{
    const ir_node *count = derive(s, counter, IR_I64, 1, &x);
    VEC_PUSH(s->g->context->scratch, &s->in, count);
    return tf_emit(s);
}

static const ir_node *emit_with_distinct(tf_site *s, int count, const ir_node *const *inputs)
{
    const ir_node *first = derive(s, OP_FIRST_ALIKE, IR_I32, count, inputs);
    VEC_PUSH(s->g->context->scratch, &s->in, first);
    return emit_counted(s, OP_COUNT_DISTINCT, first);
}

const char *tf_refuse_many_partitions(const tf_node *node)
{
    return tf_int(node, "num_partitions", 1) > MOST_PARTITIONS ? "it has too many partitions"
                                                               : NULL;
}

const ir_node *tf_import_where(tf_site *s)
{
    const ir_node *x = input(s, 0);
    s->in.at[0] = ops_emit(s->g, OP_IS_NONZERO, 1, &x, 0, NULL);
    return emit_counted(s, OP_COUNT_TRUE, s->in.at[0]);
}

const ir_node *tf_import_partition(tf_site *s)
{
    const ir_node *partitions = input(s, 1);
    ir_attr attrs[] = {IR_INT("result", s->result),
                       IR_INT("results", tf_int(s->node, "num_partitions", 1))};
    s->in.at[1] = ops_emit(s->g, OP_IN_PARTITION, 1, &partitions, 2, attrs);
    return emit_counted(s, OP_COUNT_TRUE, s->in.at[1]);
}

const ir_node *tf_import_difference(tf_site *s)
{
    const ir_node *lists[2] = {input(s, 0), input(s, 1)};
    s->in.at[1] = ops_emit(s->g, OP_IS_ABSENT, 2, lists, 0, NULL);
    return emit_counted(s, OP_COUNT_TRUE, s->in.at[1]);
}

/* The widths of the filter follow from the scale, input 2. */
const ir_node *tf_import_filter(tf_site *s)
{
    const ir_node *scale = input(s, 2);
    tf_ir_attrs attrs = tf_map_attrs(s->g->context->scratch, s->row, s->node);
    VEC_PUSH(s->g->context->scratch, &attrs, IR_DTYPE("dtype", IR_I32));
    const ir_node *spans = ops_emit(s->g, OP_FILTER_SPANS, 1, &scale, attrs.count, attrs.at);
    VEC_PUSH(s->g->context->scratch, &s->in, spans);
    return tf_emit(s);
}

const ir_node *tf_import_unique(tf_site *s)
{
    return emit_with_distinct(s, s->in.count, s->in.at);
}

const ir_node *tf_import_sparse_segments(tf_site *s)
{
    return emit_counted(s, OP_SEGMENT_COUNT, input(s, 2));
}

const ir_node *tf_import_sparse_segments_rows(tf_site *s)
{
    const ir_node *indices = input(s, 1);
    return emit_with_distinct(s, 1, &indices);
}
