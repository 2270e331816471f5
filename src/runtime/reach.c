/* Positions are bounded by affine arithmetic: a quotient keeps its slope, and whatever else is not
 * linear becomes an interval. Doubles hold the size of any buffer with bits to spare. */
#include "runtime/reach.h"

#include "runtime/chains/chains.h"

#include <math.h>

/* The sum of slope[d] * index d, and of something between low and high. */
typedef struct {
    double slope[KERNEL_MAX_LOOPS], low, high;
} form;

typedef struct {
    const runtime_axis *axes;
    int rank; /* The axes that make the points. */
    const int64_t *symbols;
} box;

bool runtime_has_points(const runtime_step *step)
{
    return step->member || step->nest->kind == KERNEL_LOOPS || step->nest->kind == KERNEL_GEMM;
}

static int point_rank(const runtime_step *step)
{
    int rank = step->nest->rank;

    if (step->nest->kind == KERNEL_GEMM)
        return rank - 1;
    while (rank > 0 && !step->member && step->axes[rank - 1].parts == 1)
        rank--;
    return rank;
}

static int64_t corner_of(const runtime_step *step, int64_t tile, bool is_last)
{
    int64_t bounds[2 * KERNEL_MAX_LOOPS], point = 0;

    runtime_tile(step->nest->rank, step->axes, tile, bounds);
    for (int d = 0, rank = point_rank(step); d < rank; d++)
        point = point * step->axes[d].extent + bounds[2 * d + is_last] - is_last;
    return point;
}

pool_range runtime_points_of(const kernel_target *target, const runtime_step *step,
                             pool_range tasks)
{
    pool_range points = {INT64_MAX, 0}, rows;

    if (step->member) {
        const runtime_cutting *cut = &step->member->chain->cut;
        return (pool_range){runtime_first_row(cut, runtime_first_tile(cut, tasks.first)),
                            runtime_first_row(cut, runtime_first_tile(cut, tasks.last + 1)) - 1};
    }
    if (step->nest->kind == KERNEL_LOOPS)
        return (pool_range){
            corner_of(step, base_share(step->tiles, step->tasks, tasks.first), false),
            corner_of(step, base_share(step->tiles, step->tasks, tasks.last + 1) - 1, true)};
    for (int64_t task = tasks.first; task <= tasks.last; task++) {
        target->rows_of_gemm(&step->gemm->plan, task, &rows.first, &rows.last);
        points = (pool_range){base_min(points.first, rows.first), base_max(points.last, rows.last)};
    }
    return points;
}

/* Adds something between 0 and `most`, which may be negative. */
static void widen(form *f, double most)
{
    *(most < 0 ? &f->low : &f->high) += most;
}

static void add_scaled(const box *b, form *sum, const form *f, double factor)
{
    for (int d = 0; d < b->rank; d++)
        sum->slope[d] += factor * f->slope[d];
    sum->low += factor * (factor < 0 ? f->high : f->low);
    sum->high += factor * (factor < 0 ? f->low : f->high);
}

static form interval_of(const box *b, const form *f)
{
    form flat = {.low = f->low, .high = f->high};

    for (int d = 0; d < b->rank; d++)
        widen(&flat, f->slope[d] * (double)(b->axes[d].extent - 1));
    return flat;
}

static form product_of(const box *b, const form *left, const form *right)
{
    form x = interval_of(b, left), y = interval_of(b, right);
    double p = x.low * y.low, q = x.low * y.high, r = x.high * y.low, s = x.high * y.high;

    return (form){.low = fmin(fmin(p, q), fmin(r, s)), .high = fmax(fmax(p, q), fmax(r, s))};
}

static form quotient_of(const box *b, const form *f, double divisor)
{
    form quotient = {.low = (1 - divisor) / divisor};

    add_scaled(b, &quotient, f, 1 / divisor);
    return quotient;
}

static form form_of(const box *b, const sym *s);

static form form_of_sum(const box *b, const sym *s)
{
    form sum = {0};

    for (const sym_term *term = s->terms; term < s->terms + s->term_count; term++) {
        double factor = (double)term->coefficient;
        form product = {.low = 1, .high = 1};
        for (int i = 0, varying = 0; i < term->degree; i++) {
            if (!term->atom[i]->variables) {
                factor *= (double)sym_eval(term->atom[i], b->symbols);
                continue;
            }

            form atom = form_of(b, term->atom[i]);
            product = varying++ ? product_of(b, &product, &atom) : atom;
        }
        if (fabs(factor) <= SYM_HUGE_TERM) {
            add_scaled(b, &sum, &product, factor);
        } else { /* Others cancel it, but not in doubles. */
            widen(&sum, SYM_HUGE_TERM);
            widen(&sum, -SYM_HUGE_TERM);
        }
    }
    return sum;
}

static form form_of(const box *b, const sym *s)
{
    form f = {0};

    if (!s->variables) {
        f.low = f.high = (double)sym_eval(s, b->symbols);
    } else if (s->kind == SYM_POLYNOMIAL) {
        f = form_of_sum(b, s);
    } else if (s->kind == SYM_VARIABLE && s->number < b->rank) {
        f.slope[s->number] = 1;
    } else if (s->kind == SYM_VARIABLE) {
        form limit = form_of(b, s->a);
        f.high = fmax(interval_of(b, &limit).high - 1, 0);
    } else {
        form left = form_of(b, s->a), right = form_of(b, s->b);
        form x = interval_of(b, &left), y = interval_of(b, &right);
        if (s->kind == SYM_MIN)
            f = (form){.low = fmin(x.low, y.low), .high = fmin(x.high, y.high)};
        else if (s->kind == SYM_MAX)
            f = (form){.low = fmax(x.low, y.low), .high = fmax(x.high, y.high)};
        else if (y.low == y.high && y.low > 0)
            f = quotient_of(b, &left, y.low);
        else /* No quotient of integers is further from 0 than its dividend. */
            f.low = -(f.high = fmax(fabs(x.low), fabs(x.high)));
    }
    return f;
}

/* Adds the place of an index, whose form is given, on an axis with that stride and those wraps. */
static void add_axis(const box *b, form *sum, const form *index, int64_t stride,
                     const kernel_wraps *wraps)
{
    add_scaled(b, sum, index, (double)stride);
    for (int i = 0; i < wraps->count; i++) {
        form turns = quotient_of(b, index, (double)wraps->period[i]);
        add_scaled(b, sum, &turns, (double)wraps->jump[i]);
    }
}

static form form_of_operand(const box *b, const kernel_gemm *gemm, bool is_a)
{
    const kernel_strides *strides = is_a ? &gemm->a : &gemm->b;
    form f = {0}, row = {.high = is_a ? 0 : (double)gemm->k - 1};
    form column = {.high = (double)(is_a ? gemm->k : gemm->n) - 1};

    row.slope[gemm->batch_rank] = is_a;
    for (int d = 0; d < gemm->batch_rank; d++)
        f.slope[d] = (double)strides->batch[d];
    add_axis(b, &f, &row, strides->row, &strides->row_wraps);
    add_axis(b, &f, &column, strides->column, &strides->column_wraps);
    return f;
}

/* Widens the reach to hold the elements of that size, at those positions from `offset` bytes on.
 * The first access sets the pitch, from the outermost axis that has more than one index. */
static void include(const box *b, runtime_reach *reach, form f, int size, int64_t offset)
{
    double points[KERNEL_MAX_LOOPS], count = 1, pitch = 0; /* From one index to the next. */

    for (int d = b->rank - 1; d >= 0; d--) {
        points[d] = count;
        count *= (double)b->axes[d].extent;
        if (b->axes[d].extent > 1)
            pitch = fmax(f.slope[d] * size / points[d], 0);
    }
    if (reach->low > reach->high)
        reach->pitch = pitch;
    for (int d = 0; d < b->rank; d++)
        f.slope[d] -= reach->pitch / size * points[d];
    f = interval_of(b, &f);
    reach->low = fmin(reach->low, (double)offset + f.low * size);
    reach->high = fmax(reach->high, (double)offset + (f.high + 1) * size);
}

static void include_gemm(const box *b, runtime_reach *reach, const runtime_step *step, int buffer)
{
    const kernel_nest *nest = step->nest;
    const kernel_gemm *gemm = &step->gemm->plan.gemm;

    if (buffer == nest->gemm.a.buffer)
        include(b, reach, form_of_operand(b, gemm, true), ir_dtype_size(gemm->dtype),
                step->gemm->a_offset);
    if (buffer == nest->gemm.b.buffer)
        include(b, reach, form_of_operand(b, gemm, false), ir_dtype_size(kernel_b_dtype(gemm)),
                step->gemm->b_offset);
    if (buffer == nest->gemm.result) {
        form f = {.high = (double)gemm->n - 1};
        double stride = (double)gemm->n;
        for (int d = b->rank - 1; d >= 0; d--) {
            f.slope[d] = stride;
            stride *= (double)b->axes[d].extent;
        }
        include(b, reach, f, gemm->dtype == IR_F64 ? 8 : 4, 0);
    }
}

bool runtime_reach_of(const runtime_step *step, int buffer, const int64_t *symbols,
                      runtime_reach *reach)
{
    const kernel_nest *nest = step->nest;
    box b = {step->axes, point_rank(step), symbols};

    *reach = (runtime_reach){0, INFINITY, -INFINITY};
    if (step->member && step->member->sums) /* Any task may be the one that finishes. */
        return false;
    if (nest->kind == KERNEL_GEMM)
        include_gemm(&b, reach, step, buffer);
    for (int i = 0; i < nest->access_count; i++)
        if (nest->accesses[i].buffer == buffer)
            include(&b, reach, form_of(&b, nest->accesses[i].position), nest->accesses[i].size, 0);
    if (step->member) {
        reach->high += reach->pitch * (double)(step->member->points - 1);
        reach->pitch *= (double)step->member->points;
    }
    return reach->low <= reach->high;
}
