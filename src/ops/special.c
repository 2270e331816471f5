#include "ops/special.h"

#include "base/error.h"

#include <math.h>

double ops_lgamma(double x)
{
    int sign;

    return lgamma_r(x, &sign);
}

static double digamma_of_positive(double x)
{
    /* B(2k) / 2k for the Bernoulli numbers, from k = 7 down. */
    static const double series[] = {1. / 12,  -691. / 32760, 1. / 132, -1. / 240,
                                    1. / 252, -1. / 120,     1. / 12};
    double steps = 0, tail = 0;

    while (x < 10) {
        steps += 1 / x;
        x += 1;
    }

    double inverse = 1 / x, square = inverse * inverse;
    for (int i = 0; i < BASE_COUNT(series); i++)
        tail = (tail + series[i]) * square;
    return log(x) - 0.5 * inverse - tail - steps;
}

double ops_digamma(double x)
{
    if (x == 0)
        return -INFINITY;
    if (x > 0)
        return digamma_of_positive(x);
    if (isnan(x) || x == floor(x))
        return NAN;

    double fraction = x - nearbyint(x);
    double reflection = fabs(fraction) == 0.5 ? 0 : M_PI / tan(M_PI * fraction);
    return digamma_of_positive(1 - x) - reflection;
}

/* For p up to a half: Halley's iteration, from a guess that is within 0.3 of the root. */
static double lower_quantile(double p)
{
    const double root_two_pi = sqrt(2 * M_PI), t = -2 * log(p);
    double x = p > 0.1 ? (p - 0.5) * root_two_pi : -sqrt(t - log(2 * M_PI * t));

    for (int step = 0; step < 4; step++) {
        /* Relative to p, so that the far tail does not underflow. */
        double excess = p > 0.25 ? (0.5 * erf(x * M_SQRT1_2) - (p - 0.5)) / p
                                 : 0.5 * erfc(-x * M_SQRT1_2) / p - 1;
        double newton = excess * root_two_pi * exp(0.5 * (x * x - t));
        x -= newton / (1 + 0.5 * x * newton);
        if (fabs(newton) < 0x1p-22) /* What is left is about its cube. */
            break;
    }
    return x;
}

double ops_ndtri(double p)
{
    if (p == 0 || p == 1)
        return p == 0 ? -INFINITY : INFINITY;
    if (!(p > 0 && p < 1))
        return NAN;
    return p > 0.5 ? -lower_quantile(1 - p) : lower_quantile(p);
}
