/* Plays an allocator through time. The workspace is a chain of pieces, and the free ones also sit
 * in bins by size, most recently freed first. Each request looks at a bounded number of them. */
#include "runtime/plan.h"

#include "runtime/buffers.h"
#include "runtime/list.h"

#include <stdlib.h>
#include <string.h>

enum {
    BINS = 64,
    LOOKS_PER_BIN = 8,
    SIMILAR_BINS = 2, /* Further up, a tighter fit matters more than a warm cache. */
    SMALLEST_STREAM = 16 * 1024,
    STAGGER_PERIOD = 1024,
    STAGGER = 9 * RUNTIME_ALIGNMENT,
    MOST_TIGHTENED = 8192, /* The time for it grows with the square. */
    MOST_CENTERED = 512,   /* Likewise. */
};

typedef struct piece {
    struct piece *below, *above;
    runtime_link in_bin;
    int64_t offset, bytes;
    int freed_at;
    bool is_free;
} piece;

typedef struct {
    runtime_list bins[BINS];
    piece *top, *unused;
} workspace;

typedef struct {
    int time, index;
    int64_t bytes;
} event;

/* Streams of a round size would all start at one offset modulo 4096, and fight over cache sets. */
static int64_t padded(int64_t bytes)
{
    if (bytes < SMALLEST_STREAM)
        return runtime_round_up(bytes, RUNTIME_ALIGNMENT);
    return runtime_round_up(bytes - STAGGER, STAGGER_PERIOD) + STAGGER;
}

static int bin_of(int64_t bytes)
{
    return 63 - __builtin_clzll((unsigned long long)bytes);
}

static void add_to_bin(workspace *w, piece *p, int time)
{
    p->is_free = true;
    p->freed_at = time;
    runtime_list_add(&w->bins[bin_of(p->bytes)], &p->in_bin);
}

static void remove_from_bin(workspace *w, piece *p)
{
    p->is_free = false;
    runtime_list_remove(&w->bins[bin_of(p->bytes)], &p->in_bin);
}

static piece *first_fit(const runtime_list *bin, int64_t bytes)
{
    runtime_link *link = bin->newest;

    for (int looks = 0; link && looks < LOOKS_PER_BIN; looks++, link = link->older)
        if (RUNTIME_ITEM(link, piece, in_bin)->bytes >= bytes)
            return RUNTIME_ITEM(link, piece, in_bin);
    return NULL;
}

static piece *choose(const workspace *w, int64_t bytes)
{
    piece *best = NULL;

    for (int own = bin_of(bytes), bin = own; bin < BINS; bin++) {
        if (best && bin >= own + SIMILAR_BINS)
            break;
        piece *p = first_fit(&w->bins[bin], bytes);
        if (p && (!best || p->freed_at > best->freed_at))
            best = p;
    }
    return best;
}

static piece *insert_above(workspace *w, piece *below, int64_t bytes)
{
    piece *p = w->unused++;

    *p = (piece){below, below->above, .offset = below->offset + below->bytes, .bytes = bytes};
    *(below->above ? &below->above->below : &w->top) = p;
    below->above = p;
    return p;
}

static piece *allocate(workspace *w, int64_t bytes)
{
    piece *p = choose(w, bytes);

    if (!p && !w->top->is_free)
        return insert_above(w, w->top, bytes);

    p = p ? p : w->top;
    remove_from_bin(w, p);
    int64_t rest = p->bytes - bytes;
    p->bytes = bytes;
    if (rest > 0)
        add_to_bin(w, insert_above(w, p, rest), p->freed_at);
    return p;
}

static void absorb_above(workspace *w, piece *p)
{
    p->bytes += p->above->bytes;
    p->above = p->above->above;
    *(p->above ? &p->above->below : &w->top) = p;
}

static void release(workspace *w, piece *p, int time)
{
    if (p->above && p->above->is_free) {
        remove_from_bin(w, p->above);
        absorb_above(w, p);
    }
    if (p->below->is_free) {
        p = p->below;
        remove_from_bin(w, p);
        absorb_above(w, p);
    }
    add_to_bin(w, p, time);
}

/* By time, and then the largest first, since those are the hardest to fit. */
static int compare_events(const void *left, const void *right)
{
    const event *a = left, *b = right;

    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->index - b->index;
}

int64_t runtime_plan(mem_arena *scratch, int count, runtime_temporary *temporaries)
{
    event *starts = MEM_NEW(scratch, event, count), *ends = MEM_NEW(scratch, event, count);
    size_t events = 0;

    for (int i = 0; i < count; i++) {
        const runtime_temporary *t = &temporaries[i];
        if (t->bytes) {
            ERROR_ASSERT(t->first <= t->last);
            starts[events] = (event){t->first, i, padded(t->bytes)};
            ends[events++] = (event){t->last, i, 0};
        }
    }
    qsort(starts, events, sizeof *starts, compare_events);
    qsort(ends, events, sizeof *ends, compare_events);

    /* An empty piece that is never free lies at the bottom, and each request adds at most one. */
    piece *pieces = MEM_NEW(scratch, piece, events + 1),
          **placed = MEM_NEW(scratch, piece *, count);
    workspace w = {.top = pieces, .unused = pieces + 1};
    for (const event *start = starts; start < starts + events; start++) {
        for (; ends->time < start->time; ends++)
            release(&w, placed[ends->index], ends->time);
        placed[start->index] = allocate(&w, start->bytes);
        temporaries[start->index].offset = placed[start->index]->offset;
        if (w.top->offset + w.top->bytes > RUNTIME_MOST_BYTES)
            error_raise(SW_OUT_OF_MEMORY, "out of memory: the temporaries are too large");
    }
    return w.top->offset + w.top->bytes;
}

/* A temporary whose bytes are padded, and its place in the caller's list. */
typedef struct {
    runtime_temporary t;
    int index;
} block;

static int by_falling_size(const void *left, const void *right)
{
    const block *a = left, *b = right;

    if (a->t.bytes != b->t.bytes)
        return a->t.bytes > b->t.bytes ? -1 : 1;
    return a->t.last != b->t.last ? b->t.last - a->t.last : a->index - b->index;
}

/* Gives the last block the lowest offset that is free for all its life. The others stand by offset,
 * and it moves in among them. Returns where it ends. */
static int64_t sink_last(block *blocks, int last)
{
    block own = blocks[last];
    int at = 0;

    own.t.offset = 0;
    for (const block *b = blocks; b < blocks + last; b++) {
        if (b->t.offset >= own.t.offset + own.t.bytes)
            break;
        if (b->t.first <= own.t.last && own.t.first <= b->t.last &&
            b->t.offset + b->t.bytes > own.t.offset)
            own.t.offset = b->t.offset + b->t.bytes;
    }
    while (at < last && blocks[at].t.offset <= own.t.offset)
        at++;
    memmove(blocks + at + 1, blocks + at, (size_t)(last - at) * sizeof *blocks);
    blocks[at] = own;
    return own.t.offset + own.t.bytes;
}

int64_t runtime_tighten(mem_arena *scratch, int count, runtime_temporary *temporaries, int64_t span)
{
    block *blocks = MEM_NEW(scratch, block, count);
    int64_t top = 0;
    int used = 0;

    for (int i = 0; i < count; i++) {
        const runtime_temporary *t = &temporaries[i];
        if (t->bytes)
            blocks[used++] = (block){{padded(t->bytes), t->first, t->last}, i};
    }
    if (used > MOST_TIGHTENED)
        return span;
    qsort(blocks, (size_t)used, sizeof *blocks, by_falling_size);
    for (int i = 0; i < used; i++) {
        int64_t end = sink_last(blocks, i);
        if (end >= span)
            return span;
        top = end > top ? end : top;
    }
    for (int i = 0; i < used; i++)
        temporaries[blocks[i].index].offset = blocks[i].t.offset;
    return top;
}

/* Temporaries that lie around one middle. The first is the largest. */
typedef VEC(const block *) sharers;

static bool has_time_for(const sharers *place, const runtime_temporary *t)
{
    for (int i = 0; i < place->count; i++)
        if (place->at[i]->t.first <= t->last && t->first <= place->at[i]->t.last)
            return false;
    return true;
}

int64_t runtime_center(mem_arena *scratch, int count, runtime_temporary *temporaries, int64_t least,
                       int64_t most)
{
    runtime_temporary *rest = mem_copy(scratch, temporaries, (size_t)count * sizeof *rest);
    block *blocks = MEM_NEW(scratch, block, count);
    int used = 0;

    for (int i = 0; i < count; i++) {
        if (rest[i].bytes && rest[i].bytes >= least) {
            blocks[used++] = (block){rest[i], i};
            rest[i].bytes = 0;
        }
    }
    if (used < 2 || used > MOST_CENTERED)
        return 0;
    qsort(blocks, (size_t)used, sizeof *blocks, by_falling_size);

    sharers *places = MEM_NEW(scratch, sharers, used);
    int64_t top = runtime_plan(scratch, count, rest);
    for (block *b = blocks; b < blocks + used; b++) {
        sharers *place = places;
        while (!has_time_for(place, &b->t))
            place++;
        if (place->count) {
            const runtime_temporary *largest = &place->at[0]->t;
            b->t.offset =
                largest->offset + ((largest->bytes - b->t.bytes) / 2 & -RUNTIME_ALIGNMENT);
        } else {
            b->t.offset = top;
            top += padded(b->t.bytes);
        }
        if (top > most)
            return 0;
        VEC_PUSH(scratch, place, b);
        rest[b->index].offset = b->t.offset;
    }
    for (int i = 0; i < count; i++)
        temporaries[i].offset = rest[i].offset;
    return top;
}
