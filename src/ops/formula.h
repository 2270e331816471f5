/* Elementwise lowerings, written as algebra:
 *
 *     ops_formula(g, "x alpha: x > 0 ? x : x * alpha", operands)
 *
 * The names before the colon stand for the operands, which broadcast. Statements follow, separated
 * by semicolons; each is an expression, or `name = expression`. Expressions have C's syntax and
 * precedence for ?: | & == != < <= > >= + - * / and unary minus. A call names an elementwise
 * primitive. Numbers, `inf` and the result of cast(x) have the dtype of the first operand.
 *
 * Each operator is one primitive, so a formula rounds exactly as it is written. */
#ifndef OPS_FORMULA_H
#define OPS_FORMULA_H

#include "ops/build.h"

/* The value of the last statement. */
const ir_node *ops_formula(ir_graph *g, const char *text, const ir_node *const *operands);

/* What the name of operand number `which` stands for after the last statement. */
const ir_node *ops_formula_operand(ir_graph *g, const char *text, const ir_node *const *operands,
                                   int which);

/* ops_formula with its operands listed in place. */
#define OPS_FORMULA(g, text, ...) ops_formula(g, text, (const ir_node *const[]){__VA_ARGS__})

#endif
