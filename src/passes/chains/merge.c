/* Merges chains along the tensors between them, those with the most rows first. A chain's best
 * parts then stand together, so that a binding can take them and leave the rest. */
#include "passes/chains/chains.h"
#include "passes/position.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROUNDS = 2,
    FEWEST_BYTES = 32 * 1024,
    FEWEST_ROWS = 4,
    PLENTY_OF_ROWS = 512,
    WIDEST_SUM = 128
};

typedef struct {
    chain_link *writer, *reader; /* Or two siblings. */
    const chain_tensor *tensor;
    const sym *rows;
    bool sums;
    double typical_rows;
    int number;
} edge;

typedef struct {
    chain_plan *plan;
    VEC(edge) edges;
    VEC(chain *) stack;
    int visit;
} merger;

/* Of all the link's accesses to the tensor. */
static const sym *rows_of(const chain_link *link, const chain_tensor *tensor, bool sums)
{
    const sym *rows = NULL;

    for (const chain_access *a = link->accesses; a < link->accesses + link->access_count; a++) {
        if (a->tensor != tensor)
            continue;
        if (sums && !a->summed_rows)
            return sym_const(link->rows->table, 1);
        rows = chain_common_rows(rows, sums ? a->summed_rows : a->rows);
    }
    return rows;
}

/* Tasks keep partial sums of their own, which must cost less than what the chain spares. */
static bool has_small_sums(const chain_link *link)
{
    const ir_shape *shape = &link->contract->shape;
    double columns = sym_typical(shape->dim[shape->rank - 1]);

    return fmin(sym_typical(shape->dim[shape->rank - 2]), columns) <= WIDEST_SUM;
}

static void add_edge(merger *m, const chain_tensor *tensor, chain_link *writer, chain_link *reader)
{
    const sym *written = rows_of(writer, tensor, false);
    const sym *plain = chain_common_rows(written, rows_of(reader, tensor, false));
    const sym *summed = chain_common_rows(written, rows_of(reader, tensor, true));
    bool sums =
        reader->contract && sym_typical(summed) > sym_typical(plain) && has_small_sums(reader);
    const sym *rows = sums ? summed : plain;

    if (rows->high > 1 && ir_int(writer->fused, "stage", 0) == ir_int(reader->fused, "stage", 0))
        VEC_PUSH(m->plan->arena, &m->edges,
                 (edge){writer, reader, tensor, rows, sums, sym_typical(rows), m->edges.count});
}

/* The tensor that a product takes its left operand from, row by row; or NULL. */
static const chain_tensor *left_tensor(const chain_link *link)
{
    const ir_node *a = link->contract ? pass_below_reshapes(link->contract->in[0]) : NULL;

    return a && ops_is(a, OP_INPUT) ? link->accesses[ir_int(a, "index", 0)].tensor : NULL;
}

/* Products of one left operand can share its tiles, whoever wrote it. */
static void add_siblings(merger *m, const chain_tensor *t)
{
    chain_link *last = NULL;

    for (int i = 0; i < t->readers.count; i++) {
        chain_link *link = t->readers.at[i];
        if (left_tensor(link) != t)
            continue;
        if (last && ir_int(last->fused, "bundle", 0) == ir_int(link->fused, "bundle", 0)) {
            const sym *rows = chain_common_rows(last->rows, link->rows);
            VEC_PUSH(m->plan->arena, &m->edges,
                     (edge){last, link, t, rows, false, sym_typical(rows), m->edges.count});
        }
        last = link;
    }
}

static void find_edges(merger *m)
{
    const chain_plan *plan = m->plan;

    for (int id = 0; id < plan->g->nodes.count; id++) {
        const chain_tensor *t = plan->tensors[id];
        if (!t || t->node->id != id || t->writers.count >= KERNEL_MAX_LINKS ||
            (t->bytes < FEWEST_BYTES && !plan->options->forces_chains))
            continue;
        for (int i = 0; i < t->writers.count; i++)
            for (int j = 0; j < t->readers.count; j++)
                add_edge(m, t, t->writers.at[i], t->readers.at[j]);
        add_siblings(m, t);
    }
}

static int by_merit(const void *left, const void *right)
{
    const edge *a = left, *b = right;

    if (a->typical_rows != b->typical_rows)
        return a->typical_rows > b->typical_rows ? -1 : 1;
    if (a->sums != b->sums)
        return a->sums - b->sums;
    if (a->tensor->bytes != b->tensor->bytes)
        return a->tensor->bytes > b->tensor->bytes ? -1 : 1;
    return a->number - b->number;
}

/* Marks the chains between the two that `late` depends on. Fails if one of them needs `early`. */
static bool mark_between(merger *m, const chain *early, chain *late)
{
    m->visit++;
    m->stack.count = 0;
    VEC_PUSH(m->plan->arena, &m->stack, late);
    while (m->stack.count) {
        const chain *c = m->stack.at[--m->stack.count];
        for (int i = 0; i < c->links.count; i++) {
            const chain_link *link = c->links.at[i];
            for (int j = 0; j < link->fused->input_count; j++) {
                const chain_links *writers = &link->accesses[j].tensor->writers;
                for (int w = 0; w < writers->count; w++) {
                    chain *source = writers->at[w]->chain;
                    if (source == early && c != late)
                        return false;
                    if (source == c || source->place <= early->place || source->visit == m->visit)
                        continue;
                    source->visit = m->visit;
                    VEC_PUSH(m->plan->arena, &m->stack, source);
                }
            }
        }
    }
    return true;
}

/* The marked chains go before `early`, which takes in `late`. */
static void join(merger *m, chain *early, chain *late)
{
    chain **order = m->plan->order;
    int next = early->place;

    m->stack.count = 0;
    order[late->place] = NULL;
    for (int place = early->place; place < late->place; place++) {
        chain *c = order[place];
        order[place] = NULL;
        if (c && c->visit == m->visit)
            order[c->place = next++] = c;
        else if (c)
            VEC_PUSH(m->plan->arena, &m->stack, c);
    }
    for (int i = 0; i < m->stack.count; i++)
        order[m->stack.at[i]->place = next++] = m->stack.at[i];
    for (int i = 0; i < late->links.count; i++) {
        late->links.at[i]->chain = early;
        VEC_PUSH(m->plan->arena, &early->links, late->links.at[i]);
    }
}

/* Few rows are worth having only if each fits the cache. */
static bool can_pay(const merger *m, const sym *rows, double widest)
{
    const pass_options *options = m->plan->options;
    double count = sym_typical(rows);

    if (options->forces_chains)
        return rows->high > 1;
    return count >= PLENTY_OF_ROWS ||
           (count >= FEWEST_ROWS && widest / count <= (double)options->target->l2_bytes / 4);
}

static int by_id(const void *a, const void *b)
{
    return (*(chain_link *const *)a)->fused->id - (*(chain_link *const *)b)->fused->id;
}

static void try_edge(merger *m, const edge *e)
{
    chain *early = e->writer->chain, *late = e->reader->chain;

    if (early->place >= late->place || early->links.count + late->links.count > KERNEL_MAX_LINKS)
        return;

    /* A sum ends with its matrix, and a product that has joined by its rows keeps to those. */
    if (e->writer->sums || (e->sums != e->reader->sums && late->links.count > 1))
        return;

    const sym *rows = chain_common_rows(e->rows, chain_common_rows(early->rows, late->rows));
    double widest = fmax(e->tensor->bytes, fmax(early->widest, late->widest));
    if (!can_pay(m, rows, widest) || !mark_between(m, early, late))
        return;
    join(m, early, late);

    /* The fuser's order makes nothing long before it is read, but might scatter a finer part. */
    early->has_finer_parts |= late->has_finer_parts || (early->rows && early->rows != rows) ||
                              (late->rows && late->rows != rows);
    if (!early->has_finer_parts)
        qsort((void *)early->links.at, (size_t)early->links.count, sizeof(void *), by_id);
    early->rows = rows;
    early->widest = widest;
    e->reader->sums = e->sums;
}

void chain_merge(chain_plan *plan)
{
    merger m = {plan};

    find_edges(&m);
    if (!m.edges.count)
        return;
    qsort(m.edges.at, (size_t)m.edges.count, sizeof *m.edges.at, by_merit);

    /* Edges of one merit get a second turn, since a merge may wait for a later one. */
    for (int first = 0, end = 0; first < m.edges.count; first = end) {
        while (end < m.edges.count &&
               m.edges.at[end].typical_rows == m.edges.at[first].typical_rows)
            end++;
        for (int round = 0; round < ROUNDS; round++)
            for (int i = first; i < end; i++)
                try_edge(&m, &m.edges.at[i]);
    }
}
