/* Weights in the form that a GEMM reads, kept between runs. Any thread may call. */
#ifndef RUNTIME_PACKS_H
#define RUNTIME_PACKS_H

#include "kernel/target.h"
#include "runtime/buffers.h"
#include "runtime/list.h"

/* The place of one view of one weight. It holds the pack of at most one version. */
typedef struct runtime_slot runtime_slot;

/* The slot for the b of a plan with b_is_kept: `offset` elements into a constant's data, or else
 * into that input. `slots` is shared by all who number inputs alike. The slot lasts as long as any
 * arena that asked for it, which the constant must outlive. Raises for lack of memory. */
runtime_slot *runtime_slot_for(mem_arena *arena, runtime_list *slots, const void *constant,
                               int input, int64_t offset, const kernel_gemm_plan *plan);

/* Stays valid and unchanged until it is closed, whatever becomes of its slot. */
typedef struct runtime_pack runtime_pack;

/* The pack of that version. If *is_new, the caller must fill it before anything reads it, and
 * should then publish it. NULL for lack of memory. */
runtime_pack *runtime_pack_open(runtime_slot *slot, uint64_t version, runtime_owner *owner,
                                bool *is_new);
void *runtime_pack_data(runtime_pack *pack);

/* Where the slot's data is just now, or NULL. It may be freed at any time: only prefetch it. */
void *runtime_pack_peek(const runtime_slot *slot);

/* Offers the pack to later runs, if the budget has room, and returns whether it has. */
bool runtime_pack_publish(runtime_slot *slot, runtime_pack *pack);
void runtime_pack_close(runtime_pack *pack);

/* Drops the packs that a lower budget has no room for. */
void runtime_packs_trim(void);

#endif
