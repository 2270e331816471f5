/* Sorts out the float32 results that need no closer look, at a fraction of the cost of calling the
 * float64 function for each.
 *
 * Over a run of neighbouring floats a function is as good as a cubic through four of its values. A
 * fifth value tests that, and a run that fails is halved. A result passes if it is close enough to
 * the cubic, so a poor fit costs time but hides nothing, unless the result follows it. */
#ifndef TESTS_SCREEN_H
#define TESTS_SCREEN_H

#include "exact.h"
#include "ops/reference.h"

#include <string.h>

#ifdef __x86_64__
#define SCREEN_FAST __attribute__((target_clones("avx2", "default")))
#else
#define SCREEN_FAST
#endif

enum { SCREEN_RUN = 2048, SCREEN_SHORTEST_FIT = 32, SCREEN_NODES = 5, SCREEN_GROUP = 16 };

/* By how many ulp an error that passes may exceed the bar. */
#define SCREEN_MARGIN 0x1p-9

typedef uint32_t screen_words __attribute__((vector_size(32), aligned(4), may_alias));
typedef double screen_doubles __attribute__((vector_size(32), aligned(8), may_alias));
typedef int64_t screen_masks __attribute__((vector_size(32)));

typedef struct {
    float x[SCREEN_RUN], got[SCREEN_RUN];
    double want[SCREEN_RUN];

    ops_id op;
    double y;         /* The second operand, if there is one. */
    double low, high; /* What no result may leave. */
    double bar;       /* Errors up to this many ulp pass. */

    int suspect_count, suspects[SCREEN_RUN];

    double step, sines[SCREEN_RUN], cosines[SCREEN_RUN]; /* Of the multiples of the step. */
} screen;

static inline double screen_reference(const screen *s, ops_id op, double x)
{
    double result;

    ops_reference_map(op, IR_F64, IR_F64, (const void *[]){&x, &s->y}, &result, 1);
    return result;
}

/* The run of floats that starts at those bits. */
SCREEN_FAST static void screen_fill(screen *s, uint32_t first)
{
    screen_words bits = (screen_words){0, 1, 2, 3, 4, 5, 6, 7} + first;

    for (int i = 0; i < SCREEN_RUN; i += 8, bits += 8)
        *(screen_words *)&s->x[i] = bits;
}

static inline void screen_suspect(screen *s, int from, int count)
{
    for (int i = from; i < from + count; i++)
        s->suspects[s->suspect_count++] = i;
}

/* Against `want`. Whatever is not a normal float32 there fails. */
SCREEN_FAST static void screen_compare(screen *s, int from, int count)
{
    /* Within a quarter of a unit, a result is the correctly rounded one. */
    double bar = fmax(s->bar - SCREEN_MARGIN, 0.25) * 0x1p-23, low = s->low, high = s->high;

    for (int group = from; group < from + count; group += SCREEN_GROUP) {
        screen_masks passes = {-1, -1, -1, -1};

#pragma GCC unroll 4
        for (int i = 0; i < SCREEN_GROUP; i += 4) {
            const float *own = &s->got[group + i];
            screen_doubles got = {own[0], own[1], own[2], own[3]};
            screen_doubles want = *(screen_doubles *)&s->want[group + i];
            screen_doubles power = (screen_doubles)((screen_masks)want & INT64_C(0x7ff) << 52);
            screen_doubles gap = (screen_doubles)((screen_masks)(got - want) & INT64_MAX);

            passes &= (gap < power * bar) & (power < 0x1p128) & (got >= low) & (got <= high);
        }
        if (!(passes[0] & passes[1] & passes[2] & passes[3]))
            screen_suspect(s, group, SCREEN_GROUP);
    }
}

/* For a run whose results are all one zero, one infinity, or any NaN. */
SCREEN_FAST static void screen_expect(screen *s, int from, int count, float value)
{
    screen_words wrong = {0};
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    for (int i = from; i < from + count; i += 8) {
        screen_words got = *(screen_words *)&s->got[i];
        wrong |= isnan(value) ? (0x7f800000 - (got & INT32_MAX)) >> 31 ^ 1 : got ^ bits;
    }
    if (wrong[0] | wrong[1] | wrong[2] | wrong[3] | wrong[4] | wrong[5] | wrong[6] | wrong[7])
        screen_suspect(s, from, count);
}

/* In Newton's form. */
SCREEN_FAST static void screen_cubic(screen *s, int from, int count, const int *at, const double *c)
{
    screen_doubles t = {0, 1, 2, 3};
    double c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3], second = at[1], third = at[2];

    for (int i = from; i < from + count; i += 4, t += 4)
        *(screen_doubles *)&s->want[i] = c0 + t * (c1 + (t - second) * (c2 + (t - third) * c3));
}

static inline bool screen_are_alike(float a, float b)
{
    return (isnan(a) && isnan(b)) || (a == b && !signbit(a) == !signbit(b));
}

static inline void screen_by_fitting(screen *s, int from, int count)
{
    /* Some are odd, so that they do not all meet whole numbers. */
    const int at[SCREEN_NODES] = {0, count / 4 + 1, count * 3 / 4 - 2, count - 1, count / 2 + 1};
    double c[SCREEN_NODES], least = INFINITY;
    bool is_flat = true;

    if (count < SCREEN_SHORTEST_FIT) {
        for (int i = from; i < from + count; i++)
            s->want[i] = screen_reference(s, s->op, s->x[i]);
        screen_compare(s, from, count);
        return;
    }
    for (int k = 0; k < SCREEN_NODES; k++) {
        c[k] = screen_reference(s, s->op, s->x[from + at[k]]);
        is_flat &= !isnormal((float)c[k]) && screen_are_alike((float)c[k], (float)c[0]);
        least = fmin(least, fabs(c[k]));
    }
    if (is_flat) {
        screen_expect(s, from, count, (float)c[0]);
        return;
    }
    for (int order = 1; order < SCREEN_NODES; order++)
        for (int k = SCREEN_NODES - 1; k >= order; k--)
            c[k] = (c[k] - c[k - 1]) / (at[k] - at[k - order]);

    /* The next term of the form is the cubic's error, and its product is below count^4 / 50. */
    double square = (double)count * count;
    if (fabs(c[4]) * square * square / 50 < least * 0x1p-24 * SCREEN_MARGIN) {
        screen_cubic(s, from, count, at, c);
        screen_compare(s, from, count);
    } else {
        screen_by_fitting(s, from, count / 2);
        screen_by_fitting(s, from + count / 2, count / 2);
    }
}

/* No cubic follows sin, cos and tan far out, but the sum of two angles does. Its error is absolute,
 * so beside a zero or a pole it gives NaN. */
SCREEN_FAST static void screen_by_turning(screen *s)
{
    ops_id op = s->op;
    double step = (double)s->x[1] - s->x[0];
    double sine = screen_reference(s, OP_SIN, s->x[0]),
           cosine = screen_reference(s, OP_COS, s->x[0]);

    for (int i = 0; step != s->step && i < SCREEN_RUN; i++) {
        s->sines[i] = screen_reference(s, OP_SIN, i * step);
        s->cosines[i] = screen_reference(s, OP_COS, i * step);
    }
    s->step = step;
    for (int i = 0; i < SCREEN_RUN; i += 4) {
        screen_doubles a = *(screen_doubles *)&s->sines[i], b = *(screen_doubles *)&s->cosines[i];
        screen_doubles up = sine * b + cosine * a, along = cosine * b - sine * a;
        screen_doubles want = up;
        screen_masks is_delicate = up * up * along * along < 0x1p-32;

        if (op == OP_COS)
            want = along;
        if (op == OP_TAN)
            want = up / along;
        *(screen_doubles *)&s->want[i] = (screen_doubles)((screen_masks)want | is_delicate);
    }
    screen_compare(s, 0, SCREEN_RUN);
}

/* Lists the suspects among `got`. Subnormals must be flushed. */
static inline void screen_run(screen *s)
{
    bool turns = s->op == OP_SIN || s->op == OP_COS || s->op == OP_TAN;

    s->suspect_count = 0;
    if (turns && fabsf(s->x[0]) >= 1 && isfinite(s->x[0]))
        screen_by_turning(s);
    else
        screen_by_fitting(s, 0, SCREEN_RUN);
}

#endif
