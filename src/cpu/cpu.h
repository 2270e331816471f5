/* The CPU targets. */
#ifndef CPU_CPU_H
#define CPU_CPU_H

#include "kernel/target.h"

typedef enum {
    CPU_PORTABLE, /* The evaluator, and microkernels in plain C. */
    CPU_AVX2,     /* With FMA, F16C, BMI1 and BMI2. */
    CPU_AVX512,   /* F, DQ, BW and VL. */
    CPU_ISA_COUNT,
} cpu_isa;

/* The best that this CPU and system can run. It can run all below that too. */
cpu_isa cpu_best_isa(void);

/* Static. Its name is "portable", "avx2" or "avx512". NULL if this CPU cannot run it. */
const kernel_target *cpu_target(cpu_isa isa);

/* What plans are cut to; see kernel_target. */
typedef struct {
    int64_t l1_bytes, l2_bytes, shortest_task;
} cpu_machine;

/* For tests, while nothing is planned or run: the targets take this for their machine. Returns the
 * one before. */
cpu_machine cpu_imagine(cpu_machine machine);

/* The same, for the graph fuzzer. */
SW_API cpu_machine sw_internal_imagine(cpu_machine machine);

#endif
