/* Symbolic sizes against plain integer arithmetic, on random expressions. With an argument, it runs
 * so many rounds. */
#include "graphs.h"

#include <stdlib.h>

/* Two dimensions, an element, and two variables whose limits are the dimensions. */
enum { SYMBOLS = 3, LEAVES = 5, POINTS = 24, ROUNDS = 1500 };

/* An expression and its true value at each point. Point 0 is that of the hints. */
typedef struct {
    const sym *s;
    int64_t at[POINTS];
} sample;

typedef struct {
    sym_table *table;
    int64_t point[POINTS][LEAVES];
    const sym *leaf[LEAVES];
} world;

static int64_t floor_div(int64_t a, int64_t b)
{
    return b ? (int64_t)floor((double)a / (double)b) : 0;
}

static world new_world(mem_arena *arena)
{
    world w = {sym_table_new(arena)};

    for (int p = 0; p < POINTS; p++) {
        int64_t *point = w.point[p];

        for (int d = 0; d < 2; d++) {
            point[d] = 1 + graphs_random(p % 2 ? 3 : 12);
            point[SYMBOLS + d] = p ? graphs_random(point[d]) : 0;
        }
        point[2] = graphs_random(13) - 6;
    }
    for (int d = 0; d < 2; d++) {
        w.leaf[d] = sym_dimension(w.table, 0, d, w.point[0][d]);
        w.leaf[SYMBOLS + d] = sym_variable(d, w.leaf[d]);
    }
    w.leaf[2] = sym_element(w.table, 1, 0, w.point[0][2]);
    return w;
}

static sample leaf(const world *w, int leaves)
{
    int64_t which = graphs_random(leaves + 2), constant = graphs_random(10) - 3;
    sample x = {which < leaves ? w->leaf[which] : sym_const(w->table, constant)};

    for (int p = 0; p < POINTS; p++)
        x.at[p] = which < leaves ? w->point[p][which] : constant;
    return x;
}

static int64_t plain(int64_t op, int64_t a, int64_t b)
{
    const int64_t results[] = {a + b,
                               a - b,
                               a * b,
                               a < b ? a : b,
                               a > b ? a : b,
                               floor_div(a, b),
                               a - b * floor_div(a, b)};

    return results[op];
}

static sample expression(const world *w, int leaves, int depth)
{
    static const sym *(*const ops[])(const sym *, const sym *) = {
        sym_add, sym_sub, sym_mul, sym_min, sym_max, sym_div, sym_mod};

    if (depth == 0 || graphs_random(6) == 0)
        return leaf(w, leaves);

    int64_t op = graphs_random(BASE_COUNT(ops));
    sample a = expression(w, leaves, depth - 1), b = expression(w, leaves, depth - 1), x;

    /* Index arithmetic divides only by sizes, which are positive where there is an index. */
    while (ops[op] == sym_div || ops[op] == sym_mod) {
        if (!b.s->variables && (!a.s->variables || b.s->low > 0))
            break;
        b = expression(w, 2, 1);
    }
    x.s = ops[op](a.s, b.s);
    for (int p = 0; p < POINTS; p++)
        x.at[p] = plain(op, a.at[p], b.at[p]);
    return x;
}

/* Unlike sym_eval, it knows the variables. */
static int64_t value_at(const sym *s, const int64_t *point)
{
    int64_t sum = 0;

    switch (s->kind) {
    case SYM_SYMBOL: return point[s->number];
    case SYM_VARIABLE: return point[SYMBOLS + s->number];
    case SYM_MIN: return plain(3, value_at(s->a, point), value_at(s->b, point));
    case SYM_MAX: return plain(4, value_at(s->a, point), value_at(s->b, point));
    case SYM_DIV: return floor_div(value_at(s->a, point), value_at(s->b, point));
    default: break;
    }
    for (int t = 0; t < s->term_count; t++) {
        int64_t product = s->terms[t].coefficient;
        for (int i = 0; i < s->terms[t].degree; i++)
            product *= value_at(s->terms[t].atom[i], point);
        sum += product;
    }
    return sum;
}

static const char *text_of(const sym *s)
{
    mem_text text = {s->table->arena};

    sym_print(&text, s);
    return text.data;
}

static void check_sample(const world *w, const sample *x)
{
    CHECK(x->s->variables || x->s->hint == x->at[0], "the hint of %s", text_of(x->s));
    for (int p = 0; p < POINTS; p++) {
        CHECK(value_at(x->s, w->point[p]) == x->at[p], "the value of %s", text_of(x->s));
        CHECK(x->s->variables || sym_eval(x->s, w->point[p]) == x->at[p], "%s", text_of(x->s));
        CHECK(x->s->low <= x->at[p] && x->at[p] <= x->s->high, "the range of %s", text_of(x->s));
    }
}

static int proofs;

static void check_arithmetic(mem_arena *arena)
{
    world w = new_world(arena);
    int leaves = graphs_random(2) ? LEAVES : SYMBOLS;
    sample a = expression(&w, leaves, 3), b = expression(&w, leaves, 2);
    const sym *quotient = sym_exact_div(a.s, b.s);
    bool is_known_le = sym_known_le(a.s, b.s);

    check_sample(&w, &a);
    check_sample(&w, &b);
    CHECK(sym_add(a.s, b.s) == sym_add(b.s, a.s) && sym_sub(sym_add(a.s, b.s), b.s) == a.s,
          "sums of %s and %s are not canonical", text_of(a.s), text_of(b.s));
    for (int p = 0; p < POINTS; p++) {
        CHECK(!is_known_le || a.at[p] <= b.at[p], "%s <= %s", text_of(a.s), text_of(b.s));
        CHECK(!quotient || value_at(quotient, w.point[p]) * b.at[p] == a.at[p], "%s / %s",
              text_of(a.s), text_of(b.s));
    }
    proofs += is_known_le;
}

/* Wherever the guards hold, the answers do, and what was learnt from them. */
static void check_questions(mem_arena *arena)
{
    world w = new_world(arena);
    sample a[2], b[2], other = expression(&w, SYMBOLS, 2);
    bool asks_equal[2], answer[2];

    for (int q = 0; q < 2; q++) {
        a[q] = expression(&w, SYMBOLS, 2);
        b[q] = expression(&w, SYMBOLS, 1);
        asks_equal[q] = graphs_random(2);
        answer[q] = (asks_equal[q] ? sym_ask_eq : sym_ask_le)(a[q].s, b[q].s);
    }
    CHECK(sym_guards_hold(w.table, w.point[0]), "the hints break their own guards");
    for (int p = 0; p < POINTS; p++) {
        bool is_right = true;

        for (int q = 0; q < 2; q++)
            is_right = is_right && answer[q] == (asks_equal[q] ? a[q].at[p] == b[q].at[p]
                                                               : a[q].at[p] <= b[q].at[p]);
        CHECK(sym_guards_hold(w.table, w.point[p]) == is_right, "%s and %s, then %s and %s",
              text_of(a[0].s), text_of(b[0].s), text_of(a[1].s), text_of(b[1].s));
        CHECK(!is_right || sym_eval(sym_resolve(other.s), w.point[p]) == other.at[p],
              "resolving %s", text_of(other.s));
    }
}

enum { LARGE_SYMBOLS = 4 }; /* Two dimensions and two elements. */

/* Near a power of two, so that differences are often small. */
static int64_t large_value(bool is_dimension, int power)
{
    int64_t value = (INT64_C(1) << (graphs_random(4) ? power : 2)) - 1 - graphs_random(3);

    if (is_dimension)
        return value < INT32_MAX ? value : INT32_MAX - graphs_random(3);
    return graphs_random(4) ? value : -value;
}

/* A point at which a step leaves 61 bits gets this, as the tracing of tensors gives up there. */
static const int64_t too_large = INT64_MIN;

static sample large_expression(const world *w, int depth)
{
    static const sym *(*const ops[])(const sym *, const sym *) = {
        sym_add, sym_sub, sym_sub, sym_sub, sym_mul, sym_mul, sym_min, sym_max, sym_div, sym_mod};

    if (depth == 0)
        return leaf(w, LARGE_SYMBOLS);

    int64_t op = graphs_random(BASE_COUNT(ops));
    sample a = large_expression(w, depth - 1);
    sample b = large_expression(w, (int)graphs_random(depth));
    sample x = {ops[op](a.s, b.s)};
    for (int p = 0; p < POINTS; p++) {
        __int128_t u = a.at[p], v = b.at[p], rest = v ? (u % v + v) % v : u;
        const __int128_t results[] = {u + v,         u - v,         u - v,
                                      u - v,         u * v,         u * v,
                                      u < v ? u : v, u > v ? u : v, v ? (u - rest) / v : 0,
                                      rest};
        bool fits = u != too_large && v != too_large && results[op] < INT64_C(1) << 61 &&
                    results[op] > -(INT64_C(1) << 61);

        x.at[p] = fits ? (int64_t)results[op] : too_large;
    }
    return x;
}

static int large_points;

/* Multiplied out, the terms overflow where the value as it was written does not. */
static void check_large_values(mem_arena *arena)
{
    world w = {sym_table_new(arena)};

    for (int p = 0; p < POINTS; p++)
        for (int i = 0, power = 2 + (int)graphs_random(59); i < LARGE_SYMBOLS; i++)
            w.point[p][i] = large_value(i < 2, power);
    for (int i = 0; i < LARGE_SYMBOLS; i++)
        w.leaf[i] = (i < 2 ? sym_dimension : sym_element)(w.table, i, 0, w.point[0][i]);

    sample x = large_expression(&w, 3);
    CHECK(x.at[0] == too_large || x.s->hint == x.at[0], "the hint of %s", text_of(x.s));
    for (int p = 0; p < POINTS; p++) {
        if (x.at[p] == too_large || !sym_guards_hold(w.table, w.point[p]))
            continue;
        CHECK(sym_eval(x.s, w.point[p]) == x.at[p], "%s at %lld, %lld, %lld, %lld", text_of(x.s),
              (long long)w.point[p][0], (long long)w.point[p][1], (long long)w.point[p][2],
              (long long)w.point[p][3]);
        CHECK(x.s->low <= x.at[p] && x.at[p] <= x.s->high, "the range of %s", text_of(x.s));
        large_points++;
    }
}

/* Dumps and golden files carry sizes as text. */
static void check_text_and_ceilings(mem_arena *arena)
{
    world w = new_world(arena);
    sample a = expression(&w, SYMBOLS, 3), b = expression(&w, 2, 1);
    const char *text =
        mem_format(arena,
                   "symbol s0 = input 0 axis 0 hint 2\nsymbol s1 = input 0 axis 1 hint 3\n"
                   "symbol s2 = input 1 element 0 hint 4\n"
                   "graph {\n%%0 = sizes {dtype=i64, shape=<>, values=<%s>}\nreturn %%0\n}",
                   text_of(a.s));
    const ir_graph *g = graphs_parse(arena, text);
    const sym *read = ir_need_attr(g->outputs.at[0], "values", IR_ATTR_SIZES)->sizes[0];
    const sym *ceiling = sym_ceil_div(a.s, b.s);

    for (int p = 0; p < POINTS; p++) {
        CHECK(!sym_guards_hold(read->table, w.point[p]) || sym_eval(read, w.point[p]) == a.at[p],
              "%s reads as %s", text_of(a.s), text_of(read));
        CHECK(b.at[p] <= 0 || sym_eval(ceiling, w.point[p]) == -floor_div(-a.at[p], b.at[p]), "%s",
              text_of(ceiling));
    }
}

static void test_reshaped_indices_simplify(mem_arena *arena)
{
    world w = new_world(arena);
    const sym *columns = w.leaf[1], *row = w.leaf[SYMBOLS], *column = w.leaf[SYMBOLS + 1];
    const sym *flat = sym_add(sym_mul(row, columns), column), *count = sym_mul(w.leaf[0], columns);

    CHECK(sym_div(flat, columns) == row, "%s", text_of(sym_div(flat, columns)));
    CHECK(sym_mod(flat, columns) == column, "%s", text_of(sym_mod(flat, columns)));
    CHECK(sym_known_le(flat, sym_plus(count, -1)), "an index is below the count");
    CHECK(sym_exact_div(sym_times(count, 6), sym_times(columns, 3)) == sym_times(w.leaf[0], 2),
          "a factor divides out");
    CHECK(!sym_exact_div(sym_plus(count, 1), columns), "a remainder is left");
}

static void test_edges(mem_arena *arena)
{
    sym_table *t = sym_table_new(arena);
    const sym *empty = sym_dimension(t, 0, 0, 0), *n = sym_dimension(t, 0, 1, 5);
    const sym *cube = sym_mul(n, sym_mul(n, n));

    CHECK(sym_is(empty, 0), "an empty dimension is a constant");
    CHECK(sym_guards_hold(t, (int64_t[]){0, 9}), "another size is welcome");
    CHECK(!sym_guards_hold(t, (int64_t[]){1, 5}), "the empty dimension is guarded");
    CHECK(!sym_guards_hold(t, (int64_t[]){0, 0}), "so is that the other is not empty");
    CHECK(sym_eval(cube, (int64_t[]){0, INT32_MAX}) == INT64_MAX, "evaluation saturates");
    CHECK(sym_eval(sym_mul(cube, cube), (int64_t[]){0, INT32_MAX}) == INT64_MAX, "and so it stays");

    const sym *late = sym_element(t, 1, 0, 1700000000003),
              *early = sym_element(t, 1, 1, 1700000000000);
    const sym *gap = sym_sub(late, early);
    CHECK(sym_mul(gap, gap)->hint == 9, "terms that overflow cancel");
    CHECK(sym_ask_value(n) == 5 && sym_is(sym_resolve(cube), 125), "a pinned symbol resolves");
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : ROUNDS;

    for (int i = 0; i < rounds && !check_failures; i++) {
        RUN(check_arithmetic);
        RUN(check_questions);
        RUN(check_large_values);
        RUN(check_text_and_ceilings);
    }
    CHECK(large_points > rounds * POINTS / 2, "only %d large points", large_points);
    CHECK(proofs > rounds / 20, "only %d proofs", proofs);
    RUN(test_reshaped_indices_simplify);
    RUN(test_edges);
    return DONE;
}
