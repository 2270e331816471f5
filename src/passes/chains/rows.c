/* Finds the rows of each access, by following a body from its results back to its inputs. */
#include "ir/polynomial.h"
#include "passes/chains/chains.h"
#include "passes/position.h"

#include <string.h>

const sym *chain_common_rows(const sym *a, const sym *b)
{
    if (!a || !b || a == b)
        return a ? a : b;
    if (a->high <= 1 || b->high <= 1)
        return sym_const(a->table, 1);
    if (sym_exact_div(a, b))
        return b;
    if (sym_exact_div(b, a))
        return a;

    sym_term common = a->terms[0];
    for (int i = 1; i < a->term_count + b->term_count; i++)
        common = sym_common_factor(&common,
                                   i < a->term_count ? &a->terms[i] : &b->terms[i - a->term_count]);
    return sym_polynomial(a->table, &common, 1);
}

static const int64_t *perm_of(const ir_node *transpose)
{
    return ir_need_attr(transpose, "perm", IR_ATTR_INTS)->ints;
}

static const sym *rows_of_transpose(const ir_graph *g, const ir_node *n)
{
    const ir_shape *in = &n->in[0]->shape;
    const int64_t *perm = perm_of(n);
    int next = 0;

    for (int d = 0; d < in->rank; d++) {
        if (sym_is(n->shape.dim[d], 1))
            continue;
        while (sym_is(in->dim[next], 1))
            next++;
        if (perm[d] != next)
            break;
        next++;
    }
    return ir_product(g, in, 0, next);
}

static const sym *rows_of_reduce(const ir_node *n)
{
    const ir_shape *box = &n->in[0]->shape;
    int64_t block = ir_int(n, "block", 0);
    const sym *blocks =
        block ? sym_exact_div(box->dim[1], sym_const(box->dim[1]->table, block)) : NULL;

    return blocks ? sym_mul(box->dim[0], blocks) : box->dim[0];
}

/* The rows with which n reads that input; NULL if each element reads its own position. */
static const sym *rows_of_input(const ir_graph *g, const ir_node *n, int input)
{
    const ir_shape *in = &n->in[input]->shape;
    int axis = 0;

    switch (ops_id_of(n)) {
    case OP_TRANSPOSE: return rows_of_transpose(g, n);
    case OP_REDUCE: return rows_of_reduce(n);
    case OP_CONTRACT: return ir_product(g, in, 0, in->rank - 1 - input);
    case OP_SLICE:
    case OP_WINDOW: return ir_product(g, in, 0, (int)ir_int(n, "axis", 0));
    case OP_BROADCAST:
        while (axis < in->rank && in->dim[axis] == n->shape.dim[axis])
            axis++;
        return ir_product(g, in, 0, axis);
    case OP_GATHER: {
        int batch_dims = (int)ir_int(n, "batch_dims", 0);
        axis = (int)ir_int(n, "axis", 0);
        if (input == 0)
            return ir_product(g, in, 0, axis);
        bool leads = sym_is(ir_product(g, &n->shape, batch_dims, axis), 1);
        return ir_product(g, in, 0, leads ? in->rank : batch_dims);
    }
    default: return ops_has(n, OP_MAP) || ops_is(n, OP_RESHAPE) ? NULL : ir_size(g, 1);
    }
}

/* `rows` is by id, and has those of the nodes from which to start. */
static void follow_rows(const ir_graph *body, const sym **rows)
{
    for (int id = body->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = body->nodes.at[id];
        for (int i = 0; rows[id] && i < n->input_count; i++) {
            const sym *own = chain_common_rows(rows[id], rows_of_input(body, n, i));
            rows[n->in[i]->id] = chain_common_rows(rows[n->in[i]->id], own);
        }
    }
}

static bool reads_windows(const ir_node *n)
{
    for (; ops_has(n, OP_VIEW); n = n->in[0])
        if (ops_is(n, OP_WINDOW) && ir_int(n, "taps", 1) > 1)
            return true;
    return false;
}

static const sym *rows_of_steps(const chain_link *link)
{
    const ir_graph *body = link->body;
    const ir_node *first = body->outputs.at[0];

    if (link->fused->origin.marks & IR_UNFUSED)
        return ir_size(body, 1);
    if (strcmp(ir_string(link->fused, "kind", ""), "routine") == 0)
        return ops_is(first, OP_PHILOX) ? ir_count(body, first) : ir_size(body, 1);
    if (link->contract) /* The target may make a convolution in patches, which are no rows. */
        return reads_windows(link->contract->in[0]) ? ir_size(body, 1)
                                                    : rows_of_input(body, link->contract, 0);
    for (int id = 0; id < body->nodes.count; id++)
        if (ops_is(body->nodes.at[id], OP_REDUCE))
            return rows_of_reduce(body->nodes.at[id]);
    return ir_count(body, first);
}

/* Starts from the results, and gives each the rows with which it is stored. */
static const sym **rows_from_results(const chain_plan *plan, const chain_link *link,
                                     const sym *steps, const sym **stored)
{
    const ir_graph *body = link->body;
    const sym **rows = MEM_NEW(plan->arena, const sym *, body->nodes.count);

    for (int id = 0; id < body->nodes.count; id++)
        if (ops_is(body->nodes.at[id], OP_REDUCE))
            rows[id] = steps;
    for (int i = 0; i < body->outputs.count; i++) {
        const ir_node *n = body->outputs.at[i], *transpose = pass_transposed_store(n);
        rows[(transpose ? transpose->in[0] : n)->id] = steps;
        stored[i] = chain_common_rows(steps, transpose ? rows_of_transpose(body, transpose) : NULL);
    }
    return rows;
}

static bool swaps_last_axes(const ir_node *n)
{
    int rank = n->shape.rank;

    for (int d = 0; ops_is(n, OP_TRANSPOSE) && d < rank; d++)
        if (perm_of(n)[d] != (d < rank - 2 ? d : 2 * rank - 3 - d))
            return false;
    return ops_is(n, OP_TRANSPOSE);
}

/* A product whose steps run along k reads b by its rows, and a by those of its transpose. All else
 * waits for the end of a whole matrix. */
static void find_summed_rows(const chain_plan *plan, chain_link *link)
{
    const ir_graph *body = link->body;
    const ir_node *a = link->contract->in[0], *b = link->contract->in[1];
    const sym *batch = ir_product(body, &b->shape, 0, b->shape.rank - 2);
    const sym *steps = ir_product(body, &b->shape, 0, b->shape.rank - 1);
    const sym **stored = MEM_NEW(plan->arena, const sym *, body->outputs.count);
    const sym **rows = rows_from_results(plan, link, batch, stored);
    const sym **operands = MEM_NEW(plan->arena, const sym *, body->nodes.count);

    if (!swaps_last_axes(a))
        return;
    operands[a->in[0]->id] = operands[b->id] = steps;
    follow_rows(body, operands);

    /* The same again for the epilogue alone, which stops at the product. */
    ir_graph epilogue = *body;
    ir_node product = *link->contract;
    product.input_count = 0;
    epilogue.nodes.at =
        mem_copy(plan->arena, body->nodes.at, (size_t)body->nodes.count * sizeof(void *));
    epilogue.nodes.at[product.id] = &product;
    follow_rows(&epilogue, rows);
    for (int i = 0; i < body->inputs.count; i++) {
        int id = body->inputs.at[i]->id;
        link->accesses[i].summed_rows = chain_common_rows(operands[id], rows[id]);
    }
}

static void find_rows(const chain_plan *plan, chain_link *link)
{
    const ir_graph *body = link->body;
    const sym **stored = MEM_NEW(plan->arena, const sym *, body->outputs.count);
    const sym **rows = rows_from_results(plan, link, link->rows = rows_of_steps(link), stored);

    follow_rows(body, rows);
    for (int i = 0; i < body->inputs.count; i++) {
        const sym *own = rows[body->inputs.at[i]->id];
        link->accesses[i].rows = own ? own : ir_size(body, 1);
    }
    for (int i = 0; i < body->outputs.count; i++)
        link->accesses[body->inputs.count + i].rows = stored[i];
    if (link->contract && !sym_is(link->rows, 1))
        find_summed_rows(plan, link);
}

/* Returns, by id, the rows that the concats around a value leave to its stores. */
static const sym **find_tensors(chain_plan *plan)
{
    const ir_graph *g = plan->g;
    const sym **limits = MEM_NEW(plan->arena, const sym *, g->nodes.count);

    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        if (n->dtype == IR_NONE || ops_is(n, OP_RESHAPE))
            continue;
        if (!plan->tensors[id]) {
            plan->tensors[id] = MEM_NEW(plan->arena, chain_tensor, 1);
            *plan->tensors[id] =
                (chain_tensor){n, sym_typical(ir_count(g, n)) * ir_dtype_size(n->dtype)};
        }
        for (int i = 0; ops_is(n, OP_CONCAT) && i < n->input_count; i++) {
            int part = pass_below_reshapes(n->in[i])->id;
            plan->tensors[part] = plan->tensors[id];
            limits[part] = chain_common_rows(
                limits[id], ir_product(g, &n->shape, 0, (int)ir_int(n, "axis", 0)));
        }
    }
    return limits;
}

static chain_tensor *tensor_of(const chain_plan *plan, const ir_node *n)
{
    return plan->tensors[pass_below_reshapes(n)->id];
}

static chain_link *add_link(chain_plan *plan, const ir_node *fused)
{
    const ir_graph *body = ir_need_attr(fused, "body", IR_ATTR_GRAPH)->graph;
    chain_link *link = MEM_NEW(plan->arena, chain_link, 1);

    *link = (chain_link){fused, body, .access_count = fused->input_count + body->outputs.count};
    link->accesses = MEM_NEW(plan->arena, chain_access, link->access_count);
    link->results = MEM_NEW(plan->arena, const ir_node *, body->outputs.count);
    for (int id = 0; id < body->nodes.count; id++)
        if (ops_is(body->nodes.at[id], OP_CONTRACT))
            link->contract = body->nodes.at[id];
    find_rows(plan, link);
    for (int i = 0; i < fused->input_count; i++) {
        link->accesses[i].tensor = tensor_of(plan, fused->in[i]);
        VEC_PUSH(plan->arena, &link->accesses[i].tensor->readers, link);
    }

    link->chain = MEM_NEW(plan->arena, chain, 1);
    link->chain->place = plan->links.count;
    VEC_PUSH(plan->arena, &link->chain->links, link);
    plan->order[plan->links.count] = link->chain;
    VEC_PUSH(plan->arena, &plan->links, link);
    return link;
}

static void add_result(const chain_plan *plan, chain_link *link, const ir_node *n, const sym *limit)
{
    int64_t index = ir_int(n, "index", 0);
    chain_access *access = &link->accesses[link->fused->input_count + index];

    link->results[index] = n;
    access->tensor = plan->tensors[n->id];
    access->rows = chain_common_rows(access->rows, limit);
    VEC_PUSH(plan->arena, &access->tensor->writers, link);
}

chain_plan chain_survey(const ir_graph *g, const pass_options *options)
{
    mem_arena *arena = g->context->scratch;
    chain_plan plan = {g, options, arena, .tensors = MEM_NEW(arena, chain_tensor *, g->nodes.count),
                       .order = MEM_NEW(arena, chain *, g->nodes.count)};
    chain_link **links = MEM_NEW(arena, chain_link *, g->nodes.count);
    const sym **limits = find_tensors(&plan);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        if (ops_is(n, OP_FUSED))
            links[id] = add_link(&plan, n);
        if (ops_is(n, OP_RESULT))
            add_result(&plan, links[n->in[0]->id], n, limits[id]);
        for (int i = 0; ops_is(n, OP_CHECK) && i < n->input_count; i++)
            tensor_of(&plan, n->in[i])->is_kept = true;
    }
    for (int i = 0; i < g->outputs.count; i++)
        tensor_of(&plan, g->outputs.at[i])->is_kept = true;
    return plan;
}
