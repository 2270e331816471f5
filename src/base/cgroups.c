#include "base/cgroups.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 4096 };

cgroup_files cgroup_own_files = {"/proc/self/cgroup", "/sys/fs/cgroup"};

/* That of one group alone. Below 1 if it has none. */
typedef int64_t limit_reader(const char *folder, bool is_version2);

/* The first or the second number in a file. One that is missing or is a word, such as "max", reads
 * as 0. */
static int64_t read_number(const char *folder, const char *name, bool second)
{
    char path[PATH_BYTES + 32], line[64], *rest;
    int64_t number = 0;

    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    if (fgets(line, sizeof line, file)) {
        number = strtoll(line, &rest, 10);
        number = second ? strtoll(rest, NULL, 10) : number;
    }
    (void)fclose(file);
    return number;
}

static int64_t read_cpus(const char *folder, bool is_version2)
{
    int64_t quota = read_number(folder, is_version2 ? "cpu.max" : "cpu.cfs_quota_us", false);

    if (quota <= 0)
        return 0;

    int64_t period =
        read_number(folder, is_version2 ? "cpu.max" : "cpu.cfs_period_us", is_version2);
    return period > 0 ? (quota - 1) / period + 1 : 0;
}

static int64_t read_bytes(const char *folder, bool is_version2)
{
    return read_number(folder, is_version2 ? "memory.max" : "memory.limit_in_bytes", false);
}

static bool lists(const char *controllers, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = controllers; (at = strstr(at, name)); at++)
        if ((at == controllers || at[-1] == ',') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

/* A container often sees its own group as the root while its path names the host's, so folders
 * that do not exist are passed over on the way up. */
static int64_t climb(const char *root, const char *hierarchy, const char *group,
                     limit_reader *read_limit, int64_t most)
{
    char folder[PATH_BYTES];
    size_t top = strlen(root) + 1 + strlen(hierarchy);

    if (snprintf(folder, sizeof folder, "%s/%s%s", root, hierarchy, group) >= PATH_BYTES)
        return most;
    for (;;) {
        int64_t limit = read_limit(folder, !*hierarchy);
        most = limit > 0 && limit < most ? limit : most;

        char *slash = strrchr(folder + top, '/');
        if (!slash)
            return most;
        *slash = '\0';
    }
}

static int64_t tightest(cgroup_files files, const char *controller, limit_reader *read_limit,
                        int64_t most)
{
    FILE *file = fopen(files.membership, "re");
    char line[PATH_BYTES];

    if (!file)
        return most;
    /* Each line is "id:controllers:group", with no controllers under version 2. */
    while (fgets(line, sizeof line, file)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        group[strcspn(group, "\n")] = '\0';

        /* The folder may list its controllers in another order, but then each has a link to it. */
        bool is_listed = lists(controllers, controller);
        if (is_listed || !*controllers)
            most = climb(files.root, controllers, group, read_limit, most);
        if (is_listed && strcmp(controllers, controller) != 0)
            most = climb(files.root, controller, group, read_limit, most);
    }
    (void)fclose(file);
    return most;
}

int64_t cgroup_cpus(cgroup_files files, int64_t most)
{
    return tightest(files, "cpu", read_cpus, most);
}

int64_t cgroup_bytes(cgroup_files files, int64_t most)
{
    return tightest(files, "memory", read_bytes, most);
}
