/* What one core can do at most, for the roofline of race.py, which compiles it for the CPU at hand
 * and runs one on each core.
 *
 *     peak SECONDS BYTES
 *
 * Prints float32 operations a second, and bytes a second in reading a buffer of that size. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 16 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#else
enum { LANES = 4, CHAINS = 24 };
#endif
enum { STEPS = 4096, STREAMS = 4 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static volatile vector unknown;

/* Each of these returns how much it has done. */
typedef double probe(const vector *buffer, size_t count);

static double multiply_and_add(const vector *buffer, size_t count)
{
    vector factor = unknown, sums[CHAINS];

    for (int i = 0; i < CHAINS; i++)
        sums[i] = unknown;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++)
        unknown = sums[i];
    return 2.0 * LANES * CHAINS * STEPS;
}

static double read_all(const vector *buffer, size_t count)
{
    vector sums[STREAMS] = {0};
    size_t length = count / STREAMS;

    for (size_t at = 0; at < length; at++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < STREAMS; i++)
            sums[i] += buffer[i * length + at];
    }
    for (int i = 0; i < STREAMS; i++)
        unknown = sums[i];
    return (double)(length * STREAMS * sizeof *buffer);
}

static double rate(probe *work, const vector *buffer, size_t count, double seconds)
{
    struct timespec start, now;
    double done = 0, spent = 0;

    clock_gettime(CLOCK_MONOTONIC, &start);
    while (spent < seconds) {
        done += work(buffer, count);
        clock_gettime(CLOCK_MONOTONIC, &now);
        spent = (double)(now.tv_sec - start.tv_sec) + 1e-9 * (double)(now.tv_nsec - start.tv_nsec);
    }
    return done / spent;
}

int main(int argc, char **argv)
{
    double seconds = argc == 3 ? strtod(argv[1], NULL) : 0;
    size_t count = argc == 3 ? strtoull(argv[2], NULL, 10) / sizeof(vector) + STREAMS : 0;
    vector *buffer = seconds > 0 ? aligned_alloc(sizeof(vector), count * sizeof(vector)) : NULL;

    if (!buffer) {
        fputs("usage: peak SECONDS BYTES\n", stderr);
        return 2;
    }
    memset(buffer, 0, count * sizeof(vector));

    double operations = rate(multiply_and_add, buffer, count, seconds);
    printf("%g %g\n", operations, rate(read_all, buffer, count, seconds));
    free(buffer);
    return 0;
}
