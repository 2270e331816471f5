#include "cpu/caches.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <cpuid.h>

/* Intel and AMD list their caches in one form, under different leaves. */
static void ask_processor(cpu_machine *sizes, unsigned leaf)
{
    enum { NO_MORE = 0, INSTRUCTIONS = 2 };
    unsigned a, b, c, d;

    for (unsigned i = 0; i < 8 && __get_cpuid_count(leaf, i, &a, &b, &c, &d); i++) {
        unsigned kind = a & 31, level = a >> 5 & 7;
        int64_t ways = (b >> 22) + 1, partitions = (b >> 12 & 1023) + 1, line = (b & 4095) + 1;
        if (kind == NO_MORE)
            return;
        if (kind != INSTRUCTIONS && (level == 1 || level == 2))
            *(level == 1 ? &sizes->l1_bytes : &sizes->l2_bytes) =
                ways * partitions * line * ((int64_t)c + 1);
    }
}
#endif

enum { LONGEST_WORD = 32 };

static bool read_word(const char *folder, int index, const char *name, char word[LONGEST_WORD])
{
    char path[1024];

    (void)snprintf(path, sizeof path, "%s/index%d/%s", folder, index, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    bool found = fgets(word, LONGEST_WORD, file);
    (void)fclose(file);
    return found;
}

void cpu_read_caches(cpu_machine *machine, const char *folder)
{
    char type[LONGEST_WORD], level[LONGEST_WORD], size[LONGEST_WORD];

    for (int i = 0; read_word(folder, i, "level", level); i++) {
        if (!read_word(folder, i, "type", type) || type[0] == 'I' ||
            !read_word(folder, i, "size", size))
            continue;

        int64_t kilobytes = base_min(strtoll(size, NULL, 10), INT32_MAX);
        if (kilobytes > 0 && (level[0] == '1' || level[0] == '2'))
            *(level[0] == '1' ? &machine->l1_bytes : &machine->l2_bytes) = kilobytes << 10;
    }
}

void cpu_find_caches(cpu_machine *machine)
{
    machine->l1_bytes = 32 << 10;
    machine->l2_bytes = 512 << 10;
#ifdef __x86_64__
    ask_processor(machine, 4);
    ask_processor(machine, 0x8000001d);
#else
    cpu_read_caches(machine, "/sys/devices/system/cpu/cpu0/cache");
#endif
    /* A larger L2 is shared by several cores, or invented by a virtual machine. */
    machine->l1_bytes = base_min(base_max(machine->l1_bytes, 16 << 10), 128 << 10);
    machine->l2_bytes = base_min(base_max(machine->l2_bytes, 128 << 10), 2 << 20);
}
