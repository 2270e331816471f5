/* The rows' functions for ops that need other operands than ours, or more than one of ours. */
#include "import/onnx/table.h"

#include <string.h>

static const ir_node *derive(const onnx_site *s, ops_id op, ir_dtype dtype, const ir_node *x)
{
    return ops_emit(s->g, op, 1, &x, 1, &IR_DTYPE("dtype", dtype));
}

void onnx_import_identity(onnx_site *s)
{
    s->out = s->in;
}

void onnx_import_constant(onnx_site *s)
{
    if (s->node.attrs.count != 1)
        onnx_reject(s, "it must have one value");

    const onnx_attr *value = s->node.attrs.at;
    onnx_give(s, value->kind == ONNX_TENSOR ? NULL : onnx_as_operand(s, value));
    if (value->kind == ONNX_TENSOR)
        s->out.at[0] = onnx_constant(s->scope, value->tensor);
}

void onnx_import_fill(onnx_site *s)
{
    const onnx_attr *attr = onnx_attr_of(s, "value", ONNX_TENSOR);
    onnx_value value =
        attr ? onnx_constant(s->scope, attr->tensor) : (onnx_value){ops_scalar(s->g, IR_F32, 0)};

    onnx_set_input(s, 1, value.node);
    onnx_emit_outputs(s);
    if (s->out.count)
        s->out.at[0].narrow_bits = value.narrow_bits;
}

void onnx_import_cast(onnx_site *s)
{
    ir_dtype to = s->in.count > 1 ? onnx_input(s, 1)->dtype : s->typed.element;

    if (to == IR_NONE)
        onnx_reject(s, "it lacks the attribute 'to'");
    if (s->typed.narrow_bits)
        error_raise(SW_UNSUPPORTED, "%s (Cast): it casts to under 8 bits", s->node.name);
    onnx_give(s, ops_cast(s->g, onnx_input(s, 0), to));
}

static bool is_step(const ir_node *n, ops_id op, const char *attr, const char *value)
{
    return ops_is(n, op) && strcmp(ir_string(n, attr, ""), value) == 0;
}

/* A LogSoftmax that was inlined takes log(sum(exp(x - max(x)))), which loses the small terms. It
 * gets the precision of the op that it was. */
void onnx_import_log(onnx_site *s)
{
    const ir_node *sum = onnx_input(s, 0);
    bool sums_powers = is_step(sum, OP_SUMMARIZE, "kind", "sum") && ops_is(sum->in[0], OP_EXP);
    const ir_node *shifted = sums_powers ? sum->in[0]->in[0] : sum;

    if (!is_step(shifted, OP_BINARY, "op", "sub") || !sums_powers ||
        !is_step(shifted->in[1], OP_SUMMARIZE, "kind", "max") ||
        shifted->in[1]->in[0] != shifted->in[0]) {
        onnx_emit_outputs(s);
        return;
    }

    const ir_node *in[] = {shifted, sum->in[sum->input_count - 1]};
    ir_attr attrs[] = {IR_STRING("kind", "log_sum_exp"),
                       IR_INT("keepdims", ir_int(sum, "keepdims", 1)),
                       IR_INT("noop_with_empty_axes", ir_int(sum, "noop_with_empty_axes", 0))};
    onnx_give(s, ops_emit(s->g, OP_SUMMARIZE, sum->input_count, in, BASE_COUNT(attrs), attrs));
}

void onnx_import_fold(onnx_site *s)
{
    const ir_node *result = onnx_input(s, 0);

    for (int i = 1; i < s->in.count; i++)
        result = onnx_binary(s->g, s->row->op, result, onnx_input(s, i));
    onnx_give(s, result);
}

void onnx_import_mean(onnx_site *s)
{
    const ir_node *count = ops_integer(s->g, onnx_input(s, 0)->dtype, s->in.count);

    onnx_import_fold(s);
    s->out.at[0].node = onnx_binary(s->g, OP_DIV, s->out.at[0].node, count);
}

void onnx_import_clip(onnx_site *s)
{
    const ir_node *x = onnx_input(s, 0);

    for (int i = 1; i < 3; i++)
        if (onnx_input(s, i))
            x = onnx_binary(s->g, i == 1 ? OP_MAX : OP_MIN, x, onnx_scalar(s->g, onnx_input(s, i)));
    onnx_give(s, x);
}

void onnx_import_shape(onnx_site *s)
{
    const ir_node *in[3] = {derive(s, OP_SHAPE_OF, IR_I64, onnx_input(s, 0))};

    if (s->node.attrs.count) {
        in[1] = onnx_vector(s->g, 1, &(int64_t){onnx_int(s, "start", 0)});
        in[2] = onnx_vector(s->g, 1, &(int64_t){onnx_int(s, "end", IR_MAX_RANK)});
        in[0] = ops_emit(s->g, OP_SLICE_AXES, 3, in, 0, NULL);
    }
    onnx_give(s, in[0]);
}

void onnx_import_concat(onnx_site *s)
{
    onnx_set_input(s, s->in.count, ops_integer(s->g, IR_I64, onnx_int(s, "axis", 0)));
    s->attrs.count = 0;
    onnx_emit_outputs(s);
}

void onnx_import_cumulate(onnx_site *s)
{
    onnx_set_input(s, 1, onnx_scalar(s->g, onnx_input(s, 1)));
    onnx_emit_outputs(s);
}

void onnx_import_softmax(onnx_site *s)
{
    if (s->scope->opset < 13)
        onnx_add_attr(s, IR_INT("flattens", 1));
    onnx_emit_outputs(s);
}

void onnx_import_reverse_sequence(onnx_site *s)
{
    onnx_add_attr(s, IR_INT("batch_dim", onnx_int(s, "batch_axis", 1)));
    onnx_add_attr(s, IR_INT("seq_dim", onnx_int(s, "time_axis", 0)));
    onnx_emit_outputs(s);
}

/* The signal ops, whose defaults changed with the opset. */
void onnx_import_versioned(onnx_site *s)
{
    if (s->row->op != OP_FOURIER && s->typed.element == IR_NONE)
        s->typed.element = IR_F32;
    onnx_add_attr(s, IR_INT("opset", s->scope->opset));
    onnx_emit_outputs(s);
}

/* Einsum. */

/* The labels of `text` that occur in `later`; or, without that, those that occur once. In the order
 * of the alphabet, after the ellipsis if there is one. */
static const char *labels_to_keep(mem_arena *arena, const char *text, const char *later)
{
    mem_text kept = {arena};

    mem_text_format(&kept, "%s", strstr(text, "...") ? "..." : "");
    for (int label = 'A'; label <= 'z'; label++) {
        const char *first = strchr(text, label);
        if (first && (later ? strchr(later, label) != NULL : !strchr(first + 1, label)))
            mem_text_format(&kept, "%c", label);
    }
    return kept.data ? kept.data : "";
}

/* Without spaces, and with its result. */
static const char *plain_equation(const onnx_site *s)
{
    enum { LONGEST = 1024 };
    const char *given = onnx_string(s, "equation", "");
    char *text = mem_alloc(s->arena, strlen(given) + 1, 1), *end = text;
    int terms = 1;

    for (const char *at = given; *at; at++) {
        terms += *at == ',';
        if (*at != ' ')
            *end++ = *at;
    }

    const char *arrow = strstr(text, "->");
    if (terms != s->in.count || end - text > LONGEST || (arrow && strchr(arrow, ',')))
        onnx_reject(s, "'%s' is not an equation for %d inputs", given, s->in.count);
    return arrow ? text
                 : mem_format(s->arena, "%s->%s", text, labels_to_keep(s->arena, text, NULL));
}

/* Ours takes two operands, so more are multiplied from the left. */
void onnx_import_einsum(onnx_site *s)
{
    const char *equation = plain_equation(s);
    const ir_node *pair[2] = {onnx_input(s, 0), onnx_input(s, 1)};

    for (int i = 2; i < s->in.count; i++) {
        const char *rest = strchr(strchr(equation, ',') + 1, ',');
        const char *terms = mem_string(s->arena, equation, (size_t)(rest - equation));
        const char *kept = labels_to_keep(s->arena, terms, rest);
        pair[0] = ops_emit(s->g, OP_EINSUM, 2, pair, 1,
                           &IR_STRING("equation", mem_format(s->arena, "%s->%s", terms, kept)));
        pair[1] = onnx_input(s, i);
        equation = mem_format(s->arena, "%s%s", kept, rest);
    }
    onnx_give(
        s, ops_emit(s->g, OP_EINSUM, pair[1] ? 2 : 1, pair, 1, &IR_STRING("equation", equation)));
}

/* Sizes that come from floats or from data are integer operands of their own, so that the runtime
 * can compute them in an earlier segment. */

void onnx_import_one_hot(onnx_site *s)
{
    onnx_set_input(s, 1, onnx_scalar(s->g, ops_cast(s->g, onnx_input(s, 1), IR_I64)));
    onnx_emit_outputs(s);
}

void onnx_import_range(onnx_site *s)
{
    const ir_node *bounds[3];

    for (int i = 0; i < 3; i++) {
        bounds[i] = onnx_scalar(s->g, onnx_input(s, i));
        onnx_set_input(s, i, bounds[i]);
    }
    if (ir_is_float(bounds[0]->dtype)) {
        onnx_add_attr(s, IR_STRING("formula", "a b step: max(ceil((b - a) / step), 0)"));
        onnx_set_input(s, 3, onnx_emit(s, s->g, OP_POINTWISE, 3, bounds, IR_I64, -1));
        s->attrs.count--;
    }
    onnx_emit_outputs(s);
}

void onnx_import_nonzero(onnx_site *s)
{
    const ir_node *mask = ops_unary(s->g, OP_IS_NONZERO, onnx_input(s, 0));

    onnx_set_input(s, 0, mask);
    onnx_set_input(s, 1, derive(s, OP_COUNT_TRUE, IR_I64, mask));
    onnx_emit_outputs(s);
}

void onnx_import_compress(onnx_site *s)
{
    onnx_set_input(s, 2, derive(s, OP_COUNT_TRUE, IR_I64, onnx_input(s, 1)));
    onnx_emit_outputs(s);
}

void onnx_import_unique(onnx_site *s)
{
    bool has_axis = onnx_attr_of(s, "axis", ONNX_INT);
    const ir_node *in[] = {onnx_input(s, 0),
                           onnx_vector(s->g, 1, &(int64_t){onnx_int(s, "axis", -1)})};

    if (!has_axis)
        in[0] = ops_emit(s->g, OP_RESHAPE_TO, 2, in, 0, NULL);

    const ir_node *first = ops_emit(s->g, OP_FIRST_ALIKE, 2, in, 1, &IR_DTYPE("dtype", IR_I32));
    onnx_set_input(s, 0, in[0]);
    onnx_set_input(s, 1, first);
    onnx_set_input(s, 2, derive(s, OP_COUNT_DISTINCT, IR_I64, first));
    onnx_emit_outputs(s);
}

/* The scales travel as their bits. */
void onnx_import_resize(onnx_site *s)
{
    bool is_old = s->scope->opset < 11;
    const ir_node *scales = onnx_input(s, is_old ? 1 : 2);

    if (is_old) {
        onnx_set_input(s, 1, NULL);
        onnx_add_attr(s, IR_STRING("coordinate_transformation_mode", "asymmetric"));
        onnx_add_attr(s, IR_STRING("nearest_mode", "by_scale"));
    }
    if (scales)
        onnx_set_input(s, 2, ops_bitcast(s->g, ops_cast(s->g, scales, IR_F32), IR_I32));
    onnx_emit_outputs(s);
}

void onnx_import_roi_align(onnx_site *s)
{
    const ir_node *rois = onnx_input(s, 1);

    if (s->scope->opset < 16)
        onnx_add_attr(s, IR_STRING("coordinate_transformation_mode", "output_half_pixel"));
    if (onnx_int(s, "sampling_ratio", 0) <= 0)
        onnx_set_input(s, 3, onnx_emit(s, s->g, OP_ROI_SAMPLES, 1, &rois, IR_I64, -1));
    onnx_emit_outputs(s);
}

void onnx_import_quantize(onnx_site *s)
{
    bool quantizes = s->row->op == OP_QUANTIZE;
    int like = quantizes ? 2 : 1;

    if (s->typed.element == IR_NONE && onnx_input(s, like))
        s->typed = (onnx_value){.element = onnx_input(s, like)->dtype,
                                .narrow_bits = s->in.at[like].narrow_bits};
    else if (s->typed.element == IR_NONE)
        s->typed.element = IR_U8;
    if (quantizes != ir_is_integer(s->typed.element))
        onnx_reject(s, "its output cannot be %s", ir_dtype_name(s->typed.element));
    if (s->typed.narrow_bits)
        onnx_add_attr(s, IR_INT("bits", s->typed.narrow_bits));
    if (onnx_dtype(onnx_int(s, "precision", 0)) != IR_NONE)
        onnx_add_attr(s, IR_DTYPE("divide_in", onnx_dtype(onnx_int(s, "precision", 0))));
    onnx_emit_outputs(s);
    if (s->out.count)
        s->out.at[0].narrow_bits = s->typed.narrow_bits;
}
