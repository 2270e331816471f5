/* The constants of the math functions, which are all that tells float32's from float64's.
 * tools/math_tables.py derives them. */
#ifndef KERNEL_MATH_TABLES_H
#define KERNEL_MATH_TABLES_H

typedef struct {
    int count;
    double at[25]; /* Lowest power first. */
} kernel_polynomial;

typedef struct {
    kernel_polynomial above, below;
} kernel_ratio;

/* Every polynomial but the numerator of erf is exactly 1 at 0. */
typedef struct {
    int fraction_bits, bias;
    double ln2[2], half_pi[3]; /* Each is the sum of its parts. */
    double short_ln2;          /* So few bits that its product with an exponent is exact. */
    double erf_end;            /* The x at which erf(x) rounds to 1. */

    kernel_polynomial exp;   /* exp(r), from -ln2 / 2 to ln2. */
    kernel_polynomial expm1; /* expm1(r) / r, likewise. */
    kernel_polynomial tanh;  /* expm1(r) / r, from -ln2 / 2 to ln2 / 2. */
    kernel_polynomial log;   /* log(1 + f) / f, for 1 + f from sqrt(1/2) to sqrt(2). */
    kernel_polynomial sin;   /* sin(x) / x, in x^2, for x up to 0.8. */
    kernel_polynomial cos;   /* cos(x), likewise. */
    kernel_polynomial asin;  /* asin(x) / x, in x^2, for x up to 1/2. */
    kernel_polynomial atan;  /* atan(x) / x, in x^2, for x up to 1. */
    kernel_polynomial gauss; /* 2^(-r / short_ln2), from -ln2 / 2 to ln2 / 2. */
    kernel_ratio erf;        /* erf(x) / x / erfc(x), up to erf_end, where `below` is 0. */
    kernel_ratio erfc;       /* erfc(x) 2^(x^2 / short_ln2), from 0 until erfc underflows. */
} kernel_math_tables;

extern const kernel_math_tables kernel_tables_f32, kernel_tables_f64;

/* The pow of float32 works in float64, to about 35 bits and 28 bits. */
extern const kernel_polynomial kernel_pow_log2; /* log2(1 + f) / f */
extern const kernel_polynomial kernel_pow_exp2; /* 2^r, from -1/2 to 1/2. */

#endif
