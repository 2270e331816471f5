#include "harness.h"

#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { MOST_CPU_SECONDS = 10 };

void fuzz_report(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    fputs("finding: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\n", stderr);
    va_end(args);
    abort();
}

bool fuzz_same(wire_bytes a, wire_bytes b)
{
    return a.length == b.length && (!a.length || !memcmp(a.data, b.data, a.length));
}

FILE *fuzz_new_file(const char *path)
{
    remove(path); /* A file system may flush a file that is written over. */

    FILE *file = fopen(path, "wb");
    FUZZ_REQUIRE(file);
    return file;
}

void fuzz_write_file(const char *path, wire_bytes bytes)
{
    FILE *file = fuzz_new_file(path);

    FUZZ_REQUIRE(!bytes.length || fwrite(bytes.data, bytes.length, 1, file) == 1);
    FUZZ_REQUIRE(fclose(file) == 0);
}

typedef struct {
    mem_arena arena;
    wire_bytes bytes;
} attempt;

static void read_input(void *state)
{
    attempt *a = state;

    fuzz_read(&a->arena, a->bytes);
}

bool fuzz_try(wire_bytes bytes, sw_error *error)
{
    attempt a = {.bytes = bytes};
    bool is_accepted = error_catch(read_input, &a, error);

    mem_arena_free(&a.arena);
    if (error->status == SW_INTERNAL || error->status == SW_OUT_OF_MEMORY)
        fuzz_report("%s", error->message);
    return is_accepted;
}

/* Both limits are of CPU time, so a busy machine makes no finding and shortens no run. libFuzzer
 * keeps the input on the first signal, and ends in good order on the second. */
static void on_limit(int number)
{
    raise(number == SIGPROF ? SIGABRT : SIGUSR1);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    struct sigaction action = {.sa_handler = on_limit, .sa_flags = SA_RESTART};

    return sigaction(SIGPROF, &action, NULL) || sigaction(SIGXCPU, &action, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sw_error error;

    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_CPU_SECONDS}, NULL);
    fuzz_try((wire_bytes){(const char *)data, size}, &error);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate(data, size, capacity, seed);
}
