/* The canonical form of sizes, for the files that implement sym.h. An atom's `terms` are those of
 * the polynomial that is just that atom. */
#ifndef IR_POLYNOMIAL_H
#define IR_POLYNOMIAL_H

#include "ir/sym.h"

/* Interns an atom. The draft has its kind, number, operands, hint and range. */
const sym *sym_atom(sym_table *t, const sym *draft);

/* The sum of the terms, which it reorders. */
const sym *sym_polynomial(sym_table *t, sym_term *terms, int count);

/* a = b * quotient + remainder, by long division. b may be 0, as the variable of a loop of one
 * step is; then so is the quotient. */
void sym_divide_terms(const sym *a, const sym *b, const sym **quotient, const sym **remainder);

/* The greatest term that divides both. */
sym_term sym_common_factor(const sym_term *a, const sym_term *b);

int64_t sym_floor_div(int64_t a, int64_t b);

/* sym_eval by the slow way, on which no operand saturates at 64 bits. s may be a draft. */
int64_t sym_eval_wide(const sym *s, const int64_t *symbols);

#endif
