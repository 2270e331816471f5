/* How many CPUs the process may use. */
#include "base/pool.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATH_BYTES = 1024 };

/* Reads up to two numbers. One that is missing or is a word, such as "max", reads as 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[PATH_BYTES + 32], line[64], *rest;

    numbers[0] = numbers[1] = 0;
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    (void)fclose(file);
}

static int folder_quota(const char *folder, bool version2)
{
    long long quota[2], period[2];

    read_numbers(folder, version2 ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (version2)
        period[0] = quota[1];
    else
        read_numbers(folder, "cpu.cfs_period_us", period);
    if (quota[0] <= 0 || period[0] <= 0)
        return 0;
    long long cpus = (quota[0] - 1) / period[0] + 1;
    return cpus < INT_MAX ? (int)cpus : INT_MAX;
}

/* 0 stands for no limit. */
static int tighter(int a, int b)
{
    return a && (!b || a < b) ? a : b;
}

static bool lists_cpu(const char *controllers)
{
    for (const char *at = controllers; (at = strstr(at, "cpu")); at++)
        if ((at == controllers || at[-1] == ',') && (at[3] == ',' || !at[3]))
            return true;
    return false;
}

/* A container often sees its own group as the root while its path names the host's, so folders
 * that do not exist are passed over on the way up. */
static int group_quota(const char *root, const char *controllers, const char *group)
{
    char folder[PATH_BYTES];
    size_t top = strlen(root) + 1 + strlen(controllers);
    int quota = 0;

    if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) >= PATH_BYTES)
        return 0;
    for (;;) {
        quota = tighter(quota, folder_quota(folder, !*controllers));
        char *slash = strrchr(folder + top, '/');
        if (!slash)
            return quota;
        *slash = '\0';
    }
}

int pool_cgroup_quota(const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    char line[PATH_BYTES];
    int quota = 0;

    if (!file)
        return 0;
    /* Each line is "id:controllers:group", with no controllers under version 2. */
    while (fgets(line, sizeof line, file)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        group[strcspn(group, "\n")] = '\0';
        if (!*controllers || lists_cpu(controllers))
            quota = tighter(quota, group_quota(root, controllers, group));
    }
    (void)fclose(file);
    return quota;
}

static int affinity_count(void)
{
#ifdef __linux__
    cpu_set_t sets[8];

    if (sched_getaffinity(0, sizeof sets, sets) == 0)
        return CPU_COUNT_S(sizeof sets, sets);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
}

int pool_default_threads(void)
{
    return tighter(affinity_count(), pool_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
