/* The math functions, in the vector IR, for VIR_F32 and VIR_F64. They count on subnormals being
 * flushed. docs/numerics.md has their error limits. */
#ifndef KERNEL_MATH_H
#define KERNEL_MATH_H

#include "kernel/math_tables.h"
#include "kernel/vir.h"
#include "ops/ops.h"

typedef vir_ref kernel_function(vir_builder *b, vir_ref x);

/* math_exp.c */
kernel_function kernel_exp, kernel_expm1, kernel_sigmoid, kernel_sinh, kernel_cosh, kernel_tanh;
kernel_function kernel_erf, kernel_erfc;

/* math_log.c */
kernel_function kernel_log, kernel_log1p, kernel_asinh, kernel_acosh, kernel_atanh;
vir_ref kernel_pow(vir_builder *b, vir_ref x, vir_ref y);

/* math_trig.c */
kernel_function kernel_sin, kernel_cos, kernel_tan, kernel_asin, kernel_acos, kernel_atan;
vir_ref kernel_atan2(vir_builder *b, vir_ref y, vir_ref x);

/* math.c, with what the others share. */
kernel_function kernel_rsqrt, kernel_lgamma, kernel_digamma, kernel_ndtri;
vir_ref kernel_fmod(vir_builder *b, vir_ref x, vir_ref y);

const kernel_math_tables *kernel_tables_for(const vir_builder *b, vir_ref x);

/* A number whose last bit has the value 1. Adding it rounds a small x to an integer, which the low
 * bits of the sum then hold. */
double kernel_rounder(const kernel_math_tables *t);

/* The terms of p(scale * x) from the power `first` up, divided by x to that power. scale is a power
 * of two, of either sign. */
vir_ref kernel_horner(vir_builder *b, const kernel_polynomial *p, int first, double scale,
                      vir_ref x);

/* `usual`, but one lane at a time by the C library where `rare` holds. op is SIN, COS or TAN,
 * which ignore y, or MOD or POW. */
vir_ref kernel_libm_where(vir_builder *b, ops_id op, vir_ref rare, vir_ref x, vir_ref y,
                          vir_ref usual);

#endif
