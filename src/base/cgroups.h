/* The limits that Linux's control groups put on a process. Nothing here raises or fails. */
#ifndef BASE_CGROUPS_H
#define BASE_CGROUPS_H

#include <stdint.h>

typedef struct {
    const char *membership; /* The file that lists the process's groups. */
    const char *root;       /* The folder of the hierarchies, of either version. */
} cgroup_files;

extern cgroup_files cgroup_own_files; /* Only tests change it. */

/* The tightest limit of the listed groups and of their ancestors, if that is below `most`. */
int64_t cgroup_cpus(cgroup_files files, int64_t most); /* Rounded up. */
int64_t cgroup_bytes(cgroup_files files, int64_t most);

#endif
