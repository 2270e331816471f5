/* Symbols, the questions asked about them, and the guards that the answers leave. */
#include "ir/polynomial.h"

static void guard(const sym *value, sym_relation relation)
{
    sym_table *t = value->table;
    intptr_t key[] = {(intptr_t)value, relation};
    void **known = map_slot(&t->guarded, key, sizeof key);

    ERROR_ASSERT(!value->variables);
    if (!*known) {
        *known = t;
        VEC_PUSH(t->arena, &t->guards, (sym_guard){value, relation});
    }
}

void sym_add_guard(sym_guard given)
{
    guard(given.value, given.relation);
}

static const sym *symbol(sym_table *t, int input, int index, bool is_element, int64_t hint)
{
    int key[] = {input, index, is_element};
    const sym *s = map_get(&t->interned, key, sizeof key);

    if (s)
        return s;

    bool is_usual = !is_element && hint >= 1 && hint <= INT32_MAX;
    sym draft = {SYM_SYMBOL, .hint = hint, is_usual ? 1 : INT64_MIN,
                 is_usual ? INT32_MAX : INT64_MAX, .number = t->symbols.count};
    s = sym_atom(t, &draft);
    VEC_PUSH(t->arena, &t->symbols, (sym_source){s, input, index, is_element, NULL});
    if (is_usual && !t->pins) {
        guard(sym_plus(s, -1), SYM_NOT_NEGATIVE);
        guard(sym_sub(sym_const(t, INT32_MAX), s), SYM_NOT_NEGATIVE);
    } else if (!is_element || t->pins) {
        s = sym_const(t, sym_ask_value(s));
    }
    *map_slot(&t->interned, key, sizeof key) = (void *)s;
    return s;
}

const sym *sym_dimension(sym_table *t, int input, int axis, int64_t hint)
{
    return symbol(t, input, axis, false, hint);
}

const sym *sym_element(sym_table *t, int input, int index, int64_t hint)
{
    return symbol(t, input, index, true, hint);
}

/* Whether s mentions the symbol, be it through a `same`; or with NULL, any symbol that has one. */
static bool mentions(const sym *s, const sym *wanted)
{
    if (s->kind == SYM_SYMBOL) {
        const sym *same = s->table->symbols.at[s->number].same;
        return s == wanted || (same && (!wanted || mentions(same, wanted)));
    }
    if (s->kind != SYM_POLYNOMIAL)
        return mentions(s->a, wanted) || (s->b && mentions(s->b, wanted));
    for (int i = 0; i < s->term_count; i++)
        for (int j = 0; j < s->terms[i].degree; j++)
            if (mentions(s->terms[i].atom[j], wanted))
                return true;
    return false;
}

void sym_add_same(int number, const sym *same)
{
    sym_source *source = &same->table->symbols.at[number];

    if (mentions(same, source->symbol))
        error_raise(SW_INVALID_ARGUMENT, "s%d is defined by itself", number);
    if (same->hint != source->symbol->hint)
        error_raise(SW_INVALID_ARGUMENT, "s%d is not the same as a size with another hint", number);
    source->same = same;
    same->table->equalities++;
}

const sym *sym_resolve(const sym *s)
{
    if (!s->table->equalities || !mentions(s, NULL))
        return s;
    if (s->kind == SYM_SYMBOL)
        return sym_resolve(s->table->symbols.at[s->number].same);
    if (s->kind == SYM_VARIABLE)
        return sym_variable(s->number, sym_resolve(s->a));
    if (s->kind != SYM_POLYNOMIAL) {
        const sym *a = sym_resolve(s->a), *b = sym_resolve(s->b);
        return s->kind == SYM_DIV   ? sym_div(a, b)
               : s->kind == SYM_MIN ? sym_min(a, b)
                                    : sym_max(a, b);
    }

    const sym *sum = sym_const(s->table, 0);
    for (int i = 0; i < s->term_count; i++) {
        const sym *product = sym_const(s->table, s->terms[i].coefficient);
        for (int j = 0; j < s->terms[i].degree; j++)
            product = sym_mul(product, sym_resolve(s->terms[i].atom[j]));
        sum = sym_add(sum, product);
    }
    return sum;
}

/* Solves zero = 0 for one symbol, if it can. Dimensions have ranges, so elements go first. */
static void learn(const sym *zero)
{
    sym_table *t = zero->table;
    sym_source *best = NULL;
    const sym *solution = NULL;

    for (int i = 0; i < zero->term_count; i++) {
        const sym_term *term = &zero->terms[i];
        if (term->degree != 1 || term->atom[0]->kind != SYM_SYMBOL)
            continue;

        const sym *s = term->atom[0], *rest = sym_sub(sym_times(s, term->coefficient), zero);
        const sym *value = sym_exact_div(rest, sym_const(t, term->coefficient));
        sym_source *source = &t->symbols.at[s->number];
        if (value && !mentions(value, s) && (!best || source->is_element >= best->is_element)) {
            best = source;
            solution = value;
        }
    }
    if (best) {
        best->same = solution;
        t->equalities++;
    }
}

bool sym_ask_eq(const sym *a, const sym *b)
{
    if (a == b)
        return true;
    a = sym_resolve(a);
    b = sym_resolve(b);
    if (a == b || a->high < b->low || b->high < a->low)
        return a == b;

    const sym *difference = sym_sub(a, b);
    if (difference->low > 0 || difference->high < 0)
        return false;
    guard(difference, a->hint == b->hint ? SYM_IS_ZERO : SYM_NOT_ZERO);
    if (a->hint == b->hint)
        learn(difference);
    return a->hint == b->hint;
}

bool sym_ask_le(const sym *a, const sym *b)
{
    a = sym_resolve(a);
    b = sym_resolve(b);
    if (a->high <= b->low || a->low > b->high)
        return a->high <= b->low;

    const sym *margin = a->hint <= b->hint ? sym_sub(b, a) : sym_plus(sym_sub(a, b), -1);
    if (!sym_known_le(sym_const(a->table, 0), margin))
        guard(margin, SYM_NOT_NEGATIVE);
    return a->hint <= b->hint;
}

int64_t sym_ask_value(const sym *s)
{
    sym_ask_eq(s, sym_const(s->table, s->hint));
    return s->hint;
}

bool sym_guards_hold(const sym_table *t, const int64_t *symbols)
{
    for (int i = 0; i < t->guards.count; i++) {
        int64_t value = sym_eval(t->guards.at[i].value, symbols);
        sym_relation relation = t->guards.at[i].relation;
        if (relation == SYM_NOT_NEGATIVE ? value < 0 : (value == 0) != (relation == SYM_IS_ZERO))
            return false;
    }
    return true;
}
