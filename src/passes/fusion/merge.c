/* Merges groups: first each with those that it reads, which saves a store and a load of the tensor
 * between them, and then with those that read the same tensor, which saves a load. */
#include "passes/fusion/plan.h"
#include "passes/position.h"

enum { ROUNDS = 3, SIBLINGS = 4, WORTH_SHARING_BYTES = 256, CHEAP_IN_NARROW_VECTORS = 8 };

typedef struct {
    fusion_plan *plan;
    int visit, last_marked; /* The second is a place. */
    VEC(fusion_group *) stack;
} merger;

static fusion_node *node_of(const merger *m, const ir_node *n)
{
    return &m->plan->nodes[n->id];
}

static bool same_box(fusion_box a, fusion_box b)
{
    return a.outer == b.outer && a.length == b.length && a.inner == b.inner;
}

static const char *refuse_reduction(const merger *m, const fusion_group *host,
                                    const fusion_group *guest)
{
    fusion_box box = fusion_box_of(host->leader);
    int64_t block = ir_int(host->leader, "block", 0);
    pass_fusion_kind kind = fusion_reduce_kind(host->leader);

    if (!pass_fuses(m->plan->options, kind))
        return "that kind of fusion is off";
    if (guest->kind == FUSION_REDUCE)
        return same_box(box, fusion_box_of(guest->leader)) &&
                       block == ir_int(guest->leader, "block", 0)
                   ? NULL
                   : "the reductions differ in shape";
    if (guest->steps != host->steps &&
        (block || guest->steps != ir_count(m->plan->g, host->leader)))
        return "the sizes differ";

    bool is_narrow = kind == PASS_FUSE_COLUMN && fusion_is_narrow(m->plan, box.inner);
    if (is_narrow && guest->cost > CHEAP_IN_NARROW_VECTORS)
        return "the columns are too few to fill vectors";
    return NULL;
}

static const char *refuse_epilogue(const merger *m, const fusion_group *host,
                                   const fusion_group *guest)
{
    const sym *columns = host->leader->shape.dim[host->leader->shape.rank - 1];

    if (!pass_fuses(m->plan->options, PASS_FUSE_CONTRACTION))
        return "that kind of fusion is off";
    if (guest->steps != host->steps)
        return "the sizes differ";
    if (fusion_is_narrow(m->plan, columns))
        return "the product's rows are too short to fill vectors";
    for (int i = 0; i < guest->members.count; i++) {
        const fusion_node *member = node_of(m, guest->members.at[i]);
        for (int j = 0; j < member->runs.count; j++)
            if (!sym_exact_div(member->runs.at[j], columns))
                return "its addresses jump within the product's rows";
    }
    return NULL;
}

/* Why the guest cannot run in the host's loops, or NULL. */
static const char *refuse_loops(const merger *m, const fusion_group *host,
                                const fusion_group *guest)
{
    if (fusion_is_barred(host->leader) || fusion_is_barred(guest->leader))
        return "disable_autofuse forbids it";
    if (host->kind > FUSION_CONTRACTION ||
        (guest->kind != FUSION_MAP && host->kind != FUSION_REDUCE))
        return "each needs loops of its own";
    if (host->cost + guest->cost > FUSION_MAX_COST ||
        host->streams + guest->streams > FUSION_MAX_STREAMS)
        return "the kernel would be too large";
    if (host->kind == FUSION_REDUCE)
        return refuse_reduction(m, host, guest);
    if (host->kind == FUSION_CONTRACTION)
        return refuse_epilogue(m, host, guest);
    if (!pass_fuses(m->plan->options, PASS_FUSE_MAP))
        return "that kind of fusion is off";
    return guest->steps == host->steps ? NULL : "the sizes differ";
}

static bool will_be_outer(const merger *m, const fusion_group *host, const ir_node *n)
{
    const fusion_node *node = node_of(m, n);

    return node->is_outer || node->group->steps != host->steps;
}

/* Whether each step of `reader` needs only what the same step, or the same sum, makes in `writer`.
 */
static bool reads_locally(const merger *m, const fusion_group *host, const fusion_group *reader,
                          const fusion_group *writer)
{
    bool is_blocked = host->kind == FUSION_REDUCE && ir_find_attr(host->leader, "block");

    for (int i = 0; i < reader->members.count; i++) {
        const ir_node *n = reader->members.at[i];
        const fusion_node *member = node_of(m, n);
        bool runs_outer = will_be_outer(m, host, n) && !ops_is(n, OP_REDUCE);
        for (const fusion_read *r = member->reads.at;
             r && r < member->reads.at + member->reads.count; r++) {
            if (node_of(m, r->source)->group != writer)
                continue;

            bool is_outer = will_be_outer(m, host, r->source);
            bool fits = is_outer == runs_outer ? r->access == FUSION_ALIGNED
                                               : is_outer && r->access == FUSION_SPREAD &&
                                                     same_box(r->box, fusion_box_of(host->leader));
            if (!fits || (is_outer && is_blocked) || pass_transposed_store(r->source))
                return false;
        }
    }
    return true;
}

/* Marks the groups between the two that `late` depends on. Fails if one of them needs `early`. */
static bool mark_between(merger *m, const fusion_group *early, fusion_group *late)
{
    m->visit++;
    m->last_marked = early->place;
    m->stack.count = 0;
    VEC_PUSH(m->plan->arena, &m->stack, late);
    while (m->stack.count) {
        const fusion_group *group = m->stack.at[--m->stack.count];
        for (int i = 0; i < group->members.count; i++) {
            const fusion_node *member = node_of(m, group->members.at[i]);
            for (int j = 0; j < member->reads.count; j++) {
                fusion_group *source = node_of(m, member->reads.at[j].source)->group;
                if (source == early && group != late)
                    return false;
                if (!source || source == group || source->place <= early->place ||
                    source->visit == m->visit)
                    continue;
                source->visit = m->visit;
                m->last_marked = source->place > m->last_marked ? source->place : m->last_marked;
                VEC_PUSH(m->plan->arena, &m->stack, source);
            }
        }
    }
    return true;
}

/* Between the places `from` and `to`: the marked groups, the merged one, and then the others. Those
 * after the last marked one stay where they are, since a wide graph has thousands there. */
static void reorder(merger *m, int from, int to, fusion_group *merged)
{
    fusion_group **order = m->plan->order.at;
    int next = from;

    m->stack.count = 0;
    VEC_PUSH(m->plan->arena, &m->stack, merged);
    order[from] = order[to] = NULL;
    for (int place = from + 1; place <= m->last_marked; place++) {
        fusion_group *group = order[place];
        order[place] = NULL;
        if (group && group->visit == m->visit)
            order[group->place = next++] = group;
        else if (group)
            VEC_PUSH(m->plan->arena, &m->stack, group);
    }
    for (int i = 0; i < m->stack.count; i++)
        order[m->stack.at[i]->place = next++] = m->stack.at[i];
}

static const char *try_merge(merger *m, fusion_group *a, fusion_group *b)
{
    fusion_group *host = a->kind >= b->kind ? a : b, *guest = host == a ? b : a;
    fusion_group *early = a->place < b->place ? a : b, *late = early == a ? b : a;
    const char *refusal = refuse_loops(m, host, guest);

    if (refusal)
        return refusal;
    if (a->stage != b->stage)
        return "recomputation puts them in different stages";
    if (!reads_locally(m, host, late, early))
        return "it reads elements that other steps make";
    if (!mark_between(m, early, late))
        return "other work must run between them";

    reorder(m, early->place, late->place, host);
    for (int i = 0; i < guest->members.count; i++) {
        const ir_node *n = guest->members.at[i];
        node_of(m, n)->is_outer = will_be_outer(m, host, n);
        node_of(m, n)->group = host;
        VEC_PUSH(m->plan->arena, &host->members, n);
    }
    host->cost += guest->cost;
    host->streams += guest->streams;
    return NULL;
}

/* The latest source goes first: the earlier ones often can join only through it. */
static bool merge_with_sources(merger *m, const fusion_node *reader)
{
    bool changed = false;

    for (int below = m->plan->order.count;;) {
        fusion_group *latest = NULL;
        for (int i = 0; i < reader->reads.count; i++) {
            fusion_group *source = node_of(m, reader->reads.at[i].source)->group;
            if (source && source != reader->group && source->place < below &&
                reader->reads.at[i].access != FUSION_ANYWHERE &&
                (!latest || source->place > latest->place))
                latest = source;
        }
        if (!latest)
            return changed;

        below = latest->place;
        const char *refusal = try_merge(m, latest, reader->group);
        changed |= !refusal;
        if (refusal)
            reader->group->refusal = refusal;
    }
}

/* `readers` has, for each node, the anchors so far that read it in order. */
static bool merge_with_siblings(merger *m, const ir_node *n, ir_nodes *readers)
{
    const fusion_node *reader = node_of(m, n);
    bool changed = false;

    for (int i = 0; i < reader->reads.count; i++) {
        const ir_node *source = reader->reads.at[i].source;
        ir_nodes *others = &readers[source->id];
        if (reader->reads.at[i].access != FUSION_ALIGNED ||
            sym_typical(ir_count(m->plan->g, source)) * ir_dtype_size(source->dtype) <
                WORTH_SHARING_BYTES)
            continue;

        for (int j = others->count - 1; j >= 0 && j >= others->count - SIBLINGS; j--) {
            fusion_group *other = node_of(m, others->at[j])->group;
            changed |= other != reader->group && !try_merge(m, other, reader->group);
        }
        VEC_PUSH(m->plan->arena, others, n);
    }
    return changed;
}

void fusion_merge_groups(fusion_plan *plan)
{
    const ir_nodes *nodes = &plan->g->nodes;
    merger m = {.plan = plan};
    bool changed = true;

    for (int round = 0; round < ROUNDS && changed; round++) {
        ir_nodes *readers = MEM_NEW(plan->arena, ir_nodes, nodes->count);
        changed = false;
        for (int id = 0; id < nodes->count; id++)
            if (plan->nodes[id].is_anchor)
                changed |= merge_with_sources(&m, &plan->nodes[id]);
        for (int id = 0; id < nodes->count; id++)
            if (plan->nodes[id].is_anchor)
                changed |= merge_with_siblings(&m, nodes->at[id], readers);
    }
}
