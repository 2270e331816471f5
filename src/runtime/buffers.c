#include "runtime/buffers.h"

#include "base/arena.h"
#include "runtime/list.h"
#include "runtime/session.h"
#include "runtime/stats.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
#endif

enum {
    CLASSES_PER_DOUBLING = 4,
    WORKSPACES = CLASSES_PER_DOUBLING * 48, /* The shelf after those of the size classes. */
    SMALLEST_MAPPING = 128 * 1024,
    LEAST_GROWTH = 16 * 1024 * 1024,
    HUGE_PAGE = 2 * 1024 * 1024,
    CACHE_PERIOD = 4096, /* Addresses this far apart compete for one set of the L1 cache. */
    STAGGER = 9 * RUNTIME_ALIGNMENT,
};

struct runtime_owner {
    atomic_int references; /* Its blocks, and itself until it ends. */
    bool ended;
};

/* Stands just before its data. */
typedef struct {
    _Alignas(RUNTIME_ALIGNMENT) runtime_link on_shelf;
    runtime_link among_idle;
    runtime_owner *owner;
    int64_t capacity;
    char *mapping; /* NULL if it is from the heap. */
    int shelf;
    bool kept;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static runtime_list shelves[WORKSPACES + 1], idle;
static int64_t budget, idle_bytes, kept_bytes;
static _Atomic int64_t mapped_bytes;

static void enter(void)
{
    pthread_mutex_lock(&lock);
}

static void leave(void)
{
    pthread_mutex_unlock(&lock);
}

static void survive_forks(void)
{
    pthread_atfork(enter, leave, leave);
}

void runtime_buffers_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, survive_forks);
}

/* Rounds bytes up to the capacity of its class. */
static int size_class(int64_t *bytes)
{
    int64_t units = *bytes > 0 ? (*bytes - 1) / RUNTIME_ALIGNMENT : 0;
    int doublings = 0;

    while (units >> doublings >= INT64_C(2) * CLASSES_PER_DOUBLING)
        doublings++;
    *bytes = (((units >> doublings) + 1) << doublings) * RUNTIME_ALIGNMENT;
    return doublings * CLASSES_PER_DOUBLING + (int)(units >> doublings);
}

static size_t mapping_bytes(int64_t capacity)
{
    return (size_t)runtime_round_up(capacity + CACHE_PERIOD, sysconf(_SC_PAGESIZE));
}

/* Large mappings start on a huge page, which saves most of their faults and TLB misses. A huge page
 * is resident as a whole, so only those are asked for that the `used` bytes nearly fill. */
static char *map_pages(size_t bytes, size_t used)
{
    size_t spare = bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, bytes + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return NULL;
    if (!spare)
        return start;

    size_t before = -(uintptr_t)start % HUGE_PAGE;
    if (before)
        munmap(start, before);
    munmap(start + before + bytes, spare - before);

    size_t huge = (used + HUGE_PAGE / 8) / HUGE_PAGE * HUGE_PAGE;
    madvise(start + before, huge < bytes ? huge : bytes, MADV_HUGEPAGE);
    return start + before;
}

/* Mappings cannot reuse what the heap has free, which after a host has optimized a graph, or let go
 * of the first values of its variables, may be more than a run needs. So the heap is trimmed when
 * the mappings reach a new height. Steady runs never do that. */
static void note_mapping(int64_t capacity)
{
    static _Atomic int64_t next_height = LEAST_GROWTH;
    int64_t height = atomic_fetch_add(&mapped_bytes, capacity) + capacity;

    if (height < next_height)
        return;
    next_height = height + LEAST_GROWTH + height / 16;
    mem_trim_heap();
}

static block *create(runtime_owner *owner, int64_t used, int64_t capacity, int shelf)
{
    static atomic_uint mappings;
    char *mapping = NULL;
    block *b;

    if (capacity < SMALLEST_MAPPING) {
        b = aligned_alloc(RUNTIME_ALIGNMENT, sizeof *b + (size_t)capacity);
    } else {
        mapping = map_pages(mapping_bytes(capacity), (size_t)used);
        b = mapping ? (block *)(mapping + mappings++ * STAGGER % CACHE_PERIOD) : NULL;
    }
    if (!b)
        return NULL;
    if (mapping)
        note_mapping(capacity);
    *b = (block){.owner = owner, .capacity = capacity, .mapping = mapping, .shelf = shelf};
    owner->references++;
    runtime_count(RUNTIME_ALLOCATIONS, 1);
    return b;
}

static void forget(runtime_owner *owner)
{
    if (--owner->references == 0)
        free(owner);
}

/* Frees a list of blocks. That is slow, so it waits until the lock is left. */
static void leave_and_destroy(const runtime_list *doomed)
{
    leave();
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot tell that no block is listed twice. */
    for (runtime_link *link = doomed->newest; link;) {
        block *b = RUNTIME_ITEM(link, block, among_idle);
        link = link->older;
        ASAN_UNPOISON_MEMORY_REGION(b + 1, (size_t)b->capacity);
        forget(b->owner);
        if (b->mapping) {
            mapped_bytes -= b->capacity;
            munmap(b->mapping, mapping_bytes(b->capacity));
        } else {
            free(b);
        }
    }
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
}

static void unshelve(block *b)
{
    runtime_list_remove(&shelves[b->shelf], &b->on_shelf);
    runtime_list_remove(&idle, &b->among_idle);
    idle_bytes -= b->capacity;
}

static void evict(block *b, runtime_list *doomed)
{
    unshelve(b);
    runtime_list_add(doomed, &b->among_idle);
}

static void trim(int64_t limit, runtime_list *doomed)
{
    while (idle.oldest && idle_bytes + kept_bytes > limit)
        evict(RUNTIME_ITEM(idle.oldest, block, among_idle), doomed);
}

runtime_owner *runtime_owner_new(void)
{
    runtime_owner *owner = calloc(1, sizeof *owner);

    runtime_buffers_watch_forks();
    if (owner)
        owner->references = 1;
    return owner;
}

void runtime_owner_end(runtime_owner *owner)
{
    runtime_list doomed = {0};

    enter();
    owner->ended = true;
    for (runtime_link *link = idle.newest; link;) {
        block *b = RUNTIME_ITEM(link, block, among_idle);
        link = link->older;
        if (b->owner == owner)
            evict(b, &doomed);
    }
    leave_and_destroy(&doomed);
    forget(owner);
}

/* The most recently released block that is large enough, since it may still be in a cache. If there
 * is none, the new block replaces one that was too small. */
static block *reuse(int shelf, int64_t bytes)
{
    runtime_list doomed = {0};
    block *found = NULL;

    enter();
    for (runtime_link *link = shelves[shelf].newest; link && !found; link = link->older)
        if (RUNTIME_ITEM(link, block, on_shelf)->capacity >= bytes)
            found = RUNTIME_ITEM(link, block, on_shelf);
    if (found)
        unshelve(found);
    else if (shelves[shelf].oldest)
        evict(RUNTIME_ITEM(shelves[shelf].oldest, block, on_shelf), &doomed);
    leave_and_destroy(&doomed);
    return found;
}

static void *take(runtime_owner *owner, int64_t bytes, bool is_workspace)
{
    if (bytes > RUNTIME_MOST_BYTES)
        return NULL;

    int64_t capacity = bytes;
    int class = size_class(&capacity), shelf = is_workspace ? WORKSPACES : class;
    block *b = reuse(shelf, capacity);
    if (!b)
        b = create(owner, bytes, capacity, shelf);
    if (!b) { /* What lies idle may be just what the system lacks. */
        runtime_list doomed = {0};
        enter();
        trim(0, &doomed);
        leave_and_destroy(&doomed);
        b = create(owner, bytes, capacity, shelf);
    }
    if (!b)
        return NULL;
    ASAN_POISON_MEMORY_REGION(b + 1, (size_t)b->capacity);
    ASAN_UNPOISON_MEMORY_REGION(b + 1, bytes > 0 ? (size_t)bytes : RUNTIME_ALIGNMENT);
    return b + 1;
}

void *runtime_take(runtime_owner *owner, int64_t bytes)
{
    return take(owner, bytes, false);
}

void *runtime_take_workspace(runtime_owner *owner, int64_t bytes)
{
    return take(owner, bytes, true);
}

void runtime_release(void *data)
{
    if (!data)
        return;

    block *b = (block *)data - 1;
    runtime_list doomed = {0};
    ASAN_POISON_MEMORY_REGION(data, (size_t)b->capacity);
    enter();
    if (b->kept)
        kept_bytes -= b->capacity;
    b->kept = false;
    if (b->owner->ended || b->capacity > budget - kept_bytes) {
        runtime_list_add(&doomed, &b->among_idle);
    } else {
        runtime_list_add(&shelves[b->shelf], &b->on_shelf);
        runtime_list_add(&idle, &b->among_idle);
        idle_bytes += b->capacity;
        trim(budget, &doomed);
    }
    leave_and_destroy(&doomed);
}

/* Kept buffers leave a share of the budget for workspaces and outputs. */
static int64_t most_kept(void)
{
    return budget - budget / 4;
}

bool runtime_keep(void *data)
{
    block *b = (block *)data - 1;
    runtime_list doomed = {0};

    enter();
    bool fits = b->capacity <= most_kept() - kept_bytes;
    if (fits) {
        b->kept = true;
        kept_bytes += b->capacity;
        trim(budget, &doomed);
    }
    leave_and_destroy(&doomed);
    return fits;
}

void runtime_set_budget(int64_t bytes)
{
    runtime_list doomed = {0};

    enter();
    budget = bytes;
    trim(budget, &doomed);
    leave_and_destroy(&doomed);
}

bool runtime_kept_overflows(void)
{
    enter();
    bool overflows = kept_bytes > most_kept();
    leave();
    return overflows;
}

int64_t runtime_bytes_held(void)
{
    enter();
    int64_t bytes = idle_bytes + kept_bytes;
    leave();
    return bytes;
}
