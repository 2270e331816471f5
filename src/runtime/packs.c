#include "runtime/packs.h"

#include "runtime/session.h"
#include "runtime/stats.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The start of a recycled buffer; the data follows. */
struct runtime_pack {
    _Alignas(RUNTIME_ALIGNMENT) atomic_int references;
    uint64_t version;
};

/* All that the packed form depends on, but for the contents. It has no padding. */
typedef struct {
    int64_t constant, input, offset, dtype, n, k, row, column, bytes;
    kernel_wraps wraps;
    int64_t batch_size[IR_MAX_RANK], batch_stride[IR_MAX_RANK];
} view;

struct runtime_slot {
    runtime_link among_peers, among_filled;
    runtime_list *peers;
    int references;
    runtime_pack *pack;
    uint64_t used_at, refused_at;
    view key;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static runtime_list filled; /* By last use. */
static uint64_t now;

static view view_of(const void *constant, int input, int64_t offset, const kernel_gemm_plan *plan)
{
    const kernel_gemm *gemm = &plan->gemm;
    view key = {(intptr_t)constant, input,          offset,
                gemm->dtype,        gemm->n,        gemm->k,
                gemm->b.row,        gemm->b.column, plan->packed_bytes,
                gemm->b.row_wraps};

    for (int d = 0, own = 0; d < gemm->batch_rank; d++) {
        if (gemm->batch[d] > 1 && gemm->b.batch[d]) {
            key.batch_size[own] = gemm->batch[d];
            key.batch_stride[own++] = gemm->b.batch[d];
        }
    }
    return key;
}

static void empty(runtime_slot *slot)
{
    if (!slot->pack)
        return;
    runtime_list_remove(&filled, &slot->among_filled);
    runtime_pack_close(slot->pack);
    slot->pack = NULL;
}

static void release_slot(void *object)
{
    runtime_slot *slot = object;

    pthread_mutex_lock(&lock);
    if (--slot->references == 0) {
        empty(slot);
        runtime_list_remove(slot->peers, &slot->among_peers);
        free(slot);
    }
    pthread_mutex_unlock(&lock);
}

static runtime_slot *find_or_add(runtime_list *slots, const view *key)
{
    for (runtime_link *link = slots->newest; link; link = link->older) {
        runtime_slot *slot = RUNTIME_ITEM(link, runtime_slot, among_peers);
        if (!memcmp(&slot->key, key, sizeof *key))
            return slot;
    }

    runtime_slot *slot = malloc(sizeof *slot);
    if (slot) {
        *slot = (runtime_slot){.peers = slots, .key = *key};
        runtime_list_add(slots, &slot->among_peers);
    }
    return slot;
}

runtime_slot *runtime_slot_for(mem_arena *arena, runtime_list *slots, const void *constant,
                               int input, int64_t offset, const kernel_gemm_plan *plan)
{
    view key = view_of(constant, input, offset, plan);

    pthread_mutex_lock(&lock);
    runtime_slot *slot = find_or_add(slots, &key);
    if (slot)
        slot->references++;
    pthread_mutex_unlock(&lock);
    if (!slot)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    mem_on_free(arena, release_slot, slot);
    return slot;
}

runtime_pack *runtime_pack_open(runtime_slot *slot, uint64_t version, runtime_owner *owner,
                                bool *is_new)
{
    pthread_mutex_lock(&lock);
    if (slot->pack && slot->pack->version != version)
        empty(slot); /* Before the next is taken, which can then have the same memory. */

    runtime_pack *pack = slot->pack;
    if (pack) {
        pack->references++;
        slot->used_at = ++now;
        runtime_list_remove(&filled, &slot->among_filled);
        runtime_list_add(&filled, &slot->among_filled);
    }
    pthread_mutex_unlock(&lock);

    *is_new = !pack;
    if (pack)
        return pack;
    pack = runtime_take(owner, (int64_t)sizeof *pack + slot->key.bytes);
    if (pack) {
        atomic_init(&pack->references, 1);
        pack->version = version;
        runtime_count(RUNTIME_PACKINGS, 1);
    }
    return pack;
}

void *runtime_pack_data(runtime_pack *pack)
{
    return pack + 1;
}

void *runtime_pack_peek(const runtime_slot *slot)
{
    pthread_mutex_lock(&lock);
    void *data = slot->pack ? runtime_pack_data(slot->pack) : NULL;
    pthread_mutex_unlock(&lock);
    return data;
}

static runtime_slot *least_used(void)
{
    return filled.oldest ? RUNTIME_ITEM(filled.oldest, runtime_slot, among_filled) : NULL;
}

/* Only packs that nobody has used since this slot was last refused make way. Dropping the least
 * recently used would leave a model that is larger than the budget with no hit at all. */
static bool make_room(const runtime_slot *slot, runtime_pack *pack)
{
    while (!runtime_keep(pack)) {
        runtime_slot *victim = least_used();
        if (!victim || victim->used_at >= slot->refused_at)
            return false;
        empty(victim);
    }
    return true;
}

bool runtime_pack_publish(runtime_slot *slot, runtime_pack *pack)
{
    pthread_mutex_lock(&lock);
    empty(slot);

    bool is_kept = make_room(slot, pack);
    if (is_kept) {
        pack->references++;
        slot->pack = pack;
        slot->used_at = ++now;
        runtime_list_add(&filled, &slot->among_filled);
    } else {
        slot->refused_at = ++now;
    }
    pthread_mutex_unlock(&lock);
    return is_kept;
}

void runtime_pack_close(runtime_pack *pack)
{
    if (--pack->references == 0)
        runtime_release(pack);
}

void runtime_packs_trim(void)
{
    pthread_mutex_lock(&lock);
    while (filled.oldest && runtime_kept_overflows())
        empty(least_used());
    pthread_mutex_unlock(&lock);
}
