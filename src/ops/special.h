/* Functions that libm lacks, or lacks in a form that is safe on any thread. The interpreter and
 * the kernels both call them. */
#ifndef OPS_SPECIAL_H
#define OPS_SPECIAL_H

double ops_lgamma(double x);
double ops_digamma(double x); /* Minus infinity at zero, and NaN at the other poles. */
double ops_ndtri(double p);   /* The quantile function of the standard normal distribution. */

#endif
