/* Quotients, minima and maxima of sizes, and what can be proved about them. */
#include "base/numbers.h"
#include "ir/polynomial.h"

#include <inttypes.h>
#include <math.h>

enum { PROOF_DEPTH = 10, TYPICAL_SIZE = 128, LONGEST_EXTREME = 100 };

const sym *sym_variable(int number, const sym *limit)
{
    int64_t high = limit->high == INT64_MAX ? INT64_MAX : base_max(limit->high, 1) - 1;
    sym draft = {SYM_VARIABLE, .high = high, .number = number, .a = limit};

    draft.variables = (uint64_t)1 << (number % 64) | limit->variables;
    return sym_atom(limit->table, &draft);
}

/* Variables occur only in the indices of tensors that are not empty, whose sizes are positive. */
static bool divides_by_positive(const sym *a, const sym *b)
{
    return b->low > 0 || (a->variables && !sym_is_const(b));
}

static bool not_negative(const sym *d, int depth);

/* Whether factor * atom + rest is never negative, by putting a bound in the atom's place. */
static bool bounded_through(const sym *atom, const sym *factor, const sym *rest, int depth)
{
    bool rises = not_negative(factor, depth);

    if (!rises && !not_negative(sym_times(factor, -1), depth))
        return false;

    const sym *bound = NULL;
    switch (atom->kind) {
    case SYM_VARIABLE: bound = rises ? sym_const(atom->table, 0) : sym_plus(atom->a, -1); break;
    case SYM_DIV: {
        /* b * div(a, b) lies between a - b + 1 and a; and an integer d >= 0 if b * d + b > 0. */
        if (!divides_by_positive(atom->a, atom->b))
            break;
        const sym *multiple = rises ? sym_plus(sym_sub(atom->a, atom->b), 1) : atom->a;
        const sym *share = sym_exact_div(factor, atom->b);
        if (!share)
            rest = sym_plus(sym_mul(sym_plus(rest, 1), atom->b), -1);
        return not_negative(sym_add(sym_mul(share ? share : factor, multiple), rest), depth);
    }
    case SYM_MIN:
    case SYM_MAX: {
        bool needs_both = rises == (atom->kind == SYM_MIN);
        if (not_negative(sym_add(sym_mul(factor, atom->a), rest), depth) != needs_both)
            return !needs_both;
        bound = atom->b;
        break;
    }
    default:
        if (rises && atom->low != INT64_MIN)
            bound = sym_const(atom->table, atom->low);
    }
    return bound && not_negative(sym_add(sym_mul(factor, bound), rest), depth);
}

/* Proofs multiply, so they leave alone what might then overflow. */
static bool is_modest(const sym *d)
{
    for (int i = 0; i < d->term_count; i++)
        if (d->terms[i].degree > SYM_MAX_DEGREE / 2 || d->terms[i].coefficient > INT32_MAX ||
            d->terms[i].coefficient < -INT32_MAX)
            return false;
    return d->term_count <= 12;
}

static bool not_negative(const sym *d, int depth)
{
    if (d->low >= 0)
        return true;
    if (d->hint < 0 || depth == 0 || !is_modest(d))
        return false;

    /* An atom is younger than its operands, so the youngest goes first, but symbols last. */
    const sym *atom = d->terms[0].atom[0];
    for (int i = 0; i < d->term_count; i++)
        for (int j = 0; j < d->terms[i].degree; j++) {
            const sym *other = d->terms[i].atom[j];
            int order = (atom->kind == SYM_SYMBOL) - (other->kind == SYM_SYMBOL);
            if (order > 0 || (order == 0 && other->id > atom->id))
                atom = other;
        }
    if ((atom->kind >= SYM_VARIABLE && !is_modest(atom->a)) ||
        (atom->kind >= SYM_DIV && !is_modest(atom->b)))
        return false;

    const sym *factor, *rest;
    sym_divide_terms(d, atom, &factor, &rest);
    return bounded_through(atom, factor, rest, depth - 1);
}

bool sym_known_le(const sym *a, const sym *b)
{
    if (a == b || a->high <= b->low)
        return true;
    return a->hint <= b->hint && is_modest(a) && is_modest(b) &&
           not_negative(sym_sub(b, a), PROOF_DEPTH);
}

const sym *sym_exact_div(const sym *a, const sym *b)
{
    const sym *quotient, *remainder;

    if (sym_is(b, 0))
        return NULL;
    if (sym_is(b, 1))
        return a;
    sym_divide_terms(a, b, &quotient, &remainder);
    return sym_is(remainder, 0) ? quotient : NULL;
}

static bool is_below(const sym *a, const sym *limit)
{
    return sym_known_le(sym_const(a->table, 0), a) && sym_known_le(a, sym_plus(limit, -1));
}

static bool is_saturated(const sym *s)
{
    return s->hint == INT64_MIN || s->hint == INT64_MAX;
}

static const sym *quotient_atom(const sym *a, const sym *b)
{
    sym draft = {SYM_DIV, .hint = sym_floor_div(a->hint, b->hint), INT64_MIN, INT64_MAX, .a = a, b};
    int64_t least = base_max(b->low, 1);

    if (is_saturated(a) || is_saturated(b))
        draft.hint = sym_eval_wide(&draft, NULL);
    draft.variables = a->variables | b->variables;
    if (b->low >= 0 || divides_by_positive(a, b)) {
        if (a->low != INT64_MIN)
            draft.low = sym_is_const(b) || a->low < 0 ? sym_floor_div(a->low, least) : 0;
        if (a->high != INT64_MAX)
            draft.high = sym_is_const(b) || a->high > 0 ? sym_floor_div(a->high, least) : 0;
    }
    return sym_atom(a->table, &draft);
}

/* The rule below for a b of several terms, where g is the stride of one of a's variables. */
static const sym *cancel_stride(const sym *a, const sym *b)
{
    for (int i = 0; i < a->term_count; i++)
        for (int j = 0; j < a->terms[i].degree; j++) {
            const sym *g, *x, *r, *n;
            if (!a->terms[i].atom[j]->variables)
                continue;
            sym_divide_terms(a, a->terms[i].atom[j], &g, &r);
            if (g->variables || g->low < 1 || sym_is(g, 1) || !(n = sym_exact_div(b, g)))
                continue;
            sym_divide_terms(a, g, &x, &r);
            if (is_below(r, g))
                return sym_div(x, n);
        }
    return NULL;
}

/* For a positive b, and an a that has no multiple of b left among its terms. */
static const sym *divide_remainder(const sym *a, const sym *b)
{
    if (sym_is_const(a) && sym_is_const(b))
        return sym_const(a->table, sym_floor_div(a->low, b->low));
    if (is_below(a, b))
        return sym_const(a->table, 0);
    if (a->kind == SYM_DIV && divides_by_positive(a->a, a->b) && is_modest(a->b) && is_modest(b))
        return sym_div(a->a, sym_mul(a->b, b));

    /* div(g * x + r, g * n) is div(x, n) if r is below g. */
    for (int i = 0; i < a->term_count && b->term_count == 1; i++) {
        sym_term common = sym_common_factor(&a->terms[i], &b->terms[0]);
        const sym *g = sym_polynomial(a->table, &common, 1), *x, *r;
        if (sym_is(g, 1) || g->low < 0)
            continue;
        sym_divide_terms(a, g, &x, &r);
        if (sym_is(r, 0) || is_below(r, g))
            return sym_div(x, sym_exact_div(b, g));
    }

    const sym *cancelled = b->term_count > 1 ? cancel_stride(a, b) : NULL;
    return cancelled ? cancelled : quotient_atom(a, b);
}

const sym *sym_div(const sym *a, const sym *b)
{
    if (sym_is_const(a) && sym_is_const(b))
        return sym_const(a->table, sym_floor_div(a->low, b->low));
    if (sym_is(a, 0) || sym_is(b, 1))
        return a;
    if (sym_is(b, 0))
        return b;
    if (b->high < 0)
        return sym_div(sym_times(a, -1), sym_times(b, -1));
    if (!divides_by_positive(a, b))
        return quotient_atom(a, b);

    /* Proofs are slow, and the layers of a model ask for the same quotients. */
    const sym *key[] = {a, b}, *quotient = map_get(&a->table->interned, key, sizeof key), *rest;
    if (quotient)
        return quotient;
    sym_divide_terms(a, b, &quotient, &rest);
    if (!sym_is(rest, 0))
        quotient = sym_add(quotient, divides_by_positive(rest, b) ? divide_remainder(rest, b)
                                                                  : quotient_atom(rest, b));
    *map_slot(&a->table->interned, key, sizeof key) = (void *)quotient;
    return quotient;
}

const sym *sym_mod(const sym *a, const sym *b)
{
    return sym_sub(a, sym_mul(b, sym_div(a, b)));
}

const sym *sym_ceil_div(const sym *a, const sym *b)
{
    return sym_div(sym_plus(sym_add(a, b), -1), b);
}

static const sym *extreme(sym_kind kind, const sym *a, const sym *b)
{
    int64_t (*pick)(int64_t, int64_t) = kind == SYM_MIN ? base_min : base_max;

    if (sym_known_le(a, b))
        return kind == SYM_MIN ? a : b;
    if (sym_known_le(b, a))
        return kind == SYM_MIN ? b : a;

    /* Each slice of a slice would name the size twice. A guard ends that doubling. */
    if (a->length + b->length > LONGEST_EXTREME && !a->variables && !b->variables)
        return sym_ask_le(a, b) == (kind == SYM_MIN) ? a : b;

    bool in_order = sym_is_const(b) || (!sym_is_const(a) && a->id < b->id);
    sym draft = {kind, .hint = pick(a->hint, b->hint), pick(a->low, b->low),
                 pick(a->high, b->high)};
    draft.variables = a->variables | b->variables;
    draft.a = in_order ? a : b;
    draft.b = in_order ? b : a;
    return sym_atom(a->table, &draft);
}

const sym *sym_min(const sym *a, const sym *b)
{
    return extreme(SYM_MIN, a, b);
}

const sym *sym_max(const sym *a, const sym *b)
{
    return extreme(SYM_MAX, a, b);
}

double sym_typical(const sym *s)
{
    switch (s->kind) {
    case SYM_SYMBOL: return TYPICAL_SIZE;
    case SYM_VARIABLE: return sym_typical(s->a) / 2;
    case SYM_DIV: return floor(sym_typical(s->a) / fmax(sym_typical(s->b), 1));
    case SYM_MIN: return fmin(sym_typical(s->a), sym_typical(s->b));
    case SYM_MAX: return fmax(sym_typical(s->a), sym_typical(s->b));
    default: break;
    }

    double sum = 0;
    for (int i = 0; i < s->term_count; i++) {
        double product = (double)s->terms[i].coefficient;
        for (int j = 0; j < s->terms[i].degree; j++)
            product *= sym_typical(s->terms[i].atom[j]);
        sum += product;
    }
    return sum;
}

static void print_term(mem_text *out, const sym_term *term, bool is_first)
{
    bool is_unit = term->degree && (term->coefficient == 1 || term->coefficient == -1);

    if (is_unit)
        mem_text_format(out, "%s", term->coefficient < 0 ? "-" : is_first ? "" : "+");
    else
        mem_text_format(out, is_first ? "%" PRId64 : "%+" PRId64, term->coefficient);
    for (int i = 0; i < term->degree; i++) {
        if (i || !is_unit)
            mem_text_add(out, "*", 1);
        sym_print(out, term->atom[i]);
    }
}

void sym_print(mem_text *out, const sym *s)
{
    if (s->kind == SYM_SYMBOL || s->kind == SYM_VARIABLE) {
        mem_text_format(out, "%c%d", s->kind == SYM_SYMBOL ? 's' : 'i', s->number);
    } else if (s->kind != SYM_POLYNOMIAL) {
        mem_text_add(out, s->kind == SYM_DIV ? "div(" : s->kind == SYM_MIN ? "min(" : "max(", 4);
        sym_print(out, s->a);
        mem_text_add(out, ",", 1);
        sym_print(out, s->b);
        mem_text_add(out, ")", 1);
    } else {
        if (!s->term_count)
            mem_text_add(out, "0", 1);
        for (int i = 0; i < s->term_count; i++)
            print_term(out, &s->terms[i], i == 0);
    }
}
