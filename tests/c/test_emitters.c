/* The emitters against the evaluator, and all three against known results.
 * With arguments: test_emitters <first seed> <count>. */
#include "check.h"
#include "cpu/cpu.h"
#include "random_kernel.h"

#include <inttypes.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { UNTOUCHED = 0xa5 };

static uint64_t first_seed = 0, seed_count = 1200;

static void unmap_room(void *start)
{
    munmap(start, (size_t)3 * ROOM_BYTES);
}

static char *new_room(mem_arena *arena)
{
    char *start = mmap(NULL, (size_t)3 * ROOM_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    ERROR_ASSERT(start != MAP_FAILED);
    mem_on_free(arena, unmap_room, start);
    ERROR_ASSERT(mprotect(start + ROOM_BYTES, ROOM_BYTES, PROT_READ | PROT_WRITE) == 0);
    return memset(start + ROOM_BYTES, UNTOUCHED, ROOM_BYTES);
}

static rooms new_rooms(mem_arena *arena)
{
    rooms r = {0};
    uint64_t state = first_seed;

    for (vir_type type = VIR_I32; type <= VIR_F64; type++) {
        size_t bytes = is_wide(type) ? 8 : 4;
        r.inputs[type] = new_room(arena);
        for (size_t at = 0; at < ROOM_BYTES; at += bytes)
            memcpy(r.inputs[type] + at, &(uint64_t){random_element(&state, type)}, bytes);
    }
    for (int i = 0; i < MOST_OUTPUTS; i++)
        r.outputs[i] = new_room(arena);
    return r;
}

/* With subnormals flushed, as the runtime has them. */
static void run(kernel_code code, const int64_t *args, const int64_t *tile)
{
#ifdef __x86_64__
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
#endif
    code.run(args, tile, code.self);
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
}

static kernel_code compile(mem_arena *arena, cpu_isa isa, const vir_program *program)
{
    mem_arena scratch = {0};
    kernel_code code;

    cpu_target(isa)->compile(arena, &scratch, 1, program, &code);
    mem_arena_free(&scratch);
    return code;
}

/* Takes each output, with a margin, and leaves its room as it was. */
static mem_text collect(mem_arena *arena, const generator *g)
{
    enum { MARGIN = 256 };
    mem_text all = {.arena = arena};

    for (int i = 0; i < g->output_count; i++) {
        size_t bytes = g->written[i].bytes + MARGIN;
        char *start = g->written[i].start;

        start -= start == g->rooms->outputs[i] ? 0 : MARGIN;
        mem_text_add(&all, start, bytes);
        memset(start, UNTOUCHED, bytes);
    }
    return all;
}

static void check_seed(mem_arena *arena, generator *g, const rooms *r, uint64_t seed)
{
    vir_program program = random_kernel(g, arena, r, seed);

    run(compile(arena, CPU_PORTABLE, &program), g->args, g->tile);
    mem_text expected = collect(arena, g);
    for (cpu_isa isa = CPU_AVX2; isa <= cpu_best_isa(); isa++) {
        run(compile(arena, isa, &program), g->args, g->tile);
        mem_text got = collect(arena, g);
        bool same =
            got.data && expected.data && memcmp(got.data, expected.data, expected.length) == 0;

        CHECK(same, "seed %" PRIu64 " on %s, %d instructions", seed, cpu_target(isa)->name,
              program.count);
        if (!same && seed_count == 1) {
            mem_text text = {.arena = arena};
            vir_print(&text, &program);
            puts(text.data);
        }
    }
}

static void random_kernels_agree(mem_arena *arena)
{
    generator *g = MEM_NEW(arena, generator, 1);
    rooms r = new_rooms(arena);

    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        mem_arena own = {0};
        check_seed(&own, g, &r, seed);
        mem_arena_free(&own);
    }
}

static vir_ref arg(vir_builder *b, int number)
{
    return vir_emit(b, VIR_ARG, VIR_INDEX, number, 0, NULL);
}

static void store(vir_builder *b, vir_op op, vir_ref address, vir_ref value)
{
    vir_emit(b, op, VIR_VOID, VIR_MEM_WHOLE, 3, (vir_ref[]){address, VIR_NO_REF, value});
}

static int64_t floor_quotient(int64_t a, int64_t b)
{
    __int128_t remainder = b ? ((__int128_t)a % b + b) % b : 0;

    return b ? (int64_t)((a - remainder) / b) : 0;
}

/* Many programs in one call, which share their pool. */
static void indices_divide_downward(mem_arena *arena)
{
    static const int64_t numbers[] = {0,
                                      1,
                                      -1,
                                      2,
                                      3,
                                      -3,
                                      7,
                                      10,
                                      -10,
                                      64,
                                      641,
                                      1000003,
                                      INT32_MAX,
                                      INT64_C(1) << 40,
                                      (INT64_C(1) << 62) + 1,
                                      INT64_MAX - 1,
                                      INT64_MAX,
                                      INT64_MIN + 1,
                                      INT64_MIN};
    enum { COUNT = BASE_COUNT(numbers) };
    vir_program programs[COUNT + 1];
    kernel_code codes[COUNT + 1];

    for (int i = 0; i <= COUNT; i++) {
        vir_builder *b = vir_begin(arena);
        vir_ref divisor = i < COUNT ? vir_int(b, VIR_INDEX, numbers[i]) : arg(b, 2);
        vir_ref quotient = vir_binary(b, VIR_DIV, arg(b, 1), divisor);
        quotient = vir_unary(b, VIR_SPLAT, VIR_I64, quotient);
        store(b, VIR_STORE_UNIFORM, arg(b, 0), quotient);
        programs[i] = vir_finish(b);
    }
    for (cpu_isa isa = CPU_PORTABLE; isa <= cpu_best_isa(); isa++) {
        cpu_target(isa)->compile(arena, arena, COUNT + 1, programs, codes);
        for (int i = 0; i < 2 * COUNT * COUNT; i++) {
            int64_t a = numbers[i / COUNT % COUNT], b = numbers[i % COUNT], got = 99;
            run(codes[i < COUNT * COUNT ? i % COUNT : COUNT], (int64_t[]){(intptr_t)&got, a, b},
                NULL);
            CHECK(got == floor_quotient(a, b), "%" PRId64 " / %" PRId64 " on %s", a, b,
                  cpu_target(isa)->name);
        }
    }
}

/* args: the result, the floats, and how many. */
static vir_program reduction(mem_arena *arena, vir_op op, double identity)
{
    vir_builder *b = vir_begin(arena);
    vir_ref in[2] = {vir_float(b, VIR_F32, identity)}, count = arg(b, 2);

    in[0] = vir_emit(b, VIR_ACCUMULATOR, VIR_F32, op, 1, in);
    vir_open(b, VIR_VECTOR_LOOP, vir_int(b, VIR_INDEX, 0), count);
    in[1] = vir_unary(b, VIR_LOAD, VIR_F32, arg(b, 1));
    vir_emit(b, VIR_ACCUMULATE, VIR_VOID, 0, 2, in);
    vir_close(b);
    vir_ref total = vir_unary(b, VIR_TOTAL, VIR_F32, in[0]);
    store(b, VIR_STORE_UNIFORM, arg(b, 0), total);
    return vir_finish(b);
}

static void every_lane_reaches_a_total(mem_arena *arena)
{
    vir_program sum = reduction(arena, VIR_ADD, 0), peak = reduction(arena, VIR_MAX, -INFINITY);
    float *end = (float *)(void *)(new_room(arena) + ROOM_BYTES), got = 0;

    for (cpu_isa isa = CPU_PORTABLE; isa <= cpu_best_isa(); isa++) {
        kernel_code sum_code = compile(arena, isa, &sum), peak_code = compile(arena, isa, &peak);

        for (int n = 0; n < 150; n++) {
            float *x = end - n;
            int64_t args[] = {(intptr_t)&got, (intptr_t)x, n};

            for (int i = 0; i < n; i++)
                x[i] = (float)(-1 - i);
            run(sum_code, args, NULL);
            CHECK(2 * got == (float)(-n * (n + 1)), "sum of %d: %g", n, got);
            run(peak_code, args, NULL);
            CHECK(got == (n ? -1 : -INFINITY), "peak of %d: %g", n, got);
            for (int i = 0; i < n; x[i++] = 0) {
                x[i] = NAN;
                run(peak_code, args, NULL);
                CHECK(isnan(got), "NaN at %d of %d: %g", i, n, got);
            }
        }
    }
}

/* Thousands of values are live at once, in a frame of many pages. */
static void large_frames_work(mem_arena *arena)
{
    enum { VALUES = 2000, LENGTH = 37 };
    vir_builder *b = vir_begin(arena);
    vir_ref *values = MEM_NEW(arena, vir_ref, VALUES), address = arg(b, 0);
    vir_ref zero = vir_int(b, VIR_INDEX, 0), sum = vir_int(b, VIR_I64, 0);

    vir_open(b, VIR_VECTOR_LOOP, zero, arg(b, 1));
    vir_ref x = vir_unary(b, VIR_LOAD, VIR_I64, address);
    for (int i = 0; i < VALUES; i++)
        values[i] = vir_binary(b, VIR_MUL, x, vir_int(b, VIR_I64, i + 1));
    for (int i = 0; i < VALUES; i++)
        sum = vir_binary(b, VIR_ADD, sum, values[i]);
    store(b, VIR_STORE, address, sum);
    vir_close(b);

    vir_program program = vir_finish(b);
    for (cpu_isa isa = CPU_PORTABLE; isa <= cpu_best_isa(); isa++) {
        int64_t data[LENGTH];
        for (int i = 0; i < LENGTH; i++)
            data[i] = i - 5;
        run(compile(arena, isa, &program), (int64_t[]){(intptr_t)data, LENGTH}, NULL);
        for (int i = 0; i < LENGTH; i++)
            CHECK(data[i] == (int64_t)(i - 5) * (VALUES * (VALUES + 1) / 2), "element %d", i);
    }
}

/* The lines of this process's map that can be run, and whether any can be written too. */
static size_t executable_bytes(bool *writable)
{
    FILE *file = fopen("/proc/self/maps", "r");
    char line[4096], *rest;
    size_t bytes = 0;

    ERROR_ASSERT(file);
    while (fgets(line, sizeof line, file)) {
        size_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        bytes += rest[3] == 'x' ? end - start : 0;
        *writable |= rest[2] == 'w' && rest[3] == 'x';
    }
    fclose(file);
    return bytes;
}

static void code_is_read_only_and_dies_with_its_arena(mem_arena *arena)
{
    vir_program program = reduction(arena, VIR_ADD, 0);
    bool writable = false;
    size_t before = executable_bytes(&writable);

    for (cpu_isa isa = CPU_AVX2; isa <= cpu_best_isa(); isa++) {
        mem_arena own = {0};
        compile(&own, isa, &program);
        CHECK(executable_bytes(&writable) > before, "no code was mapped");
        mem_arena_free(&own);
        CHECK(executable_bytes(&writable) == before, "code is left");
    }
    CHECK(!writable, "a page is writable and executable");
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    RUN(indices_divide_downward);
    RUN(every_lane_reaches_a_total);
    RUN(large_frames_work);
    RUN(code_is_read_only_and_dies_with_its_arena);
    RUN(random_kernels_agree);
    return DONE;
}
