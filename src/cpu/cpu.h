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

#endif
