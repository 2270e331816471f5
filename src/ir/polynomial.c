/* Interning, ranges and ring arithmetic of sizes. */
#include "ir/polynomial.h"

#include <math.h>
#include <string.h>

/* Slices of concats at run-time offsets multiply out to hundreds of terms, but only rarely. */
enum { USUAL_TERMS = 96, MAX_TERMS = 1024 };

/* Nesting can double a length at each step. Every binding walks a size, but never an address. */
enum { LONGEST_SIZE = 1 << 14, LONGEST_ADDRESS = 1 << 20 };

/* Bounds beyond this are widened, so that sums of them stay exact. */
#define LARGEST_BOUND 0x1p56L

typedef struct {
    long double low, high;
} range;

_Noreturn void sym_too_complex(sym_table *t)
{
    t->has_overrun = true;
    error_raise(SW_UNSUPPORTED, "a size is too large or too complex");
}

sym_table *sym_table_new(mem_arena *arena)
{
    sym_table *t = MEM_NEW(arena, sym_table, 1);

    t->arena = t->interned.arena = t->guarded.arena = arena;
    return t;
}

static range range_of(const sym *s)
{
    return (range){s->low == INT64_MIN ? -(long double)INFINITY : (long double)s->low,
                   s->high == INT64_MAX ? (long double)INFINITY : (long double)s->high};
}

static range widen(range r)
{
    return (range){r.low < -LARGEST_BOUND  ? -INFINITY
                   : r.low > LARGEST_BOUND ? LARGEST_BOUND
                                           : r.low,
                   r.high > LARGEST_BOUND    ? INFINITY
                   : r.high < -LARGEST_BOUND ? -LARGEST_BOUND
                                             : r.high};
}

static range multiply_ranges(range a, range b)
{
    range r = {INFINITY, -INFINITY};

    for (int corner = 0; corner < 4; corner++) {
        long double x = corner & 1 ? a.high : a.low, y = corner & 2 ? b.high : b.low;
        long double product = x == 0 || y == 0 ? 0 : x * y;
        r.low = product < r.low ? product : r.low;
        r.high = product > r.high ? product : r.high;
    }
    return widen(r);
}

/* Works out the range, the variables and the length of a polynomial that has atoms. */
static void describe(sym *s)
{
    range sum = {0, 0};

    for (int i = 0; i < s->term_count; i++) {
        const sym_term *term = &s->terms[i];
        range r = widen((range){(long double)term->coefficient, (long double)term->coefficient});
        for (int j = 0; j < term->degree; j++) {
            r = multiply_ranges(r, range_of(term->atom[j]));
            s->variables |= term->atom[j]->variables;
            s->length += term->atom[j]->length;
        }
        sum = (range){sum.low + r.low, sum.high + r.high};
    }
    sum = widen(sum);
    s->low = sum.low < -LARGEST_BOUND ? INT64_MIN : (int64_t)sum.low;
    s->high = sum.high > LARGEST_BOUND ? INT64_MAX : (int64_t)sum.high;
}

const sym *sym_const(sym_table *t, int64_t value)
{
    sym **slot = (sym **)map_slot(&t->interned, &value, sizeof value);

    if (!*slot) {
        sym_term term = {.coefficient = value};
        sym s = {SYM_POLYNOMIAL, t->count++, t, value, value, value, .term_count = value != 0};
        s.terms = mem_copy(t->arena, &term, sizeof term);
        *slot = mem_copy(t->arena, &s, sizeof s);
    }
    return *slot;
}

const sym *sym_atom(sym_table *t, const sym *draft)
{
    if (draft->low == draft->high)
        return sym_const(t, draft->low);

    int64_t length = 1 + (draft->a ? draft->a->length : 0) + (draft->b ? draft->b->length : 0);
    if (length > (draft->variables ? LONGEST_ADDRESS : LONGEST_SIZE))
        sym_too_complex(t);

    intptr_t key[] = {draft->kind, draft->number, (intptr_t)draft->a, (intptr_t)draft->b};
    sym **slot = (sym **)map_slot(&t->interned, key, sizeof key);
    if (!*slot) {
        sym *s = mem_copy(t->arena, draft, sizeof *draft);
        sym_term term = {1, 1, {s}};
        s->id = t->count++;
        s->table = t;
        s->length = length;
        s->term_count = 1;
        s->terms = mem_copy(t->arena, &term, sizeof term);
        *slot = s;
    }
    return *slot;
}

/* A monomial order: negative if a comes before b, that is, if it is the greater. */
static int compare(const sym_term *a, const sym_term *b)
{
    if (a->degree != b->degree)
        return (int)(b->degree - a->degree);
    for (int i = 0; i < a->degree; i++)
        if (a->atom[i] != b->atom[i])
            return a->atom[i]->id - b->atom[i]->id;
    return 0;
}

/* Sorts the terms, joins like ones and drops zeros. Returns how many are left. */
static int normalize(sym_table *t, sym_term *terms, int count)
{
    int kept = 0;

    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && compare(&terms[j - 1], &terms[j]) > 0; j--) {
            sym_term swapped = terms[j];
            terms[j] = terms[j - 1];
            terms[j - 1] = swapped;
        }
    for (int i = 0; i < count;) {
        sym_term sum = terms[i++];
        for (; i < count && compare(&sum, &terms[i]) == 0; i++)
            if (__builtin_add_overflow(sum.coefficient, terms[i].coefficient, &sum.coefficient))
                sym_too_complex(t);
        if (sum.coefficient)
            terms[kept++] = sum;
    }
    return kept;
}

const sym *sym_polynomial(sym_table *t, sym_term *terms, int count)
{
    count = normalize(t, terms, count);
    if (count == 0 || terms[0].degree == 0)
        return sym_const(t, count ? terms[0].coefficient : 0);
    if (count == 1 && terms[0].degree == 1 && terms[0].coefficient == 1)
        return terms[0].atom[0];

    size_t bytes = (size_t)count * sizeof *terms;
    sym **slot = (sym **)map_slot(&t->interned, terms, bytes);
    if (!*slot) {
        sym s = {SYM_POLYNOMIAL, t->count++, t, .term_count = count};
        s.terms = mem_copy(t->arena, terms, bytes);
        describe(&s);
        s.hint = sym_eval(&s, NULL);
        *slot = mem_copy(t->arena, &s, sizeof s);
    }
    return *slot;
}

static sym_term multiply_terms(sym_table *t, const sym_term *a, const sym_term *b)
{
    sym_term product = {.degree = a->degree + b->degree};

    if (product.degree > SYM_MAX_DEGREE ||
        __builtin_mul_overflow(a->coefficient, b->coefficient, &product.coefficient))
        sym_too_complex(t);
    for (int i = 0, j = 0; i + j < product.degree;) {
        bool from_a = j == b->degree || (i < a->degree && a->atom[i]->id < b->atom[j]->id);
        product.atom[i + j] = from_a ? a->atom[i] : b->atom[j];
        from_a ? i++ : j++;
    }
    return product;
}

/* a + the product of the terms of b and c. */
static const sym *multiply_add(const sym *a, const sym *b, const sym_term *c, int c_count)
{
    sym_term room[USUAL_TERMS];
    int count = a->term_count, most = count + b->term_count * c_count;

    if (most > MAX_TERMS)
        sym_too_complex(a->table);

    sym_term *terms = most > USUAL_TERMS ? MEM_NEW(a->table->arena, sym_term, most) : room;
    memcpy(terms, a->terms, (size_t)count * sizeof *terms);
    for (int i = 0; i < b->term_count; i++)
        for (int j = 0; j < c_count; j++)
            terms[count++] = multiply_terms(a->table, &b->terms[i], &c[j]);
    return sym_polynomial(a->table, terms, count);
}

const sym *sym_add(const sym *a, const sym *b)
{
    if (!a->term_count || !b->term_count)
        return a->term_count ? a : b;
    return multiply_add(a, b, &(sym_term){.coefficient = 1}, 1);
}

const sym *sym_sub(const sym *a, const sym *b)
{
    return a == b ? sym_const(a->table, 0) : multiply_add(a, b, &(sym_term){.coefficient = -1}, 1);
}

const sym *sym_mul(const sym *a, const sym *b)
{
    if (sym_is(a, 1) || sym_is(b, 0))
        return b;
    if (sym_is(b, 1) || sym_is(a, 0))
        return a;
    return multiply_add(sym_const(a->table, 0), a, b->terms, b->term_count);
}

const sym *sym_plus(const sym *a, int64_t b)
{
    return sym_add(a, sym_const(a->table, b));
}

const sym *sym_times(const sym *a, int64_t b)
{
    return sym_mul(a, sym_const(a->table, b));
}

static bool divide_term(const sym_term *a, const sym_term *b, sym_term *quotient)
{
    int matched = 0;

    if (!b->coefficient || a->coefficient == INT64_MIN || a->coefficient % b->coefficient)
        return false;
    *quotient = (sym_term){.coefficient = a->coefficient / b->coefficient};
    for (int i = 0; i < a->degree; i++)
        if (matched < b->degree && a->atom[i] == b->atom[matched])
            matched++;
        else
            quotient->atom[quotient->degree++] = a->atom[i];
    return matched == b->degree;
}

void sym_divide_terms(const sym *a, const sym *b, const sym **quotient, const sym **remainder)
{
    sym_term room[USUAL_TERMS], *terms = room, part;
    int count = 0, capacity = USUAL_TERMS;

    /* Taking a term away changes only lesser terms, so the search goes on from its place. */
    for (int i = 0; i < a->term_count;) {
        if (!divide_term(&a->terms[i], &b->terms[0], &part)) {
            i++;
            continue;
        }
        if (count == MAX_TERMS)
            sym_too_complex(a->table);
        terms = mem_grow(a->table->arena, terms, count, &capacity, sizeof *terms);
        terms[count++] = part;
        part.coefficient = -part.coefficient;
        a = multiply_add(a, b, &part, 1);
    }
    *quotient = sym_polynomial(a->table, terms, count);
    *remainder = a;
}

sym_term sym_common_factor(const sym_term *a, const sym_term *b)
{
    uint64_t x = a->coefficient < 0 ? -(uint64_t)a->coefficient : (uint64_t)a->coefficient;
    uint64_t y = b->coefficient < 0 ? -(uint64_t)b->coefficient : (uint64_t)b->coefficient;

    while (y) {
        uint64_t rest = x % y;
        x = y;
        y = rest;
    }

    sym_term common = {.coefficient = (int64_t)x};
    for (int i = 0, j = 0; i < a->degree && j < b->degree;) {
        int order = a->atom[i]->id - b->atom[j]->id;
        if (order == 0)
            common.atom[common.degree++] = a->atom[i];
        i += order <= 0;
        j += order >= 0;
    }
    return common;
}

int64_t sym_floor_div(int64_t a, int64_t b)
{
    if (b == 0)
        return 0;
    if (b == -1)
        return a == INT64_MIN ? INT64_MAX : -a;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Multiplied out, a small value can have huge terms, as the square of a difference has. A sum that
 * wraps is still exact if its value fits, and a rough one tells whether that may be so. */
static __int128_t evaluate_wide(const sym *s, const int64_t *symbols)
{
    const __int128_t largest = (__int128_t)1 << 126;

    if (sym_is_const(s) || s->kind == SYM_SYMBOL || s->kind == SYM_VARIABLE)
        return sym_eval(s, symbols);
    if (s->kind != SYM_POLYNOMIAL) {
        __int128_t a = evaluate_wide(s->a, symbols), b = evaluate_wide(s->b, symbols);
        if (s->kind == SYM_DIV)
            return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
        return (a < b) == (s->kind == SYM_MIN) ? a : b;
    }

    __uint128_t sum = 0;
    long double rough = 0, doubt = 0;
    for (int i = 0; i < s->term_count; i++) {
        __uint128_t product = (__uint128_t)s->terms[i].coefficient;
        long double rough_product = (long double)s->terms[i].coefficient;
        for (int j = 0; j < s->terms[i].degree; j++) {
            __int128_t factor = evaluate_wide(s->terms[i].atom[j], symbols);
            product *= (__uint128_t)factor;
            rough_product *= (long double)factor;
        }
        sum += product;
        rough += rough_product;
        doubt += fabsl(rough_product) * 0x1p-48L;
    }

    __int128_t exact = (__int128_t)sum;
    if (fabsl(rough) - doubt > (long double)largest || exact > largest || exact < -largest)
        return rough < 0 ? -largest : largest;
    return exact;
}

int64_t sym_eval_wide(const sym *s, const int64_t *symbols)
{
    __int128_t value = evaluate_wide(s, symbols);

    return value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : (int64_t)value;
}

static int64_t evaluate(const sym *s, const int64_t *symbols, bool *overflows)
{
    if (sym_is_const(s))
        return s->hint;
    if (s->kind == SYM_SYMBOL)
        return symbols ? symbols[s->number] : s->hint;
    if (s->kind == SYM_VARIABLE)
        return 0;
    if (!symbols && s->kind != SYM_POLYNOMIAL) {
        *overflows |= s->hint == INT64_MIN || s->hint == INT64_MAX;
        return s->hint;
    }
    if (s->kind != SYM_POLYNOMIAL) {
        int64_t a = evaluate(s->a, symbols, overflows), b = evaluate(s->b, symbols, overflows);
        *overflows |= a == INT64_MIN;
        return s->kind == SYM_DIV ? sym_floor_div(a, b) : (a < b) == (s->kind == SYM_MIN) ? a : b;
    }

    int64_t sum = 0;
    for (int i = 0; i < s->term_count; i++) {
        int64_t product = s->terms[i].coefficient;
        for (int j = 0; j < s->terms[i].degree; j++) {
            int64_t factor = evaluate(s->terms[i].atom[j], symbols, overflows);
            *overflows |= __builtin_mul_overflow(product, factor, &product);
        }
        *overflows |= __builtin_add_overflow(sum, product, &sum);
    }
    return sum;
}

int64_t sym_eval(const sym *s, const int64_t *symbols)
{
    bool overflows = false;
    int64_t value = evaluate(s, symbols, &overflows);

    return overflows ? sym_eval_wide(s, symbols) : value;
}
