#include "ir/verify.h"

#include <string.h>

typedef struct {
    ir_graph g; /* A copy, since inference takes a graph that it may change. */
    ir_filter *allowed, *allowed_inside;
    const ir_node *node; /* The one being looked at, or NULL. */
} verifier;

static void require(bool condition, const char *complaint)
{
    if (!condition)
        error_raise(SW_INTERNAL, "%s", complaint);
}

static bool is_among_first(const ir_graph *g, const ir_node *n, int count)
{
    return n && n->id >= 0 && n->id < count && g->nodes.at[n->id] == n;
}

static bool is_input(const ir_node *n)
{
    return strcmp(n->op->name, "input") == 0;
}

static void verify_edges(const ir_graph *g, const ir_node *n)
{
    require(n->op->inputs == IR_UNKNOWN || n->op->inputs == n->input_count,
            "it has the wrong number of inputs");
    for (int i = 0; i < n->input_count; i++)
        require(is_among_first(g, n->in[i], n->id), "an input is not an earlier node of its graph");
    for (int i = 0; i < n->control_count; i++)
        require(is_among_first(g, n->control[i], n->id),
                "a control edge is not from an earlier node of its graph");
    require(!n->lowered == !(g->has_shapes && n->op->lower),
            "only a composite with a shape has a lowering, and it must");
    require(!n->lowered || is_among_first(g, n->lowered, n->id),
            "its lowering is not an earlier node of its graph");
}

static void verify_sizes(const ir_graph *g, int count, const sym *const *sizes)
{
    for (int i = 0; i < count; i++)
        require(sizes[i] && sizes[i]->table == g->context->sizes && !sizes[i]->variables,
                "a size does not belong to its graph");
}

static void verify_type(ir_graph *g, const ir_node *n)
{
    require(n->dtype == ir_infer_dtype(g, n), "its dtype is not the one that its op gives");
    if (!g->has_shapes) {
        require(n->shape.rank == IR_UNKNOWN, "it has a shape, but its graph has none");
        return;
    }
    require(n->shape.rank >= 0 && n->shape.rank <= IR_MAX_RANK, "it has no shape");
    verify_sizes(g, n->shape.rank, n->shape.dim);
    if (n->lowered) {
        const ir_shape *lowered = &n->lowered->shape;
        require(n->lowered->dtype == n->dtype && lowered->rank == n->shape.rank,
                "its lowering has another type");
        for (int d = 0; d < lowered->rank; d++)
            require(lowered->dim[d]->hint == n->shape.dim[d]->hint,
                    "its lowering has another shape");
    } else {
        ir_shape shape = n->op->shape(g, n);
        require(ir_same_shape(&shape, &n->shape), "its shape is not the one that its op gives");
    }
}

/* The body of a node with several results takes the node's inputs. */
static void verify_body(const verifier *v, const ir_node *n, const ir_graph *body)
{
    bool is_fed = n->dtype == IR_NONE;

    require(!is_fed || body->inputs.count == n->input_count,
            "its body has another number of inputs");
    for (int i = 0; is_fed && i < n->input_count; i++)
        require(body->inputs.at[i]->dtype == n->in[i]->dtype &&
                    ir_same_shape(&body->inputs.at[i]->shape, &n->in[i]->shape),
                "an input of its body has another type");
    ir_verify(body, v->allowed_inside, v->allowed_inside);
}

static void verify_node(void *state)
{
    verifier *v = state;
    const ir_node *n = v->node;

    require(!v->allowed || v->allowed(n), "it is not allowed at this stage");
    verify_edges(&v->g, n);
    for (const ir_attr *attr = n->attrs; attr && attr < n->attrs + n->attr_count; attr++) {
        if (attr->kind == IR_ATTR_SIZES)
            verify_sizes(&v->g, attr->count, attr->sizes);
        if (attr->kind == IR_ATTR_GRAPH)
            verify_body(v, n, attr->graph);
    }
    verify_type(&v->g, n);
}

static void verify_graph(void *state)
{
    verifier *v = state;
    ir_graph *g = &v->g;
    int inputs = 0;

    for (int id = 0; id < g->nodes.count; id++) {
        v->node = g->nodes.at[id];
        require(v->node->id == id, "its id is not its place");
        verify_node(v);
        inputs += is_input(v->node);
    }
    v->node = NULL;
    require(inputs == g->inputs.count, "its list of inputs is not complete");
    for (int i = 0; i < g->inputs.count; i++)
        require(is_among_first(g, g->inputs.at[i], g->nodes.count) && is_input(g->inputs.at[i]) &&
                    ir_int(g->inputs.at[i], "index", IR_UNKNOWN) == i,
                "an input is out of place");
    for (int i = 0; i < g->outputs.count; i++)
        require(is_among_first(g, g->outputs.at[i], g->nodes.count) &&
                    g->outputs.at[i]->dtype != IR_NONE,
                "an output is not one of its tensors");
    for (int i = 0; i < g->effects.count; i++)
        require(is_among_first(g, g->effects.at[i], g->nodes.count),
                "an effect is not one of its nodes");
}

static void run(void (*verify)(void *), verifier v)
{
    sw_error error;

    if (error_catch(verify, &v, &error))
        return;
    if (error.status == SW_OUT_OF_MEMORY)
        error_raise(error.status, "%s", error.message);
    if (!v.node)
        error_raise(SW_INTERNAL, "bad graph: %s", error.message);
    error_raise(SW_INTERNAL, "bad node %%%d (%s) of '%s': %s", v.node->id, v.node->op->name,
                v.node->origin.name, error.message);
}

void ir_verify(const ir_graph *g, ir_filter *allowed, ir_filter *allowed_inside)
{
    run(verify_graph, (verifier){*g, allowed, allowed_inside});
}

void ir_verify_node(const ir_graph *g, const ir_node *n)
{
    run(verify_node, (verifier){*g, .node = n});
}
