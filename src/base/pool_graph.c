#include "base/pool_graph.h"

#include "base/numbers.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

/* How far one search for a task goes. */
enum {
    STAGES_PER_LOOK = 8,
    TASKS_PER_LOOK = 3, /* Those at a share's edge may wait for the neighbour's. */
};

/* A seat's own notes. */
typedef struct pool_cursor {
    alignas(POOL_LINE) int ended; /* All stages before this one have. */
    int own;                      /* No stage before this one has a task left in its share. */
    unsigned victim;
} cursor;

/* Counts a stage's shares. */
typedef struct pool_tally {
    alignas(POOL_LINE) atomic_int claimed;
    atomic_int ended;
} tally;

/* Has a bit for each task of a share. A seat's claims lie together, stage after stage. */
typedef struct pool_claims {
    _Atomic uint64_t claimed, ended;
} claims;

typedef struct {
    int stage, first, count;
    uint64_t all;
    claims *claims;
} share;

static int64_t claims_per_seat(const pool_graph *graph)
{
    int64_t in_line = POOL_LINE / sizeof(claims);

    return (graph->stage_count + in_line - 1) / in_line * in_line;
}

int64_t pool_board_bytes(const pool_graph *graph)
{
    return graph->stage_count * (int64_t)sizeof(tally) +
           graph->seats *
               ((int64_t)sizeof(cursor) + claims_per_seat(graph) * (int64_t)sizeof(claims));
}

pool_board pool_board_start(const pool_graph *graph, void *memory)
{
    pool_board board = {graph, memset(memory, 0, (size_t)pool_board_bytes(graph))};

    board.tallies = (tally *)(board.cursors + graph->seats);
    board.claims = (claims *)(board.tallies + graph->stage_count);
    return board;
}

static int share_count(const pool_graph *graph, int stage)
{
    return (int)base_min(graph->stages[stage].tasks, graph->seats);
}

static uint64_t low_bits(int64_t count)
{
    return count >= POOL_MOST_IN_SHARE ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static share share_at(const pool_board *board, int stage, int number)
{
    const pool_graph *graph = board->graph;
    const pool_stage *s = &graph->stages[stage];
    int shares = share_count(graph, stage), first = s->tasks * number / shares;
    int count = s->tasks * (number + 1) / shares - first;
    int seat = (s->home + number * graph->seats / shares) % graph->seats;

    return (share){stage, first, count, low_bits(count),
                   &board->claims[seat * claims_per_seat(graph) + stage]};
}

static share share_with(const pool_board *board, int stage, int task)
{
    int tasks = board->graph->stages[stage].tasks;

    return share_at(board, stage, ((task + 1) * share_count(board->graph, stage) - 1) / tasks);
}

/* -1 if the seat has none. */
static int own_share(const pool_graph *graph, int stage, int seat)
{
    int seats = graph->seats, shares = share_count(graph, stage);
    int place = (seat + seats - graph->stages[stage].home) % seats;
    int number = (place * shares + seats - 1) / seats;

    return number * seats / shares == place ? number : -1;
}

static uint64_t unclaimed(const share *s)
{
    return s->all & ~atomic_load_explicit(&s->claims->claimed, memory_order_relaxed);
}

static bool has_ended(const pool_board *board, int stage)
{
    return atomic_load(&board->tallies[stage].ended) == share_count(board->graph, stage);
}

/* How many tasks lie wholly below the bound; or with `by_first`, start at or below it. */
static int count_below(const pool_stage *s, double bound, bool by_first)
{
    int low = 0, high = s->tasks;

    while (low < high) {
        int middle = (low + high) / 2;
        const pool_range *points = &s->points[middle];
        if (by_first ? (double)points->first <= bound : (double)points->last < bound)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

pool_range pool_needed_tasks(const pool_graph *graph, pool_place place, const pool_need *need)
{
    const pool_stage *source = &graph->stages[need->stage];

    if (need->is_whole)
        return (pool_range){0, source->tasks - 1};

    pool_range own = graph->stages[place.stage].points[place.task];
    return (pool_range){count_below(source, (double)own.first * need->scale + need->low, false),
                        count_below(source, (double)own.last * need->scale + need->high, true) - 1};
}

static bool have_ended(const pool_board *board, int stage, pool_range tasks)
{
    while (tasks.first <= tasks.last) {
        share s = share_with(board, stage, (int)tasks.first);
        uint64_t wanted =
            s.all & low_bits(tasks.last + 1 - s.first) & ~low_bits(tasks.first - s.first);
        if (wanted & ~atomic_load(&s.claims->ended))
            return false;
        tasks.first = s.first + s.count;
    }
    return true;
}

typedef enum { READY, TASK_WAITS, STAGE_WAITS } readiness;

static readiness readiness_of(const pool_board *board, const cursor *c, pool_place place)
{
    const pool_stage *s = &board->graph->stages[place.stage];

    for (int i = 0; i < s->need_count && s->needs[i].stage >= c->ended; i++) {
        const pool_need *need = &s->needs[i];
        if (has_ended(board, need->stage))
            continue;
        if (need->is_whole)
            return STAGE_WAITS;
        if (!have_ended(board, need->stage, pool_needed_tasks(board->graph, place, need)))
            return TASK_WAITS;
    }
    return READY;
}

/* An owner takes from the front, and a thief from the back. READY means that it has a task. */
static readiness claim(const pool_board *board, const cursor *c, const share *s, bool is_thief,
                       pool_place *place)
{
    uint64_t left = unclaimed(s);

    for (int looks = 0; left && looks < TASKS_PER_LOOK; looks++) {
        int number = is_thief ? 63 - __builtin_clzll(left) : __builtin_ctzll(left);
        uint64_t bit = UINT64_C(1) << number;
        *place = (pool_place){s->stage, s->first + number};
        left &= ~bit;

        readiness state = readiness_of(board, c, *place);
        if (state == STAGE_WAITS)
            return state;
        if (state == TASK_WAITS)
            continue;

        uint64_t before = atomic_fetch_or(&s->claims->claimed, bit);
        if (before & bit)
            continue;
        if ((before | bit) == s->all)
            atomic_fetch_add(&board->tallies[s->stage].claimed, 1);
        return READY;
    }
    return TASK_WAITS;
}

/* Moves the cursor on, and returns the first stage that lies beyond the window. */
static int catch_up(const pool_board *board, cursor *c)
{
    const pool_graph *graph = board->graph;

    while (c->ended < graph->stage_count && has_ended(board, c->ended))
        c->ended++;
    c->own = (int)base_max(c->own, c->ended);
    return (int)base_min(graph->stage_count, c->ended + graph->window + 1);
}

bool pool_claim_own(const pool_board *board, int seat, pool_place *place)
{
    cursor *c = &board->cursors[seat];
    int end = catch_up(board, c);

    for (int stage = c->own, looks = 0; stage < end && looks < STAGES_PER_LOOK; stage++) {
        int number = own_share(board->graph, stage, seat);
        share s = number < 0 ? (share){0} : share_at(board, stage, number);
        if (number < 0 || !unclaimed(&s)) {
            c->own += !looks;
            continue;
        }
        if (claim(board, c, &s, false, place) == READY)
            return true;
        looks++;
    }
    return false;
}

/* A thief starts with its neighbour, and stays with a victim for as long as that has work. */
bool pool_steal(const pool_board *board, int seat, pool_place *place)
{
    const pool_graph *graph = board->graph;
    cursor *c = &board->cursors[seat];
    int end = catch_up(board, c);

    for (int stage = c->ended, looks = 0; stage < end && looks < STAGES_PER_LOOK; stage++) {
        int shares = share_count(graph, stage);
        if (atomic_load(&board->tallies[stage].claimed) == shares)
            continue;

        unsigned start = (unsigned)(seat * shares / graph->seats + 1) + c->victim;
        readiness state = TASK_WAITS;
        for (unsigned i = 0; state == TASK_WAITS && i < base_min(shares, POOL_SHARES_PER_LOOK);
             i++) {
            share s = share_at(board, stage, (int)((start + i) % (unsigned)shares));
            state = claim(board, c, &s, true, place);
            if (state == READY) {
                c->victim += i;
                return true;
            }
        }
        looks++;
    }
    c->victim += POOL_SHARES_PER_LOOK;
    return false;
}

void pool_end_task(const pool_board *board, pool_place place)
{
    share s = share_with(board, place.stage, place.task);
    uint64_t bit = UINT64_C(1) << (place.task - s.first);

    if (atomic_fetch_add(&s.claims->ended, bit) + bit == s.all)
        atomic_fetch_add(&board->tallies[place.stage].ended, 1);
}

typedef struct {
    const pool_board *board;
    pool_graph_task *task;
    void *context;
} graph_job;

static pool_progress take_turn(void *context, int seat)
{
    const graph_job *job = context;
    const pool_board *board = job->board;
    pool_place place;

    if (!pool_claim_own(board, seat, &place) && !pool_steal(board, seat, &place))
        return board->cursors[seat].ended == board->graph->stage_count ? POOL_FINISHED
                                                                       : POOL_BLOCKED;
    job->task(job->context, place, seat);
    pool_end_task(board, place);
    return POOL_WORKED;
}

void pool_run_graph(const pool_board *board, pool_graph_task *task, void *context)
{
    pool_share(board->graph->seats, take_turn, &(graph_job){board, task, context});
}

/* A plain run is a graph of one stage. Each of its tasks is a run of the caller's. */
typedef struct {
    int64_t count, runs;
    pool_task *task;
    void *context;
} plain_job;

static void run_plain(void *context, pool_place place, int seat)
{
    const plain_job *job = context;
    int64_t end = base_share(job->count, job->runs, place.task + 1);

    for (int64_t i = base_share(job->count, job->runs, place.task); i < end; i++)
        job->task(job->context, i, seat);
}

void pool_run(int threads, int64_t count, pool_task *task, void *context)
{
    alignas(POOL_LINE) char memory[(2 * POOL_MOST_SEATS + 1) * POOL_LINE];
    int seats = (int)base_min(base_min(threads, POOL_MOST_SEATS), count);

    if (seats <= 1) {
        for (int64_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }

    pool_stage stage = {(int)base_min(count, (int64_t)seats * POOL_MOST_IN_SHARE)};
    pool_graph graph = {seats, 1, .stages = &stage};
    pool_board board = pool_board_start(&graph, memory);
    pool_run_graph(&board, run_plain, &(plain_job){count, stage.tasks, task, context});
}
