/* ONNX's elementwise ops that no primitive is. */
#include "ops/onnx/common.h"

/* The operands are cast to the accumulator of the first, so a 16-bit result rounds once. */
const ir_node *ops_lower_pointwise(ir_graph *g, const ir_node *n)
{
    enum { MOST_OPERANDS = 8 };
    const ir_node *operands[MOST_OPERANDS] = {0};
    ir_dtype dtype = ir_accumulator(ops_need_operand(g, n, 0)->dtype);

    ERROR_ASSERT(n->input_count <= MOST_OPERANDS);
    if (ir_int(n, "floats", 0) && !ir_is_float(dtype))
        dtype = IR_F64;
    for (int i = 0; i < n->input_count; i++)
        operands[i] = ops_cast(g, n->in[i], dtype);

    const char *formula = ir_need_attr(n, "formula", IR_ATTR_STRING)->string;
    return ops_cast(g, ops_formula(g, formula, operands), n->dtype);
}

const ir_node *ops_lower_infinite(ir_graph *g, const ir_node *n)
{
    static const char *const formulas[2][2] = {{"x: x < -inf", "x: x == inf"},
                                               {"x: x == -inf", "x: abs(x) == inf"}};

    return ops_formula(
        g, formulas[ir_int(n, "detect_negative", 1) != 0][ir_int(n, "detect_positive", 1) != 0],
        n->in);
}

/* A count outside the type's width leaves only what the sign extends to. */
const ir_node *ops_lower_shift(ir_graph *g, const ir_node *n)
{
    const char *formula = ops_choice(g, n, "direction", "LEFT RIGHT")
                              ? "x k width: k >= 0 & k < width ? shr(x, k) : x < 0 ? -1 : 0"
                              : "x k width: k >= 0 & k < width ? shl(x, k) : 0";

    return OPS_MIXED(g, formula, {n->in[0]}, {n->in[1]}, {.number = 8 * ir_dtype_size(n->dtype)});
}

const ir_node *ops_lower_remainder(ir_graph *g, const ir_node *n)
{
    bool truncates = ir_int(n, "fmod", 0);

    if (truncates || !ir_is_float(n->dtype))
        return ops_emit(g, OP_BINARY, 2, n->in, 1,
                        &IR_STRING("op", truncates ? "mod" : "floor_mod"));
    return ops_formula(
        g, "a b: r = mod(a, b); r == 0 ? (b < 0 ? -0 : 0) : (r < 0) != (b < 0) ? r + b : r", n->in);
}

static bool is_number(const ir_node *x, double number)
{
    const ir_tensor *value =
        ops_is(x, OP_CONST) ? ir_need_attr(x, "value", IR_ATTR_TENSOR)->tensor : NULL;

    return value && !value->rank && ir_load_float(value->dtype, value->data, 0) == number;
}

const ir_node *ops_lower_power(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *exponent = n->in[1];
    ir_dtype dtype = ir_accumulator(x->dtype);

    if (ir_is_integer(dtype) && exponent->dtype != dtype)
        dtype = ir_is_float(exponent->dtype) ? IR_F64 : IR_I64;
    x = ops_cast(g, x, dtype);
    if (is_number(exponent, 2) || is_number(exponent, 3))
        return ops_cast(g, OPS_FORMULA(g, is_number(exponent, 2) ? "x: x * x" : "x: x * x * x", x),
                        n->dtype);

    /* The primitive gives 0 for every negative power of an integer. */
    const char *formula =
        ir_is_float(dtype) ? "x k: pow(x, k)" : "x k: pow(x, k < 0 & abs(x) == 1 ? k & 1 : k)";
    return ops_cast(g, OPS_FORMULA(g, formula, x, ops_cast(g, exponent, dtype)), n->dtype);
}

const ir_node *ops_lower_gated_gelu(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]), *value = ops_operand(n, 1);

    x = ops_emit(g, OP_GELU, 1, &x, 1,
                 &IR_INT("approximate", ops_choice(g, n, "approximate", "none tanh")));
    if (value) {
        ops_need_same_shape(g, n, x, value);
        x = ops_binary(g, OP_MUL, x, ops_widen(g, value));
    }
    return ops_cast(g, x, n->dtype);
}

const ir_node *ops_lower_dropout(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_need_operand(g, n, 0);
    const ir_node *ratio = ops_as_scalar(g, n, ops_operand(n, 1), "the ratio");
    const ir_node *trains = ops_as_scalar(g, n, ops_operand(n, 2), "training_mode");

    if (trains) {
        const ir_node *keeps_all =
            ratio ? OPS_FORMULA(g, "ratio trains: not(trains) | ratio == 0", ratio, trains)
                  : ops_unary(g, OP_NOT, trains);
        ops_check_as(g, SW_UNSUPPORTED, keeps_all, "the engine lacks Dropout in training mode", 0,
                     NULL, 0);
    }
    return ir_int(n, "result", 0) ? ops_filled(g, IR_BOOL, 1, &x->shape) : x;
}
