/* Finding the sizes of a core's data caches. */
#ifndef CPU_CACHES_H
#define CPU_CACHES_H

#include "cpu/cpu.h"

/* Sets them, to sizes for which plans are tested, whatever the machine reports. */
void cpu_find_caches(cpu_machine *machine);

/* Sets those that Linux lists in that folder. */
void cpu_read_caches(cpu_machine *machine, const char *folder);

#endif
