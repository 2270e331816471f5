/* The functions of those rows of the import table for which mapping by name is not enough. */
#include "import/tensorflow/table.h"

#include <string.h>

enum { TENSOR_SHAPE_FIELD = 2 }; /* Of a TensorProto. */

static mem_arena *arena_of(const tf_site *s)
{
    return s->g->context->scratch;
}

static void need_inputs(const tf_site *s, int least)
{
    if (s->in.count < least)
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): needs at least %d inputs, but has %d",
                    s->node->name, s->node->op, least, s->in.count);
}

/* The serialized TensorProto of a Const; empty if it has none. */
static wire_bytes const_value(const tf_node *node)
{
    const tf_attr *value = tf_find_attr(node, "value");
    bool is_tensor = value && value->kind == TF_ATTR_TENSOR && value->count == 1;
    return is_tensor ? value->bytes[0] : (wire_bytes){0};
}

const char *tf_refuse_const(const tf_node *node)
{
    int64_t dims[IR_MAX_RANK];
    wire_bytes value = const_value(node);
    if (value.length == 0)
        return "it has no value";
    int rank = tf_read_shape(wire_find(value, TENSOR_SHAPE_FIELD).bytes, dims);
    return rank > IR_MAX_RANK ? "its value has too many axes" : NULL;
}

const char *tf_refuse_truncation(const tf_node *node)
{
    return tf_int(node, "Truncate", 0) ? "it truncates instead of rounding" : NULL;
}

const char *tf_refuse_unsorted(const tf_node *node)
{
    return tf_int(node, "sorted", 1) ? NULL
                                     : "the order of its unsorted result is TensorFlow's own";
}

const char *tf_refuse_index_policy(const tf_node *node)
{
    const tf_attr *policy = tf_find_attr(node, "bad_indices_policy");
    bool raises = !policy || tf_is_text(policy, 0, "") || tf_is_text(policy, 0, "DEFAULT") ||
                  tf_is_text(policy, 0, "ERROR");
    return raises ? NULL : "it does not raise for a bad index";
}

const char *tf_refuse_mirror_mode(const tf_node *node)
{
    const tf_attr *mode = tf_find_attr(node, "mode");
    bool is_known = mode && (tf_is_text(mode, 0, "REFLECT") || tf_is_text(mode, 0, "SYMMETRIC"));
    return is_known ? NULL : "its mode is unknown";
}

static const ir_node *lasting_tensor(const tf_site *s, ir_tensor tensor)
{
    size_t size = (size_t)(ir_tensor_count(&tensor) * ir_dtype_size(tensor.dtype));

    tensor.data = mem_copy(s->g->context->lasting, tensor.data, size);
    return ops_tensor(s->g, &tensor);
}

/* The repeated element is a fill or a padding, so that loading allocates no more than was read. */
static const ir_node *import_shortened(const tf_site *s, ir_tensor header, ir_tensor listed)
{
    int64_t count = listed.dim[0], widths[] = {0, ir_tensor_count(&header) - count};
    char *last = (char *)listed.data + (count - 1) * ir_dtype_size(listed.dtype);
    const ir_node *shape = lasting_tensor(s, (ir_tensor){IR_I64, 1, {header.rank}, header.dim});
    const ir_node *in[3] = {[2] = lasting_tensor(s, (ir_tensor){listed.dtype, .data = last})};

    if (count == 1)
        return ops_emit(s->g, OP_FILL, 2, (const ir_node *[]){shape, in[2]}, 0, NULL);
    in[0] = ops_tensor(s->g, &listed);
    in[1] = lasting_tensor(s, (ir_tensor){IR_I64, 2, {1, 2}, widths});
    in[0] = ops_emit(s->g, OP_PAD, 3, in, 0, NULL);
    return ops_emit(s->g, OP_RESHAPE_TO, 2, (const ir_node *[]){in[0], shape}, 0, NULL);
}

const ir_node *tf_import_const(tf_site *s)
{
    ir_tensor header, listed;
    if (s->graph->source &&
        tf_read_shortened(s->g->context->lasting, const_value(s->node), &header, &listed))
        return import_shortened(s, header, listed);

    ir_tensor *tensor = MEM_NEW(s->g->context->lasting, ir_tensor, 1);
    *tensor = tf_const_value(s->g->context->lasting, s->graph, s->node);
    VEC_PUSH(arena_of(s), &s->attrs, (ir_attr){"value", IR_ATTR_TENSOR, .tensor = tensor});
    return tf_emit(s);
}

/* Each output comes from the input with its number. */
const ir_node *tf_import_each(tf_site *s)
{
    need_inputs(s, s->result + 1);
    s->in.at[0] = s->in.at[s->result];
    s->in.count = 1;
    return tf_emit(s);
}

const ir_node *tf_import_cast(tf_site *s)
{
    need_inputs(s, 1);
    return s->in.at[0]->dtype == s->dtype && s->control.count == 0 ? s->in.at[0] : tf_emit(s);
}

/* Our ops take their axis last. */
const ir_node *tf_import_axis_first(tf_site *s)
{
    need_inputs(s, 2);
    const ir_node *axis = s->in.at[0];
    for (int i = 1; i < s->in.count; i++)
        s->in.at[i - 1] = s->in.at[i];
    s->in.at[s->in.count - 1] = axis;
    return tf_emit(s);
}

/* A sum that undoes a broadcast needs no exact list of axes if its own rank cannot tell. It takes
 * the two shapes instead: see ops_unbroadcast. */
const ir_node *tf_import_sum(tf_site *s)
{
    need_inputs(s, 2);
    const ir_node *axes = s->in.at[1];
    if (ops_is(axes, OP_BROADCAST_AXES) &&
        (tf_int(s->node, "keep_dims", 0) || s->is_only_reshaped)) {
        s->in.at[1] = axes->in[0];
        VEC_PUSH(arena_of(s), &s->in, axes->in[1]);
        VEC_PUSH(arena_of(s), &s->attrs, IR_INT("result", ir_int(axes, "result", 0)));
        for (int i = 0; i < axes->control_count; i++)
            VEC_PUSH(arena_of(s), &s->control, axes->control[i]);
    }
    return tf_emit(s);
}

/* A size that may need computing is a node of its own, which an earlier segment can hold. */
static const ir_node *size_node(tf_site *s, ops_id op, int count, const ir_node *const *inputs)
{
    return ops_emit(s->g, op, count, inputs, 1, &IR_DTYPE("dtype", IR_I64));
}

const ir_node *tf_import_range(tf_site *s)
{
    if (ir_is_float(s->dtype)) {
        const ir_node *length = size_node(s, OP_RANGE_LENGTH, s->in.count, s->in.at);
        VEC_PUSH(arena_of(s), &s->in, length);
    }
    return tf_emit(s);
}

const ir_node *tf_import_stitch(tf_site *s)
{
    ir_nodes given = s->in;
    s->in = (ir_nodes){0};
    VEC_PUSH(arena_of(s), &s->in, size_node(s, OP_STITCH_LENGTH, given.count / 2, given.at));
    for (int i = 0; i < given.count; i++)
        VEC_PUSH(arena_of(s), &s->in, given.at[i]);
    return tf_emit(s);
}

const ir_node *tf_import_segments(tf_site *s)
{
    need_inputs(s, 2);
    const ir_node *count = size_node(s, OP_SEGMENT_COUNT, 1, &s->in.at[1]);
    VEC_PUSH(arena_of(s), &s->in, count);
    return tf_emit(s);
}

/* A scalar, or a vector of one. */
static const ir_node *number_node(tf_site *s, int rank, int64_t value)
{
    mem_arena *lasting = s->g->context->lasting;
    ir_tensor tensor = {IR_I64, rank, {rank}, mem_copy(lasting, &value, sizeof value)};
    return ops_tensor(s->g, &tensor);
}

const ir_node *tf_import_in_top_k(tf_site *s)
{
    VEC_PUSH(arena_of(s), &s->in, number_node(s, 0, tf_int(s->node, "k", 0)));
    return tf_emit(s);
}

/* As a part of a check's message. */
static void add_literally(mem_text *message, wire_bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        const char *piece = text.data[i] == '{' ? "{{" : text.data[i] == '\0' ? "\\0" : NULL;
        mem_text_add(message, piece ? piece : &text.data[i], piece ? 2 : 1);
    }
}

static void add_strings(mem_text *message, const tf_node *constant, int64_t most)
{
    const wire_bytes *strings;
    int count = tf_read_strings(message->arena, const_value(constant), &strings);
    for (int i = 0; i < count && (i < most || most < 0); i++) {
        mem_text_format(message, "%s", i ? " " : "");
        add_literally(message, strings[i]);
    }
    mem_text_format(message, "%s", most >= 0 && count > most ? "..." : "");
}

const ir_node *tf_import_assert(tf_site *s)
{
    mem_text message = {arena_of(s)};
    mem_text_format(&message, "assertion failed:");
    for (int i = 1; i < s->node->input_count; i++) {
        const tf_node *source = &s->graph->nodes.at[s->node->in[i].node];
        mem_text_format(&message, " [");
        if (tf_is_string_const(source))
            add_strings(&message, source, tf_int(s->node, "summarize", 3));
        else
            mem_text_format(&message, "{}");
        mem_text_format(&message, "]");
    }
    VEC_PUSH(arena_of(s), &s->attrs, IR_STRING("message", message.data));
    return tf_emit(s);
}

const ir_node *tf_import_check_numerics(tf_site *s)
{
    const tf_attr *given = tf_find_attr(s->node, "message");
    mem_text message = {arena_of(s)};
    if (given && given->kind == TF_ATTR_STRING && given->count == 1)
        add_literally(&message, given->bytes[0]);
    VEC_PUSH(arena_of(s), &s->attrs, IR_STRING("message", message.data ? message.data : ""));
    return tf_emit(s);
}

enum { MOST_LINK_OPERANDS = 5 };

/* Grappler's fused ops list the ops that they apply in turn. */
static const tf_attr *chain_of(const tf_node *node)
{
    const tf_attr *names = tf_find_attr(node, "fused_ops");
    return names ? names : tf_find_attr(node, "op_names");
}

/* NULL unless link i is an op that keeps its dtype and needs no function. */
static const tf_row *link_row(const tf_attr *chain, int i)
{
    static const tf_row specials[] = {
        {"FusedBatchNorm", OP_BATCH_NORM, TF_WORK_MAP, 1U << IR_F32,
         "data_format epsilon is_training=0"},
        {"GeluExact", OP_GELU, TF_WORK_MAP, ~0U},
        {"GeluApproximate", OP_GELU, TF_WORK_MAP, ~0U, "approximate=1"},
    };
    for (int k = 0; k < BASE_COUNT(specials); k++)
        if (tf_is_text(chain, i, specials[k].name))
            return &specials[k];
    if (chain->kind != TF_ATTR_STRING)
        return NULL;
    const tf_row *row = tf_find_row(chain->bytes[i].data, chain->bytes[i].length);
    if (!row || row->import || row->outputs || row->repeat)
        return NULL;
    return ops_table[row->op].inputs == 1 || row->op == OP_BIAS_ADD || row->op == OP_BINARY ? row
                                                                                            : NULL;
}

const char *tf_refuse_chain(const tf_node *node)
{
    const tf_attr *chain = chain_of(node);
    ir_dtype dtype = tf_node_dtype(tf_find_row(node->op, strlen(node->op)), node);
    int64_t arguments = 0;
    for (int i = 0; chain && i < chain->count; i++) {
        const tf_row *row = link_row(chain, i);
        if (!row || !(row->dtypes >> dtype & 1))
            return "one of its fused ops is unknown";
        arguments += ops_table[row->op].inputs - 1;
    }
    return arguments == tf_int(node, "num_args", 0) ? NULL : "its arguments do not fit its ops";
}

/* Applies the chain to x. Links with more operands take the inputs from `next` on. */
static const ir_node *apply_chain(tf_site *s, const ir_node *x, int next)
{
    const tf_attr *chain = chain_of(s->node), *alpha = tf_find_attr(s->node, "leakyrelu_alpha");
    for (int i = 0; chain && i < chain->count; i++) {
        const tf_row *row = link_row(chain, i);
        tf_ir_attrs attrs = tf_map_attrs(arena_of(s), row, s->node);
        s->g->origin.op = row->name;
        if (row->op == OP_LEAKY_RELU && alpha && alpha->kind == TF_ATTR_FLOAT)
            VEC_PUSH(arena_of(s), &attrs, IR_FLOAT("alpha", alpha->floats[0]));
        if (row->op == OP_BATCH_NORM)
            VEC_PUSH(arena_of(s), &attrs, IR_DTYPE("dtype", x->dtype));
        const ir_node *in[MOST_LINK_OPERANDS] = {x};
        int count = ops_table[row->op].inputs;
        need_inputs(s, next + count - 1);
        for (int k = 1; k < count; k++)
            in[k] = s->in.at[next++];
        if (row->op == OP_BIAS_ADD) { /* A fused bias may have leading axes of size 1. */
            const ir_node *flatten[2] = {in[1], number_node(s, 1, -1)};
            in[1] = ops_emit(s->g, OP_RESHAPE_TO, 2, flatten, 0, NULL);
        }
        x = ops_emit(s->g, row->op, count, in, attrs.count, attrs.at);
    }
    return x;
}

const ir_node *tf_import_fused_matmul(tf_site *s)
{
    need_inputs(s, 2);
    tf_site product = *s;
    product.in.count = 2;
    return apply_chain(s, tf_emit(&product), 2);
}

const ir_node *tf_import_composition(tf_site *s)
{
    return apply_chain(s, tf_emit(s), 1);
}
