/* The pass, and the graph that it leaves. Each node of a chain gets these attributes:
 *   chain   its number; the nodes of a chain follow each other
 *   rows    those of its steps, and then of each input and each result
 *   sums    1 if its steps run along k
 * Ids stay, so that a binding can go back to their order. */
#include "ops/build.h"
#include "passes/chains/chains.h"
#include "passes/fuse.h"

#include <string.h>

static const ir_node *image_of(chain_builder *b, const ir_node *n)
{
    if (b->image[n->id])
        return b->image[n->id];

    const ir_node **in = MEM_NEW(b->g->context->scratch, const ir_node *, n->input_count);
    ir_node draft = *n;

    ERROR_ASSERT(!ops_is(n, OP_RESULT));
    for (int i = 0; i < n->input_count; i++)
        in[i] = image_of(b, n->in[i]);
    draft.in = in;
    b->g->origin = n->origin;

    /* A reshape is made for each reader, since its result may have been made again meanwhile. */
    const ir_node *made = ir_emit(b->g, &draft);
    return ops_is(n, OP_RESHAPE) ? made : (b->image[n->id] = made);
}

chain_builder chain_start_graph(const chain_plan *plan)
{
    const ir_graph *old = plan->g;
    chain_builder b = {ir_graph_new(old->context, true),
                       MEM_NEW(plan->arena, const ir_node *, old->nodes.count)};

    for (int i = 0; i < old->inputs.count; i++)
        VEC_PUSH(plan->arena, &b.g->inputs, image_of(&b, old->inputs.at[i]));
    return b;
}

static void set_attr(ir_node *draft, ir_attr *attrs, ir_attr attr)
{
    int i = 0;

    while (i < draft->attr_count && strcmp(attrs[i].name, attr.name) != 0)
        i++;
    attrs[i] = attr;
    draft->attr_count += i == draft->attr_count;
}

void chain_add_link(chain_builder *b, const chain_link *link, const bool *keeps, int attr_count,
                    const ir_attr *attrs)
{
    mem_arena *arena = b->g->context->scratch;
    ir_node draft = *link->fused;
    const ir_node **in = MEM_NEW(arena, const ir_node *, draft.input_count);
    ir_attr *all = MEM_NEW(arena, ir_attr, draft.attr_count + attr_count);
    ir_graph *body = mem_copy(arena, link->body, sizeof *body);

    body->outputs = (ir_nodes){0};
    for (int i = 0; i < link->body->outputs.count; i++)
        if (!keeps || keeps[i])
            VEC_PUSH(arena, &body->outputs, link->body->outputs.at[i]);
    for (int i = 0; i < draft.input_count; i++)
        in[i] = image_of(b, draft.in[i]);
    memcpy(all, draft.attrs, (size_t)draft.attr_count * sizeof *all);
    set_attr(&draft, all, (ir_attr){"body", IR_ATTR_GRAPH, .graph = body});
    for (int i = 0; i < attr_count; i++)
        set_attr(&draft, all, attrs[i]);
    draft.in = in;
    draft.attrs = all;
    b->g->origin = draft.origin;

    const ir_node *fused = ir_emit(b->g, &draft);
    for (int i = 0, index = 0; i < link->body->outputs.count; i++) {
        if (keeps && !keeps[i])
            continue;
        b->g->origin = link->results[i]->origin;
        b->image[link->results[i]->id] =
            ops_emit(b->g, OP_RESULT, 1, &fused, 1, &IR_INT("index", index));
        index++;
    }
}

const ir_graph *chain_finish_graph(chain_builder *b, const chain_plan *plan)
{
    const ir_graph *old = plan->g;

    for (int i = 0; i < old->outputs.count; i++)
        VEC_PUSH(plan->arena, &b->g->outputs, image_of(b, old->outputs.at[i]));
    for (int i = 0; i < old->effects.count; i++)
        VEC_PUSH(plan->arena, &b->g->effects, image_of(b, old->effects.at[i]));
    return b->g;
}

static const sym **list_rows(const chain_plan *plan, const chain_link *link)
{
    const sym **rows = MEM_NEW(plan->arena, const sym *, 1 + link->access_count);
    const sym *batch = NULL;

    rows[0] = link->rows;
    if (link->sums) {
        const ir_shape *b = &link->contract->in[1]->shape;
        batch = ir_product(plan->g, b, 0, b->rank - 2);
        rows[0] = ir_product(plan->g, b, 0, b->rank - 1);
    }
    for (int i = 0; i < link->access_count; i++) {
        const chain_access *a = &link->accesses[i];
        rows[1 + i] =
            link->sums && a->summed_rows ? a->summed_rows : chain_common_rows(a->rows, batch);
    }
    return rows;
}

static const ir_graph *build(const chain_plan *plan)
{
    chain_builder b = chain_start_graph(plan);
    int number = 0;

    for (int place = 0; place < plan->links.count; place++) {
        const chain *c = plan->order[place];
        number += c && c->links.count > 1;
        for (int i = 0; c && i < c->links.count; i++) {
            const chain_link *link = c->links.at[i];
            ir_attr attrs[] = {IR_INT("chain", number),
                               IR_SIZES("rows", 1 + link->access_count, list_rows(plan, link)),
                               IR_INT("sums", 1)};
            chain_add_link(&b, link, NULL, c->links.count > 1 ? 2 + link->sums : 0, attrs);
        }
    }
    return chain_finish_graph(&b, plan);
}

static bool has_chains(const chain_plan *plan)
{
    for (int i = 0; i < plan->links.count; i++)
        if (plan->links.at[i]->chain->links.count > 1)
            return true;
    return false;
}

const ir_graph *pass_chain(const ir_graph *g, const pass_options *options)
{
    chain_plan plan = chain_survey(g, options);

    chain_merge(&plan);
    if (!has_chains(&plan))
        return g;

    const ir_graph *replayed = chain_replay(&plan);
    if (replayed) {
        plan = chain_survey(replayed, options);
        chain_merge(&plan);
    }
    return build(&plan);
}
