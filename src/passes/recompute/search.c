/* Chooses what to drop so that the peak meets a target.
 *
 * A sweep goes through the values in order, and drops each that is cheap enough for its bytes,
 * unless its copy would itself break the target: that value stays, as a checkpoint. The price rises
 * until a sweep succeeds. Then the dearest values come back for as long as there is room. */
#include "passes/recompute/timeline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A value is a candidate if it is at least one in MOST_PIECES of the peak. */
enum { MOST_SUMMITS = 4, MOST_BISECTIONS = 8, MOST_PIECES = 2000 };

/* Without a budget: the share of the workspace to aim at, and the most added work. */
#define DEFAULT_SHARE 0.25
#define DEFAULT_EFFORT 0.25

/* The search for the least starts at the first share, and ends when its bounds are this close. */
#define LEAST_SHARE 0.02
#define CLOSE_ENOUGH 0.96

/* In cycles for a byte: from elementwise work, through small products, to anything. */
static const double prices[] = {0.25, 1, 2, 4, 8, 16, 64, INFINITY};

typedef struct {
    recompute_value *value;
    bool waits;   /* It lies in memory, unread, while the workspace is at its fullest. */
    double chain; /* The cycles of its copy, and of those that only this calls for. */
    int again;    /* As in its value, under the present choice. */
    bool is_best; /* Dropped, in the best choice so far. */
} candidate;

typedef struct {
    recompute_timeline *t;
    VEC(candidate) candidates; /* In the order of their values. */
    candidate **of;            /* By a value's place. */
    candidate **dearest;
    double *live, peak, cycles; /* As in the timeline, under the present choice. */
    double most_cycles;
    int price; /* That of the best choice: a lower target needs no less. */
} search;

static bool is_in_memory(const recompute_value *v)
{
    return v->is_needed && !v->is_part && v->original.last > v->original.first;
}

/* Sets `until` to each open value's last read up to that time; if it waits then, it is closed. */
static void cut_at(const search *s, int summit, double *live)
{
    const recompute_timeline *t = s->t;
    int *last = MEM_NEW(t->plan->arena, int, t->end - t->values);

    for (const recompute_value *v = t->values; v < t->end; v++)
        for (int i = 0; i < v->sources.count; i++) {
            ptrdiff_t place = v->sources.at[i] - t->values;
            last[place] = v->time;
            if (s->of[place] && !s->of[place]->waits && v->time <= summit)
                v->sources.at[i]->until = v->time;
        }
    for (int i = 0; i < s->candidates.count; i++) {
        candidate *c = &s->candidates.at[i];
        recompute_value *v = c->value;
        int end = last[v - t->values];
        if (c->waits)
            continue;

        c->waits = is_in_memory(v) && v->time < summit && v->until < summit && summit < end;
        for (int time = v->until + 1; c->waits && time < end; time++)
            live[time] -= v->bytes;
    }
}

/* A value that does not wait is dropped after its last read, so that only copies need it again. */
static void settle_others(const search *s)
{
    for (const recompute_value *v = s->t->values; v < s->t->end; v++)
        for (int i = 0; i < v->sources.count; i++) {
            const candidate *c = s->of[v->sources.at[i] - s->t->values];
            if (c && !c->waits)
                c->value->until = v->time;
        }
}

/* A step with several backward passes has a summit before each. */
static void find_waits(const search *s)
{
    const recompute_timeline *t = s->t;
    double *live = mem_copy(t->plan->arena, t->live, (size_t)t->length * sizeof *live);

    for (int round = 0; round < MOST_SUMMITS; round++) {
        int summit = 0;
        for (int time = 0; time < t->length; time++)
            summit = live[time] > live[summit] ? time : summit;
        if (live[summit] < t->peak * DEFAULT_SHARE)
            break;
        for (int i = 0; i < s->candidates.count; i++)
            if (!s->candidates.at[i].waits)
                s->candidates.at[i].value->until = s->candidates.at[i].value->time;
        cut_at(s, summit, live);
    }
    settle_others(s);
}

static search start_search(recompute_timeline *t)
{
    mem_arena *arena = t->plan->arena;
    search s = {t, .of = MEM_NEW(arena, candidate *, t->end - t->values),
                .live = MEM_NEW(arena, double, t->length), .most_cycles = INFINITY};

    for (recompute_value *v = t->values; v < t->end; v++)
        if (!v->must_stay && !v->is_dropped && v->bytes * MOST_PIECES >= t->peak)
            VEC_PUSH(arena, &s.candidates, (candidate){v});
    s.dearest = MEM_NEW(arena, candidate *, s.candidates.count);
    for (int i = 0; i < s.candidates.count; i++)
        s.dearest[i] = s.of[s.candidates.at[i].value - t->values] = &s.candidates.at[i];
    find_waits(&s);
    return s;
}

static double chain_of(const search *s, const recompute_value *v)
{
    double cycles = v->cycles;

    for (int i = 0; i < v->sources.count; i++) {
        const recompute_value *source = v->sources.at[i];
        const candidate *c = s->of[source - s->t->values];
        if (source->is_part)
            cycles += chain_of(s, source);
        else if (c && source->is_dropped && c->again == RECOMPUTE_NEVER)
            cycles += c->chain;
    }
    return cycles;
}

/* Notes the last play as that of the present choice. A trial that fails then needs no second. */
static void adopt(search *s)
{
    memcpy(s->live, s->t->live, (size_t)s->t->length * sizeof *s->live);
    s->peak = s->t->peak;
    s->cycles = s->t->cycles;
    for (int i = 0; i < s->candidates.count; i++)
        s->candidates.at[i].again = s->candidates.at[i].value->again;
}

/* Whether the last play freed memory on the whole, and put no time further over the target. */
static bool is_gain(const search *s, const recompute_value *v, double target)
{
    double freed = 0;

    for (int time = 0; time < s->t->length; time++) {
        if (s->t->live[time] > s->live[time] && s->t->live[time] > target)
            return false;
        freed += s->live[time] - s->t->live[time];
    }
    return freed >= v->bytes;
}

/* Whether keeping the value would seem to break the target, between its last read and its copy. */
static bool lacks_room(const search *s, const candidate *c, double target)
{
    for (int time = c->value->until + 1; time < c->again; time++)
        if (s->live[time] + c->value->bytes > target)
            return true;
    return false;
}

static void sweep(search *s, double target, double price)
{
    for (int i = 0; i < s->candidates.count; i++)
        s->candidates.at[i].value->is_dropped = false;
    recompute_play(s->t);
    adopt(s);
    for (int i = 0; i < s->candidates.count; i++) {
        candidate *c = &s->candidates.at[i];
        c->chain = chain_of(s, c->value);
        c->value->is_dropped = c->chain / c->value->bytes <= price;
        if (!c->value->is_dropped || !c->waits)
            continue;

        recompute_play(s->t);
        c->value->is_dropped = is_gain(s, c->value, target);
        if (c->value->is_dropped)
            adopt(s);
    }
}

static int by_falling_price(const void *left, const void *right)
{
    const candidate *a = *(const candidate *const *)left, *b = *(const candidate *const *)right;
    double x = a->chain / a->value->bytes, y = b->chain / b->value->bytes;

    return x != y ? (x < y) - (x > y) : (a < b) - (a > b);
}

static void restore(search *s, double target)
{
    qsort((void *)s->dearest, (size_t)s->candidates.count, sizeof *s->dearest, by_falling_price);
    for (int i = 0; i < s->candidates.count; i++) {
        const candidate *c = s->dearest[i];
        if (c->again == RECOMPUTE_NEVER || lacks_room(s, c, target))
            continue;

        c->value->is_dropped = false;
        recompute_play(s->t);
        c->value->is_dropped = s->t->peak > target || s->t->cycles > s->cycles;
        if (!c->value->is_dropped)
            adopt(s);
    }
}

/* If it meets the target, that choice becomes the best. With `leanest` it gives no room back. */
static bool fit(search *s, double target, bool leanest)
{
    for (int price = s->price; price < BASE_COUNT(prices); price++) {
        sweep(s, target, prices[price]);
        if (s->peak > target)
            continue;

        restore(s, leanest ? s->peak : target);
        if (s->cycles > s->most_cycles)
            return false;
        for (int i = 0; i < s->candidates.count; i++)
            s->candidates.at[i].is_best = s->candidates.at[i].value->is_dropped;
        s->price = price;
        return true;
    }
    return false;
}

static void bisect(search *s, double low, double high, bool leanest)
{
    for (int i = 0; i < MOST_BISECTIONS && low < high * CLOSE_ENOUGH; i++) {
        double middle = sqrt(low * high);
        if (fit(s, middle, leanest))
            high = s->peak;
        else
            low = middle;
    }
}

void recompute_drop_to_fit(recompute_timeline *t, double budget)
{
    double full = t->peak, aim = budget > 0 ? budget : full * DEFAULT_SHARE;

    if (full <= aim)
        return;

    search s = start_search(t);
    if (budget == 0)
        s.most_cycles = t->cycles * (1 + DEFAULT_EFFORT);
    if (aim < full * LEAST_SHARE || !fit(&s, aim, false))
        bisect(&s, fmax(aim, full * LEAST_SHARE), full, budget > 0);
    for (int i = 0; i < s.candidates.count; i++)
        s.candidates.at[i].value->is_dropped = s.candidates.at[i].is_best;
    recompute_play(t);
}
