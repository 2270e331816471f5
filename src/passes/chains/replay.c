/* A tensor that a chain makes from far smaller ones, as attention makes its scores, need not wait
 * in memory for the backward pass. The links that make it run again before its later readers, and
 * form a chain with those. */
#include "passes/chains/chains.h"

/* A replay takes a little longer than loading would, so it must spare many bytes, and its product
 * must be that many times wider than deep. */
enum { FEWEST_BYTES = 64 << 20, LEAST_WIDENING = 8 };

typedef struct {
    const chain *chain;
    const sym *count; /* Of the elements of each tensor that it spares, */
    int size;         /* and the bytes of one element of them all. */
    chain_links links;
    const ir_node **originals, **copies; /* By old id, for the results of its links. */
} replay;

typedef struct {
    const chain_plan *plan;
    chain_builder b;
    replay **of; /* By the id of a fused node: the replay that has it. */
    int64_t bundle, old_bundle;
    int fused_count;
} replayer;

static bool has_link(const chain_links *links, const chain_link *link)
{
    for (int i = 0; i < links->count; i++)
        if (links->at[i] == link)
            return true;
    return false;
}

static bool is_read_elsewhere(const chain_tensor *t, const chain *c)
{
    for (int i = 0; i < t->readers.count; i++)
        if (t->readers.at[i]->chain != c)
            return true;
    return false;
}

/* Whether the reader could take the tensor in the chain's own tiles. */
static bool can_follow(const chain_link *reader, const chain_tensor *t, const chain *c)
{
    for (const chain_access *a = reader->accesses; a < reader->accesses + reader->access_count; a++)
        if (a->tensor == t && chain_common_rows(a->rows, c->rows) != c->rows &&
            (!a->summed_rows || chain_common_rows(a->summed_rows, c->rows) != c->rows))
            return false;
    return reader->chain->place > c->place;
}

static bool is_wide(const chain_plan *plan, const replay *r, const chain_tensor *t)
{
    return t->writers.count && ir_count(plan->g, t->node) == r->count;
}

/* Adds the tensor's writer, and those of the wide tensors that it needs. */
static bool gather_links(const chain_plan *plan, replay *r, const chain_tensor *t)
{
    chain_link *link = t->writers.at[0];

    if (!ops_is(t->node, OP_RESULT) || t->is_kept || link->chain != r->chain || link->sums)
        return false;
    if (has_link(&r->links, link))
        return true;
    for (int i = 0; i < link->access_count; i++) {
        const chain_tensor *other = link->accesses[i].tensor;
        if (i < link->fused->input_count ? is_wide(plan, r, other) && !gather_links(plan, r, other)
                                         : !ops_is(other->node, OP_RESULT))
            return false;
    }
    VEC_PUSH(plan->arena, &r->links, link);
    return true;
}

/* Its questions leave guards, so a variant serves sizes on one side of each limit only. */
static bool pays(const chain_plan *plan, const replay *r)
{
    const pass_options *options = plan->options;
    const ir_node *product = NULL;

    for (int i = 0; i < r->links.count; i++) {
        if (product && r->links.at[i]->contract)
            return false;
        product = product ? product : r->links.at[i]->contract;
    }
    if (!product || options->forces_chains)
        return product;

    const ir_shape *b = &product->in[1]->shape;
    return sym_ask_le(sym_times(b->dim[b->rank - 2], LEAST_WIDENING), b->dim[b->rank - 1]) &&
           sym_ask_le(ir_size(plan->g, FEWEST_BYTES), sym_times(r->count, r->size));
}

static replay *find_replay(const chain_plan *plan, const chain *c)
{
    replay r = {c};

    for (int i = 0; i < c->links.count; i++) {
        const chain_link *link = c->links.at[i];
        for (int j = link->fused->input_count; j < link->access_count; j++) {
            const chain_tensor *t = link->accesses[j].tensor;
            r.count = !r.count && t->bytes == c->widest ? ir_count(plan->g, t->node) : r.count;
        }
    }
    for (int i = 0; i < c->links.count; i++) {
        const chain_link *link = c->links.at[i];
        for (int j = link->fused->input_count; j < link->access_count; j++) {
            const chain_tensor *t = link->accesses[j].tensor;
            if (!is_wide(plan, &r, t) || !is_read_elsewhere(t, c))
                continue;
            for (int k = 0; k < t->readers.count; k++)
                if (t->readers.at[k]->chain != c && !can_follow(t->readers.at[k], t, c))
                    return NULL;
            if (!gather_links(plan, &r, t))
                return NULL;
            r.size += ir_dtype_size(t->node->dtype);
        }
    }
    if (!pays(plan, &r))
        return NULL;
    r.originals = MEM_NEW(plan->arena, const ir_node *, plan->g->nodes.count);
    return mem_copy(plan->arena, &r, sizeof r);
}

static bool reads_copy(const replayer *s, const chain_link *reader, const chain_tensor *t)
{
    const replay *r = t->writers.count ? s->of[t->writers.at[0]->fused->id] : NULL;

    return r && r->chain != reader->chain && !t->is_kept && is_wide(s->plan, r, t);
}

/* The results that the link's original, or its copy, must store; or NULL for none. */
static const bool *find_needs(const replayer *s, const chain_link *link, bool is_copy)
{
    const replay *r = s->of[link->fused->id];
    bool *needs = MEM_NEW(s->plan->arena, bool, link->body->outputs.count), any = false;

    for (int i = 0; i < link->body->outputs.count; i++) {
        const chain_tensor *t = link->accesses[link->fused->input_count + i].tensor;
        needs[i] = !is_copy && t->is_kept;
        for (int j = 0; j < t->readers.count; j++) {
            const chain_link *reader = t->readers.at[j];
            bool is_replayed = s->of[reader->fused->id] == r && is_wide(s->plan, r, t);
            needs[i] |=
                is_copy ? is_replayed || reads_copy(s, reader, t) : !reads_copy(s, reader, t);
        }
        any |= needs[i];
    }
    return any ? needs : NULL;
}

static void point_at(replayer *s, const replay *r, bool copies)
{
    for (int i = 0; i < r->links.count; i++)
        for (int j = 0; j < r->links.at[i]->body->outputs.count; j++) {
            int id = r->links.at[i]->results[j]->id;
            s->b.image[id] = copies && r->copies[id] ? r->copies[id] : r->originals[id];
        }
}

static void add_link(replayer *s, const chain_link *link, const chain_link *for_reader);

static void make_copies(replayer *s, replay *r, const chain_link *reader)
{
    r->copies = MEM_NEW(s->plan->arena, const ir_node *, s->plan->g->nodes.count);
    for (int i = 0; i < r->links.count; i++)
        add_link(s, r->links.at[i], reader);
}

/* With a reader, it adds the link's copy, which belongs to that one's stage. */
static void add_link(replayer *s, const chain_link *link, const chain_link *for_reader)
{
    replay *own = s->of[link->fused->id];
    const bool *needs = own ? find_needs(s, link, for_reader) : NULL;
    VEC(replay *) used = {0};

    for (int i = 0; i < link->fused->input_count; i++) {
        const chain_tensor *t = link->accesses[i].tensor;
        if (!reads_copy(s, link, t))
            continue;

        replay *r = s->of[t->writers.at[0]->fused->id];
        if (!r->copies)
            make_copies(s, r, link);
        VEC_PUSH(s->plan->arena, &used, r);
    }
    if (for_reader)
        VEC_PUSH(s->plan->arena, &used, own);
    for (int i = 0; i < used.count; i++)
        point_at(s, used.at[i], true);

    int64_t old_bundle = for_reader ? -1 : ir_int(link->fused, "bundle", 0);
    s->bundle += for_reader || old_bundle != s->old_bundle;
    s->old_bundle = old_bundle;

    ir_attr attrs[] = {IR_INT("id", s->fused_count++), IR_INT("bundle", s->bundle),
                       IR_INT("replay", 1),
                       IR_INT("stage", for_reader ? ir_int(for_reader->fused, "stage", 0) : 0)};
    chain_add_link(&s->b, link, needs, for_reader ? BASE_COUNT(attrs) : 2, attrs);
    for (int i = 0; own && i < link->body->outputs.count; i++)
        if (!needs || needs[i])
            (for_reader ? own->copies : own->originals)[link->results[i]->id] =
                s->b.image[link->results[i]->id];
    for (int i = 0; i < used.count; i++)
        point_at(s, used.at[i], false);
}

const ir_graph *chain_replay(const chain_plan *plan)
{
    replayer s = {plan, .of = MEM_NEW(plan->arena, replay *, plan->g->nodes.count), -1, -1};
    bool any = false;

    if (plan->options->recompute == PASS_RECOMPUTE_OFF)
        return NULL;
    for (int place = 0; place < plan->links.count; place++) {
        const chain *c = plan->order[place];
        replay *r = c && c->links.count > 1 ? find_replay(plan, c) : NULL;
        for (int i = 0; r && i < r->links.count; i++)
            s.of[r->links.at[i]->fused->id] = r;
        any |= r != NULL;
    }
    if (!any)
        return NULL;
    s.b = chain_start_graph(plan);
    for (int place = 0; place < plan->links.count; place++)
        for (int i = 0; plan->order[place] && i < plan->order[place]->links.count; i++)
            add_link(&s, plan->order[place]->links.at[i], NULL);
    return chain_finish_graph(&s.b, plan);
}
