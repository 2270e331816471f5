/* Symbolic sizes: integer polynomials over symbols, floor quotients, minima and maxima.
 *
 * Expressions are canonical and interned, so equal pointers mean equal values. Each knows its
 * range, and its hint: its value in the run that caused the compilation. A question that algebra
 * cannot settle is answered from the hints and recorded as a guard. */
#ifndef IR_SYM_H
#define IR_SYM_H

#include "base/map.h"

typedef struct sym sym;
typedef struct sym_table sym_table;

typedef enum {
    SYM_POLYNOMIAL, /* Of the kinds below, which are its atoms. A constant has no atom. */
    SYM_SYMBOL,
    SYM_VARIABLE, /* A loop index, or other value that only a kernel knows. */
    SYM_DIV,
    SYM_MIN,
    SYM_MAX,
} sym_kind;

enum { SYM_MAX_DEGREE = 12 };

/* No tensor is this large, but a term of a small size may be, as in a product of remainders. */
#define SYM_HUGE_TERM (INT64_C(1) << 48)

typedef struct {
    int64_t coefficient;
    int64_t degree;
    const sym *atom[SYM_MAX_DEGREE]; /* Ordered by id; the rest NULL. */
} sym_term;

struct sym {
    sym_kind kind;
    int id;
    sym_table *table;
    int64_t hint, low, high; /* INT64_MIN and INT64_MAX stand for no bound. */
    uint64_t variables;      /* Bit n % 64 is set if variable number n occurs. */
    int number;       /* Of a symbol: its place in table->symbols. Of a variable: as given. */
    const sym *a, *b; /* Operands. For a variable, a is its limit. */
    int term_count;   /* Of a polynomial; 0 for the constant 0. */
    const sym_term *terms;
    int64_t length; /* In atoms, as a tree: what one walk over it costs. */
};

/* Where a run finds a symbol's value. */
typedef struct {
    const sym *symbol;
    int input;
    int index;       /* An axis of that input, */
    bool is_element; /* or an element of its data. */
    const sym *same; /* What guards have shown it to equal, or NULL. */
} sym_source;

typedef enum { SYM_IS_ZERO, SYM_NOT_ZERO, SYM_NOT_NEGATIVE } sym_relation;

typedef struct {
    const sym *value;
    sym_relation relation;
} sym_guard;

struct sym_table {
    mem_arena *arena;
    VEC(sym_source) symbols;
    VEC(sym_guard) guards;
    int equalities; /* How many symbols have a `same`. */
    int count;
    bool pins;        /* Every symbol is guarded to its hint, and comes back as a constant. */
    bool has_overrun; /* Some size was too complex, which it may not be if pinned. */
    map interned, guarded;
};

sym_table *sym_table_new(mem_arena *arena);
_Noreturn void sym_too_complex(sym_table *t); /* Sets has_overrun. */

const sym *sym_const(sym_table *t, int64_t value);

/* The symbol for a source, made on first use. A dimension ranges from 1 to INT32_MAX; one outside
 * that range is guarded and comes back as a constant. An element may have any value. */
const sym *sym_dimension(sym_table *t, int input, int axis, int64_t hint);
const sym *sym_element(sym_table *t, int input, int index, int64_t hint);

/* Ranges from 0 to limit - 1, and must not be asked about. Whatever divides an expression with a
 * variable is taken to be positive. */
const sym *sym_variable(int number, const sym *limit);

/* Arithmetic raises SW_UNSUPPORTED if a coefficient, the degree or the length overflows. The
 * minimum or maximum of long operands without variables is a question, and so leaves a guard. */
const sym *sym_add(const sym *a, const sym *b);
const sym *sym_sub(const sym *a, const sym *b);
const sym *sym_mul(const sym *a, const sym *b);
const sym *sym_div(const sym *a, const sym *b); /* Rounds down; by zero gives zero. */
const sym *sym_mod(const sym *a, const sym *b); /* a - b * div(a, b) */
const sym *sym_min(const sym *a, const sym *b);
const sym *sym_max(const sym *a, const sym *b);
const sym *sym_plus(const sym *a, int64_t b);
const sym *sym_times(const sym *a, int64_t b);
const sym *sym_ceil_div(const sym *a, const sym *b); /* For b > 0. */

/* a / b if algebra shows that it leaves no remainder, or else NULL. */
const sym *sym_exact_div(const sym *a, const sym *b);

static inline bool sym_is_const(const sym *s)
{
    return s->low == s->high && !s->variables;
}
static inline bool sym_is(const sym *s, int64_t value)
{
    return sym_is_const(s) && s->low == value;
}

/* Whether algebra alone shows a <= b. */
bool sym_known_le(const sym *a, const sym *b);

/* Questions. Each records the guard under which its answer holds. An op that rejects its input on
 * the wrong answer thereby has a requirement: a run that breaks it compiles again and gets the
 * op's own message. */
bool sym_ask_eq(const sym *a, const sym *b);
bool sym_ask_le(const sym *a, const sym *b);
int64_t sym_ask_value(const sym *s); /* For axes and the like: each value is a new variant. */

/* For the text form: records a guard as it stands, and learns nothing from it. */
void sym_add_guard(sym_guard given);

/* Likewise gives the symbol of that number its `same`. Refuses one that cannot be. */
void sym_add_same(int number, const sym *same);

/* s with each symbol replaced by its `same`. */
const sym *sym_resolve(const sym *s);

/* symbols has a value for each of table->symbols, or is NULL for the hints. These two do not raise,
 * are safe on any thread once the table is complete, and saturate if the value overflows,
 * though not if only its terms do. */
int64_t sym_eval(const sym *s, const int64_t *symbols);
bool sym_guards_hold(const sym_table *t, const int64_t *symbols);

/* The value with every symbol at one typical size: for choices that must not follow the hints. */
double sym_typical(const sym *s);

/* Such as "2*s0*s1+div(s2,4)-1", with min(a,b) and max(a,b); symbol n is "sn", variable n "in". */
void sym_print(mem_text *out, const sym *s);

#endif
