#include "runtime/rehearse.h"

#include "runtime/chains/chains.h"

#include <string.h>
#include <time.h>

enum { TIMED_RUNS = 3 };

typedef struct {
    int runs;
    int64_t least; /* Nanoseconds. */
} record;

typedef struct {
    bool is_busy;
    pool_place place;
    int64_t until;
} player;

typedef struct {
    const kernel_program *program;
    const runtime_binding *binding;
    void *temporaries;
    pool_graph_task *task;
    void *context;
    trace *spans;
    mem_arena arena;
    record **records; /* By stage and task. */
    int run;
    pool_board board;
    player *players;
    int64_t now;
} rehearsal;

static runtime_director *director;

void runtime_direct_rehearsals(runtime_director *given)
{
    director = given;
}

/* Time that other processes take does not count. */
static int64_t thread_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The recursion is no deeper than the window, since the stages before that have run. */
static void run_with_needs(rehearsal *r, pool_place place)
{
    const pool_graph *graph = &r->binding->graph;
    const pool_stage *s = &graph->stages[place.stage];
    record *own = &r->records[place.stage][place.task];

    if (own->runs > r->run)
        return;
    for (int i = 0; i < s->need_count; i++) {
        pool_range tasks = pool_needed_tasks(graph, place, &s->needs[i]);
        for (int64_t task = tasks.last; task >= tasks.first; task--)
            run_with_needs(r, (pool_place){s->needs[i].stage, (int)task});
    }

    int64_t before = thread_time(), start = thread_time();
    r->task(r->context, place, 0);

    int64_t time = base_max(thread_time() - start - (start - before), 1);
    own->least = own->runs++ ? base_min(own->least, time) : time;
}

static void run_backwards(rehearsal *r)
{
    const pool_graph *graph = &r->binding->graph;

    for (int first = 0; first < graph->stage_count; first += graph->window + 1)
        for (int stage = (int)base_min(first + graph->window, graph->stage_count - 1);
             stage >= first; stage--)
            for (int task = graph->stages[stage].tasks - 1; task >= 0; task--)
                run_with_needs(r, (pool_place){stage, task});
}

static void run_forwards(rehearsal *r, int end)
{
    for (int stage = 0; stage < end; stage++)
        for (int task = 0; task < r->binding->graph.stages[stage].tasks; task++)
            run_with_needs(r, (pool_place){stage, task});
}

static void run_led_by(rehearsal *r, pool_place lead)
{
    run_forwards(r, lead.stage - r->binding->graph.window);
    run_with_needs(r, lead);
    run_forwards(r, r->binding->graph.stage_count);
}

static void begin(rehearsal *r, int seat)
{
    player *p = &r->players[seat];

    p->is_busy = true;
    p->until = r->now + r->records[p->place.stage][p->place.task].least;
    trace_span_of(r->spans, -1 - seat, "task",
                  runtime_step_name(r->binding->stages[p->place.stage].steps), r->now, p->until);
}

static bool steals(rehearsal *r, int seat)
{
    for (int looks = 0; looks < r->board.graph->seats; looks += POOL_SHARES_PER_LOOK)
        if (pool_steal(&r->board, seat, &r->players[seat].place))
            return true;
    return false;
}

/* Returns the player that will end first, or NULL if all are idle. */
static player *hand_out(rehearsal *r)
{
    int seats = r->board.graph->seats;
    player *first = NULL;

    for (int seat = 0; seat < seats; seat++)
        if (!r->players[seat].is_busy && pool_claim_own(&r->board, seat, &r->players[seat].place))
            begin(r, seat);
    for (int seat = 0; seat < seats; seat++) {
        if (r->players[seat].is_busy)
            continue;
        if (!steals(r, seat))
            break;
        begin(r, seat);
    }
    for (player *p = r->players; p < r->players + seats; p++)
        if (p->is_busy && (!first || p->until < first->until))
            first = p;
    return first;
}

static void play(rehearsal *r)
{
    const pool_graph *graph = &r->binding->graph;
    char *memory = MEM_NEW(&r->arena, char, pool_board_bytes(graph) + POOL_LINE);
    int64_t start = r->now = trace_now();

    r->board = pool_board_start(graph, memory + -(uintptr_t)memory % POOL_LINE);
    r->players = MEM_NEW(&r->arena, player, graph->seats);
    for (player *p; (p = hand_out(r));) {
        r->now = p->until;
        p->is_busy = false;
        pool_end_task(&r->board, p->place);
    }
    trace_span_of(r->spans, 0, "rehearsal", "all tasks", start, r->now);
}

static void rehearse(void *state)
{
    rehearsal *r = state;
    const pool_graph *graph = &r->binding->graph;

    r->records = MEM_NEW(&r->arena, record *, graph->stage_count);
    for (int stage = 0; stage < graph->stage_count; stage++)
        r->records[stage] = MEM_NEW(&r->arena, record, graph->stages[stage].tasks);
    for (; r->spans && r->run < TIMED_RUNS - 1; r->run++)
        run_backwards(r);
    /* What an earlier run left there would hide a read that comes too soon. */
    memset(r->temporaries, 0xa5, (size_t)r->binding->temporary_bytes);
    if (director)
        run_led_by(r, director(r->program, r->binding));
    else
        run_backwards(r);
    if (r->spans)
        play(r);
}

bool runtime_rehearse(const kernel_program *program, const runtime_binding *binding,
                      void *temporaries, pool_graph_task *task, void *context, trace *spans,
                      sw_error *error)
{
    rehearsal r = {program, binding, temporaries, task, context, spans};
    bool ok = error_catch(rehearse, &r, error);

    mem_arena_free(&r.arena);
    return ok;
}
