#include "runtime/options.h"

#include "base/cgroups.h"
#include "base/pool.h"
#include "cpu/cpu.h"
#include "cpu/pages.h"
#include "passes/precision/precision.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { ISA_REFERENCE = CPU_ISA_COUNT, ISA_AUTO };
enum { MOST_THREADS = 1024, HIGHEST_LEVEL = 3, MEMORY_PER_CACHED_BYTE = 8 };

void runtime_options_init(runtime_options *options)
{
    *options = (runtime_options){.level = HIGHEST_LEVEL, .isa = ISA_AUTO, .cache_bytes = -1};
}

bool runtime_parse_bool(const char *name, const char *value, bool *out, sw_error *error)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};

    for (int i = 0; i < BASE_COUNT(words); i++) {
        if (!strcasecmp(value, words[i])) {
            *out = i % 2;
            return true;
        }
    }
    return error_set(error, SW_INVALID_ARGUMENT,
                     "option %s cannot be '%.200s': choose true or false", name, value);
}

bool runtime_parse_int(const char *name, const char *value, int64_t low, int64_t high, int64_t *out,
                       sw_error *error)
{
    char *end;

    errno = 0;
    long long number = strtoll(value, &end, 10);
    if (!errno && end != value && !*end && number >= low && number <= high) {
        *out = number;
        return true;
    }
    error_set(error, SW_INVALID_ARGUMENT,
              "option %s cannot be '%.200s': choose a whole number from %" PRId64, name, value,
              low);
    if (high == INT64_MAX)
        error_append(error, " up");
    else
        error_append(error, " to %" PRId64, high);
    return false;
}

static void append_choices(sw_error *error, const char *(*choice)(int))
{
    for (int i = 0; choice(i); i++)
        error_append(error, "%s%s", i ? ", " : ": choose from ", choice(i));
}

/* The place of a word among the choices, or -1. */
static int find_choice(const char *(*choice)(int), const char *word, size_t length)
{
    for (int i = 0; choice(i); i++)
        if (strlen(choice(i)) == length && !memcmp(choice(i), word, length))
            return i;
    return -1;
}

static bool set_level(runtime_options *options, const char *value, sw_error *error)
{
    int64_t level;

    if (!runtime_parse_int("level", value, 0, HIGHEST_LEVEL, &level, error))
        return false;
    options->level = (int)level;
    return true;
}

static bool set_skip_passes(runtime_options *options, const char *value, sw_error *error)
{
    uint64_t skipped = 0;

    for (value += strspn(value, ", "); *value; value += strspn(value, ", ")) {
        size_t length = strcspn(value, ", ");
        int pass = find_choice(pass_optional_name, value, length);
        if (pass < 0) {
            error_set(error, SW_INVALID_ARGUMENT, "option skip_passes cannot name '%.*s'",
                      length < 200 ? (int)length : 200, value);
            append_choices(error, pass_optional_name);
            return false;
        }
        skipped |= UINT64_C(1) << pass;
        value += length;
    }
    options->skipped = skipped;
    return true;
}

static bool set_threads(runtime_options *options, const char *value, sw_error *error)
{
    int64_t threads = 0;

    if (strcmp(value, "auto") != 0 &&
        !runtime_parse_int("threads", value, 0, MOST_THREADS, &threads, error))
        return false;
    options->threads = (int)threads;
    return true;
}

static const char *isa_name(int i)
{
    static const char *const names[] = {
        [CPU_PORTABLE] = "portable",   [CPU_AVX2] = "avx2", [CPU_AVX512] = "avx512",
        [ISA_REFERENCE] = "reference", [ISA_AUTO] = "auto",
    };

    return i < BASE_COUNT(names) ? names[i] : NULL;
}

static bool can_run(int isa)
{
    return isa >= CPU_ISA_COUNT || isa <= (int)cpu_best_isa();
}

static bool set_isa(runtime_options *options, const char *value, sw_error *error)
{
    int isa = find_choice(isa_name, value, strlen(value));

    if (isa >= 0 && can_run(isa)) {
        options->isa = isa;
        return true;
    }
    error_set(error, SW_INVALID_ARGUMENT, "option isa cannot be '%.200s'%s: choose from %s", value,
              isa < 0 ? "" : " on this machine", isa_name(0));
    for (int i = 1; isa_name(i); i++)
        if (can_run(i))
            error_append(error, ", %s", isa_name(i));
    return false;
}

static bool set_fast_math(runtime_options *options, const char *value, sw_error *error)
{
    return runtime_parse_bool("fast_math", value, &options->fast_math, error);
}

static const struct {
    const char *name;
    pass_precision precision;
} precision_modes[] = {
    {"origin", PASS_ORIGIN},
    {"mixed_bfloat16", PASS_MIXED_BFLOAT16},
    {"mixed_float16", PASS_MIXED_FLOAT16},
    {"must_keep_origin_dtype", PASS_ORIGIN},
    {"allow_mix_precision_bf16", PASS_MIXED_BFLOAT16},
    {"allow_mix_precision_fp16", PASS_MIXED_FLOAT16},
    {"allow_mix_precision", PASS_MIXED_FLOAT16},
};

static const char *precision_name(int i)
{
    return i < BASE_COUNT(precision_modes) ? precision_modes[i].name : NULL;
}

static bool set_precision_mode(runtime_options *options, const char *value, sw_error *error)
{
    int mode = find_choice(precision_name, value, strlen(value));

    if (mode >= 0) {
        options->precision = precision_modes[mode].precision;
        return true;
    }
    error_set(error, SW_INVALID_ARGUMENT, "option precision_mode cannot be '%.200s'", value);
    append_choices(error, precision_name);
    return false;
}

static bool set_mixlist(runtime_options *options, const char *value, sw_error *error)
{
    const char *bad = precision_bad_move(value);
    size_t length = strlen(value);

    if (bad)
        return error_set(error, SW_INVALID_ARGUMENT,
                         "option modify_mixlist cannot have '%.200s': write moves such as "
                         "black+MatMul,black-Exp",
                         bad);
    if (length >= sizeof options->mixlist)
        return error_set(error, SW_INVALID_ARGUMENT, "option modify_mixlist moves too many ops");
    memcpy(options->mixlist, value, length + 1);
    return true;
}

static bool set_check_overflow(runtime_options *options, const char *value, sw_error *error)
{
    return runtime_parse_bool("check_overflow", value, &options->check_overflow, error);
}

static bool set_perf_map(runtime_options *options, const char *value, sw_error *error)
{
    return runtime_parse_bool("perf_map", value, &options->perf_map, error);
}

static bool set_cache_bytes(runtime_options *options, const char *value, sw_error *error)
{
    if (strcmp(value, "auto") != 0)
        return runtime_parse_int("cache_bytes", value, 0, INT64_MAX, &options->cache_bytes, error);
    options->cache_bytes = -1;
    return true;
}

static const char *recompute_name(int i)
{
    static const char *const names[] = {[PASS_RECOMPUTE_MANUAL] = "manual",
                                        [PASS_RECOMPUTE_AUTO] = "auto",
                                        [PASS_RECOMPUTE_OFF] = "off"};

    return i < BASE_COUNT(names) ? names[i] : NULL;
}

static bool set_recompute(runtime_options *options, const char *value, sw_error *error)
{
    int mode = find_choice(recompute_name, value, strlen(value));

    if (mode >= 0) {
        options->recompute = mode;
        return true;
    }
    error_set(error, SW_INVALID_ARGUMENT, "option recompute cannot be '%.200s'", value);
    append_choices(error, recompute_name);
    return false;
}

static bool set_memory_budget(runtime_options *options, const char *value, sw_error *error)
{
    if (strcmp(value, "none") != 0)
        return runtime_parse_int("memory_budget", value, 1, INT64_MAX, &options->memory_budget,
                                 error);
    options->memory_budget = 0;
    return true;
}

static bool set_path(const char *name, char *path, size_t size, const char *value, sw_error *error)
{
    size_t length = strlen(value);

    if (length >= size)
        return error_set(error, SW_INVALID_ARGUMENT,
                         "option %s is too long: choose a path of at most %zu bytes", name,
                         size - 1);
    memcpy(path, value, length + 1);
    return true;
}

static bool set_dump_dir(runtime_options *options, const char *value, sw_error *error)
{
    return set_path("dump_dir", options->dump_dir, sizeof options->dump_dir, value, error);
}

static bool set_trace_file(runtime_options *options, const char *value, sw_error *error)
{
    return set_path("trace_file", options->trace_file, sizeof options->trace_file, value, error);
}

static const struct {
    const char *name;
    bool (*set)(runtime_options *options, const char *value, sw_error *error);
} table[] = {
    {"level", set_level},
    {"skip_passes", set_skip_passes},
    {"threads", set_threads},
    {"isa", set_isa},
    {"fast_math", set_fast_math},
    {"cache_bytes", set_cache_bytes},
    {"dump_dir", set_dump_dir},
    {"trace_file", set_trace_file},
    {"perf_map", set_perf_map},
    {"precision_mode", set_precision_mode},
    {"modify_mixlist", set_mixlist},
    {"check_overflow", set_check_overflow},
    {"recompute", set_recompute},
    {"memory_budget", set_memory_budget},
};

const char *runtime_option_name(int i)
{
    return i >= 0 && i < BASE_COUNT(table) ? table[i].name : NULL;
}

bool runtime_options_set(runtime_options *options, const char *name, const char *value,
                         sw_error *error)
{
    int option = find_choice(runtime_option_name, name, strlen(name));

    if (option >= 0)
        return table[option].set(options, value, error);
    if (!strcmp(name, "_rehearse"))
        return runtime_parse_bool(name, value, &options->rehearses, error);
    if (!strcmp(name, "_force_chains"))
        return runtime_parse_bool(name, value, &options->forces_chains, error);
    error_set(error, SW_INVALID_ARGUMENT, "there is no option '%.200s'", name);
    append_choices(error, runtime_option_name);
    return false;
}

const kernel_target *runtime_options_target(const runtime_options *options)
{
    if (options->isa == ISA_AUTO)
        return cpu_target(cpu_best_isa());
    return cpu_target(options->isa == ISA_REFERENCE ? CPU_PORTABLE : (cpu_isa)options->isa);
}

const char *runtime_options_warning(const runtime_options *options)
{
    const kernel_target *target = runtime_options_target(options);

    if (target != cpu_target(CPU_PORTABLE) && cpu_forbids_code())
        return "this system forbids executable memory, so Spotweld evaluates its fused kernels "
               "instead of compiling them, which is much slower";
    if (options->precision == PASS_MIXED_FLOAT16)
        return "mixed_float16 rounds as asked, but will not be faster than float32: Spotweld has "
               "no float16 multiplication on this CPU";
    if (options->precision == PASS_MIXED_BFLOAT16 && !target->multiplies_bfloat16)
        return "mixed_bfloat16 rounds as asked, but will not be faster than float32: this CPU, or "
               "the option isa, lacks AVX-512 BF16";
    return NULL;
}

bool runtime_options_interpret(const runtime_options *options)
{
    return options->isa == ISA_REFERENCE;
}

int runtime_options_threads(const runtime_options *options)
{
    return options->threads > 0 ? options->threads : pool_default_threads();
}

int64_t runtime_options_cache_bytes(const runtime_options *options)
{
    if (options->cache_bytes >= 0)
        return options->cache_bytes;

    int64_t pages = sysconf(_SC_PHYS_PAGES);
    int64_t memory = pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_C(1) << 32;
    return cgroup_bytes(cgroup_own_files, memory) / MEMORY_PER_CACHED_BYTE;
}
