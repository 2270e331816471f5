/* Finds the runs of steps, and their tiles, with which a chain gains the most. */
#include "base/numbers.h"
#include "runtime/chains/chains.h"

#include <math.h>

/* Cycles for a byte that comes from L2, from the shared cache, or from memory. */
#define NEAR_PRICE 0.02
#define SHARED_PRICE 0.04
#define FAR_PRICE 0.2

/* A replay is there to spare memory, which it does only in a chain. */
#define REPLAY_PRICE 4.0

/* The bytes that the shared cache can be trusted with, and those that it surely loses. */
#define SHARED_BYTES 6e6
#define FAR_BYTES 24e6

#define STRAGGLING 0.1 /* Of a task. */

/* Kernels on their own prefetch more, and start sooner. So a chain must gain this share. */
#define MARGIN 0.03

enum { JOIN_CYCLES = 1000, CALL_CYCLES = 300, SHORTEST_TILE_CYCLES = 6000 };

/* Rows of a product: a multiple of the microkernels' heights, the fewest that keep those busy, and
 * about as many as a GEMM on its own takes through one pass over b. */
enum { ROW_UNIT = 12, FEWEST_PRODUCT_ROWS = 24, ROWS_PER_PASS = 384 };

/* These fix the bits of sums, so they follow no machine. */
enum {
    SUM_TILE_DEPTH = 96,
    SHORTEST_PART = 256,
    SUM_TASKS = 32,
    NOMINAL_THREADS = 8,
    NOMINAL_L2 = 512 << 10,
};

enum { FORCED_TILE_ROWS = 3 };

typedef struct {
    runtime_chainer *c;
    int threads;
    double l2;
    bool allows_sums;
} chooser;

/* Some steps as a chain. */
typedef struct {
    int first, end;
    int64_t rows;
    double cycles, row_bytes; /* The second: the most that one step touches between the steps. */
    double moved, saved;      /* Bytes between the steps, and their cost without the chain. */
    double b_bytes;           /* One matrix for each product. */
    int joins;
} candidate;

typedef struct {
    runtime_cutting cut;
    double gain;
} choice;

static int64_t common(int64_t a, int64_t b)
{
    for (b = base_max(b, 1); b;) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static int64_t parts_of(int64_t count, int64_t size)
{
    return (count - 1) / size + 1;
}

static const runtime_step *step_at(const chooser *s, int i)
{
    return &s->c->binding->steps[i];
}

static int64_t value_of(const chooser *s, const sym *size)
{
    return sym_eval(size, s->c->binding->key);
}

static double ramp(double x, double from, double to)
{
    return fmin(fmax((x - from) / (to - from), 0), 1);
}

/* Beyond what L2 would cost, when that many threads share the bytes. */
static double price(const chooser *s, double bytes, int threads)
{
    return SHARED_PRICE * ramp(bytes / threads, s->l2 / 4, 2 * s->l2) +
           (FAR_PRICE - SHARED_PRICE) * ramp(bytes, SHARED_BYTES, FAR_BYTES);
}

static double bytes_of_b(const chooser *s, const runtime_step *step)
{
    return (double)value_of(s, step->nest->gemm.k) *
           (double)step->axes[step->nest->rank - 1].extent * ir_dtype_size(step->nest->gemm.dtype);
}

static candidate study(const chooser *s, int first, int end)
{
    candidate x = {first, end};

    runtime_mark_usages(s->c, first, end);
    for (int i = first; i < end; i++) {
        const runtime_step *step = step_at(s, i);
        const kernel_nest *nest = step->nest;
        double touched = 0;

        x.rows = common(x.rows, value_of(s, nest->chain.rows));
        if (nest->kind == KERNEL_LOOPS)
            x.rows = common(x.rows, nest->turned_count ? 1 : runtime_points(step, nest->rank));
        for (int j = 0; j < nest->buffer_count; j++) {
            int buffer = nest->buffers[j];
            if (!runtime_is_between(s->c, buffer))
                continue;

            /* A store fetches its lines, and later sends them back. */
            double bytes = (double)s->c->usages[buffer].bytes, trips = 1;
            if (j >= nest->buffer_count - nest->written_count)
                trips = runtime_is_local(s->c, buffer, first, end) ? 2 : 0;
            x.rows = common(x.rows, value_of(s, nest->chain.buffer_rows[j]));
            x.moved += trips * bytes;
            x.saved += nest->chain.is_replay && trips > 1 ? bytes * REPLAY_PRICE : 0;
            x.saved += trips * bytes * price(s, bytes, s->threads);
            touched += bytes;
        }
        if (i > first && runtime_are_siblings(step - 1, step) &&
            !runtime_is_between(s->c, nest->gemm.a.buffer)) {
            double bytes = (double)s->c->usages[nest->gemm.a.buffer].bytes;
            x.moved += bytes;
            x.saved += bytes * price(s, bytes, s->threads);
            touched += bytes;
        }
        x.row_bytes = fmax(x.row_bytes, touched);
        x.cycles += step->cycles;
        x.joins += i > first && nest->bundle != step[-1].nest->bundle;
        x.b_bytes += nest->kind == KERNEL_GEMM ? bytes_of_b(s, step) : 0;
    }
    x.row_bytes /= (double)x.rows;
    return x;
}

/* What it costs a product to pass over b for each tile; or INFINITY, if tiles are too thin. */
static double cost_of_passes(const chooser *s, const candidate *x, const runtime_step *step,
                             int64_t tiles, double pass_price)
{
    const kernel_nest *nest = step->nest;
    double rows = (double)runtime_points(step, nest->rank - 1);
    double shared = (double)runtime_rows_per_b(s->c, step), matrices = rows / shared;
    double passes = fmax((double)tiles / matrices, 1);

    if (passes > 1 && shared / passes < FEWEST_PRODUCT_ROWS)
        return INFINITY;

    /* Threads that would each have fetched their own columns now fetch them all. */
    double cold = matrices > 1 ? 0 : FAR_PRICE * (fmin(passes, s->threads) - 1);
    double more = fmax(passes - ceil(shared / ROWS_PER_PASS), 0);
    return matrices * bytes_of_b(s, step) * (cold + more * pass_price);
}

/* Each tile loads and stores the sum of its task, and the end adds those up. */
static double cost_of_sums(const chooser *s, const runtime_step *step, int64_t tiles, int64_t tasks)
{
    const runtime_axis *matrix = &step->axes[step->nest->rank - 2];
    double bytes = (double)matrix[0].extent * (double)matrix[1].extent * sizeof(float);

    return bytes * ((double)tiles * (NEAR_PRICE + price(s, bytes, 1)) + (double)tasks * FAR_PRICE);
}

static double gain_of(const chooser *s, const candidate *x, const runtime_cutting *cut)
{
    int64_t periods = cut->rows / cut->period, tiles = periods * cut->pieces;
    int64_t tasks = cut->parts ? periods * cut->parts : tiles;
    double tile_bytes =
        (double)runtime_tile_rows(cut) * x->row_bytes * ((double)x->rows / (double)cut->rows);
    double pass_price = NEAR_PRICE + SHARED_PRICE * ramp(x->b_bytes, s->l2 / 4, s->l2);
    double work = x->cycles * (1 + MARGIN) + x->moved * price(s, tile_bytes, 1) +
                  (double)tiles * (x->end - x->first) * CALL_CYCLES;

    if (s->c->graph->passes.forces_chains)
        return (x->end - x->first) * (x->end - x->first) + (cut->parts > 0);
    if (x->cycles < (double)tiles * SHORTEST_TILE_CYCLES)
        return 0;
    for (int i = x->first; i < x->end; i++) {
        const runtime_step *step = step_at(s, i);
        if (cut->parts && step->nest->chain.sums)
            work += cost_of_sums(s, step, tiles, tasks);
        else if (step->nest->kind == KERNEL_GEMM)
            work += cost_of_passes(s, x, step, tiles, pass_price);
    }

    /* The last task ends some time after the others, even if their number divides evenly. */
    double share =
        cut->parts ? 1 / (double)tasks : (double)runtime_tile_rows(cut) / (double)cut->rows;
    double rounds = (double)parts_of(tasks, s->threads);
    double time = work * fmin(share * rounds, 1.0 / s->threads + share);
    time += s->threads > 1 ? work * share * STRAGGLING : 0;
    double joins = s->threads > 1 ? x->joins * JOIN_CYCLES : 0;
    return (x->cycles + x->saved) / s->threads + joins - time;
}

/* The rows of one matrix of a batched product, or all. Tiles should not straddle those. */
static int64_t matrix_rows(const chooser *s, const candidate *x, int64_t rows, bool *are_thin)
{
    int64_t span = rows;

    for (int i = x->first; i < x->end; i++) {
        const runtime_step *step = step_at(s, i);
        if (step->nest->kind != KERNEL_GEMM)
            continue;

        int64_t all = runtime_points(step, step->nest->rank - 1);
        span = common(span, rows / common(rows, all / runtime_rows_per_b(s->c, step)));
        *are_thin |= all == rows;
    }
    return span;
}

static runtime_cutting cut_rows(int64_t rows, int64_t span, int64_t unit, int64_t wanted,
                                int threads)
{
    runtime_cutting cut = {rows, span, wanted >= 2 * unit ? unit : 1};

    if (wanted >= span)
        cut = (runtime_cutting){rows, rows, span};

    int64_t units = parts_of(cut.period, cut.unit), periods = rows / cut.period;
    int64_t multiple = periods < INT64_C(8) * threads ? threads / common(threads, periods) : 1;
    cut.pieces = parts_of(units, base_max(wanted / cut.unit, 1));
    cut.pieces = base_min(parts_of(cut.pieces, multiple) * multiple, units);
    return cut;
}

static void consider(const chooser *s, const candidate *x, runtime_cutting cut, choice *best)
{
    double gain = gain_of(s, x, &cut);

    if (gain > best->gain)
        *best = (choice){cut, gain};
}

static void try_tiles(const chooser *s, const candidate *x, int64_t rows, choice *best)
{
    bool are_thin = false;
    int64_t span = matrix_rows(s, x, rows, &are_thin), most = parts_of(rows, s->threads);
    double row_bytes = x->row_bytes * (double)x->rows / (double)rows;

    if (s->c->graph->passes.forces_chains) {
        int64_t wanted = base_max(FORCED_TILE_ROWS, rows / 7);
        consider(s, x, cut_rows(rows, rows % 2 ? rows : span, 1, wanted, s->threads), best);
        return;
    }
    for (int64_t bytes = (int64_t)s->l2 / 16, wanted = 0; wanted < most; bytes *= 2) {
        wanted = base_min((int64_t)((double)bytes / row_bytes) + 1, most);
        consider(s, x, cut_rows(rows, span, are_thin ? ROW_UNIT : 1, wanted, s->threads), best);
    }
}

static bool has_plain_depth(const kernel_nest *nest)
{
    return !nest->gemm.a.column_wraps.count && !nest->gemm.b.row_wraps.count;
}

static runtime_cutting cut_sums(const chooser *s, int64_t rows, int64_t batch, int64_t depth)
{
    runtime_cutting cut = {rows, rows / batch};
    bool is_forced = s->c->graph->passes.forces_chains;

    cut.unit = is_forced ? FORCED_TILE_ROWS : parts_of(SUM_TILE_DEPTH, depth / cut.period);
    cut.pieces = parts_of(cut.period, cut.unit);
    cut.parts = is_forced ? 1 + cut.pieces % 3 : 1;
    while (!is_forced && cut.parts * batch < SUM_TASKS && 2 * cut.parts * SHORTEST_PART <= depth)
        cut.parts *= 2;
    cut.parts = base_min(cut.parts, cut.pieces);
    return cut;
}

static choice choose_cut(const chooser *s, int first, int end)
{
    candidate x = study(s, first, end);
    int64_t whole = x.rows, batch = 0, depth = 0; /* The first: rows that split no sum. */
    bool can_sum = s->allows_sums;
    choice best = {0};

    if (x.row_bytes == 0 || x.rows == 1)
        return best;
    for (int i = first; i < end; i++) {
        const kernel_nest *nest = step_at(s, i)->nest;
        if (!nest->chain.sums)
            continue;

        int64_t own = runtime_points(step_at(s, i), nest->rank - 2);
        can_sum &= (!batch || own == batch) && has_plain_depth(nest);
        whole = common(whole, batch = own);
        depth = value_of(s, nest->gemm.k);
    }
    if (whole > 1)
        try_tiles(s, &x, whole, &best);
    if (can_sum && batch && x.rows > batch && x.rows % batch == 0)
        consider(s, &x, cut_sums(s, x.rows, batch, depth), &best);
    return best;
}

/* The best way to cut those steps into runs. With allows_sums, only the runs with sums are taken.
 */
static void choose_runs(const chooser *s, int first, int end)
{
    struct {
        double gain; /* Of all steps before it. */
        int start;   /* Of the run that ends before it. */
        runtime_cutting cut;
    } best[KERNEL_MAX_LINKS + 1] = {0};
    int count = end - first;

    for (int to = 1; to <= count; to++) {
        best[to].gain = best[to - 1].gain;
        best[to].start = to - 1;
        for (int from = to - 2;
             from >= 0 && !step_at(s, first + to - 1)->member && !step_at(s, first + from)->member;
             from--) {
            choice own = choose_cut(s, first + from, first + to);
            if (own.gain > 0 && best[from].gain + own.gain > best[to].gain) {
                best[to].gain = best[from].gain + own.gain;
                best[to].start = from;
                best[to].cut = own.cut;
            }
        }
    }
    for (int to = count; to > 0; to = best[to].start)
        if (best[to].start < to - 1 && s->allows_sums == (best[to].cut.parts > 0))
            runtime_make_chain(s->c, first + best[to].start, first + to, best[to].cut);
}

static void find_usages(runtime_chainer *c)
{
    const kernel_program *program = c->program;
    const runtime_binding *binding = c->binding;

    c->usages = MEM_NEW(c->scratch, struct runtime_usage, program->buffer_count);
    for (int i = 0; i < program->buffer_count; i++) {
        const kernel_buffer *buffer = &program->buffers[i];
        c->usages[i].first = INT32_MAX;
        c->usages[i].bytes = sym_eval(buffer->count, binding->key) * ir_dtype_size(buffer->dtype);
    }
    for (int i = 0; i < binding->step_count; i++) {
        const kernel_nest *nest = binding->steps[i].nest;
        for (int j = 0; j < nest->buffer_count; j++) {
            struct runtime_usage *usage = &c->usages[nest->buffers[j]];
            usage->first = i < usage->first ? i : usage->first;
            usage->last = i;
        }
    }
    for (int i = 0; i < program->check_count; i++)
        for (int j = 0; j < program->checks[i].value_count; j++)
            c->usages[program->checks[i].values[j].buffer].last = binding->step_count;
}

void runtime_choose_chains(runtime_chainer *c)
{
    const runtime_step *steps = c->binding->steps;
    chooser by_shapes = {c, NOMINAL_THREADS, NOMINAL_L2, true};
    chooser by_machine = {c, c->graph->threads, (double)c->graph->passes.target->l2_bytes};

    for (int first = 0, end = 0; first < c->binding->step_count; first = end) {
        int number = steps[first].nest->chain.number;
        bool sums = false;

        while (end < c->binding->step_count && steps[end].nest->chain.number == number)
            sums |= steps[end++].nest->chain.sums;
        if (!number)
            continue;
        if (!c->usages)
            find_usages(c);
        if (sums)
            choose_runs(&by_shapes, first, end);
        choose_runs(&by_machine, first, end);
    }
}
