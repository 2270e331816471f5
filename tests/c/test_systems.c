/* Systems that hold a process to less than the machine has. */
#include "base/cgroups.h"
#include "base/pool.h"
#include "busy_model.h"

#include <errno.h>
#include <ftw.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *lay_out(mem_arena *arena, const char *root, const char *name, const char *text)
{
    char *path = mem_format(arena, "%s/%s", root, name);

    for (size_t i = strlen(root) + 1; path[i]; i++)
        if (path[i] == '/')
            mkdir(mem_string(arena, path, i), 0700);

    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0, "%s", path);
    return path;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    return remove(path);
}

static void limits_of_cgroups(mem_arena *arena)
{
    enum { CPUS = 64, BYTES = 1 << 30 }; /* Of the machine. */
    static const char *const files[][2] = {
        {"cpu.max", "max 100000\n"},
        {"memory.max", "max\n"},
        {"pod/cpu.max", "250000 100000\n"},
        {"pod/memory.max", "5000\n"},
        {"pod/loose/cpu.max", "800000 100000\n"},
        {"pod/loose/memory.max", "9000\n"},
        {"pod/loose/tight/cpu.max", "100000 50000\n"},
        {"pod/loose/tight/memory.max", "4000\n"},
        {"pod/a:b c/cpu.max", "1000 100000\n"},
        {"huge/cpu.max", "9223372036854775807 1\n"},
        {"odd/cpu.max", "100000\n"},
        {"odd/memory.max", ""},

        {"cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
        {"cpu,cpuacct/pod/cpu.cfs_quota_us", "450000\n"},
        {"cpu,cpuacct/pod/cpu.cfs_period_us", "100000\n"},
        {"cpu,cpuacct/pod/loose/cpu.cfs_quota_us", "-1\n"},
        {"cpu,cpuacct/pod/loose/tight/cpu.cfs_quota_us", "40000\n"},
        {"cpu,cpuacct/pod/loose/tight/cpu.cfs_period_us", "10000\n"},
        {"memory/memory.limit_in_bytes", "9223372036854771712\n"},
        {"memory/pod/memory.limit_in_bytes", "7000\n"},
    };
    static const struct {
        const char *membership;
        int64_t cpus, bytes;
    } cases[] = {
        {"0::/\n", CPUS, BYTES},
        {"0::/pod/loose\n", 3, 5000},
        {"0::/pod/loose/tight", 2, 4000},
        {"0::/pod/a:b c\n", 1, 5000},
        {"0::/pod/not/mounted\n", 3, 5000},
        {"0::/huge\n", CPUS, BYTES},
        {"0::/odd\n", CPUS, BYTES},
        {"2:cpu,cpuacct:/\n1:memory:/\n", CPUS, BYTES},
        {"3:cpuset:/pod\n2:name=cpu:/pod\n", CPUS, BYTES},
        {"2:cpu,cpuacct:/pod/loose\n1:memory:/pod/loose\n0::/\n", 5, 7000},
        {"2:cpu,cpuacct:/pod/loose/tight\n", 4, BYTES},
        {"2:cpuacct,cpu:/pod\n", 5, BYTES},
        {"nonsense\n:\n", CPUS, BYTES},
    };
    char root[] = "/tmp/spotweld-cgroup-XXXXXX";
    cgroup_files own = {.root = mkdtemp(root)};

    for (int i = 0; i < BASE_COUNT(files); i++)
        lay_out(arena, root, files[i][0], files[i][1]);
    CHECK(!symlink("cpu,cpuacct", mem_format(arena, "%s/cpu", root)), "no link");
    for (int i = 0; i < BASE_COUNT(cases); i++) {
        own.membership = lay_out(arena, root, "self", cases[i].membership);
        CHECK(cgroup_cpus(own, CPUS) == cases[i].cpus && cgroup_bytes(own, BYTES) == cases[i].bytes,
              "%s", cases[i].membership);
    }

    const cgroup_files real = cgroup_own_files;
    cgroup_own_files = (cgroup_files){lay_out(arena, root, "self", "0::/pod/a:b c\n"), root};
    CHECK(pool_default_threads() == 1, "the default follows the quota");
    cgroup_own_files = real;

    /* A container has its own group mounted as the root, under the host's name for it. */
    own = (cgroup_files){lay_out(arena, root, "self", "0::/host/name\n"),
                         mem_format(arena, "%s/pod", root)};
    CHECK(cgroup_cpus(own, CPUS) == 3 && cgroup_cpus(own, 2) == 2, "in a container");
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    CHECK(cgroup_cpus(own, CPUS) == CPUS, "without files");
}

#ifdef __x86_64__ /* Other CPUs get no generated code. */
/* As systemd's MemoryDenyWriteExecute does. */
static bool forbid_executable_memory(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){BASE_COUNT(steps), steps});
}

static void run_model(mem_arena *arena, bool is_forbidden)
{
    sw_session *session = start_session(arena, NULL);
    mem_text def = busy_model(arena);
    sw_graph *g;

    CHECK(sw_take_warning(&failure) == is_forbidden, "%s", failure.message);
    CHECK(!is_forbidden || strstr(failure.message, "forbids executable"), "%s", failure.message);
    CHECK_OK(sw_graph_load_bytes(def.data, def.length, NULL, NULL, &g, &failure));
    CHECK_OK(run_busy(session, hand_over(session, g), busy_images(arena), 5));
}

/* From the start, and as a server does that shuts itself in once it is set up. */
static void no_executable_memory(mem_arena *arena)
{
    for (int is_late = 0; is_late < 2; is_late++) {
        int status = -1;
        pid_t child = fork();

        if (!child) {
            if (is_late)
                run_model(arena, false);
            CHECK(forbid_executable_memory(), "no filter: %s", strerror(errno));
            run_model(arena, __builtin_cpu_supports("avx2"));
            fflush(stdout);
            _exit(check_failures != 0);
        }
        waitpid(child, &status, 0);
        CHECK(status == 0, "the child ended with %d", status);
    }
}
#endif

int main(void)
{
#ifdef __x86_64__
    RUN(no_executable_memory);
#endif
    RUN(limits_of_cgroups);
    return DONE;
}
