#include "passes/precision/precision.h"
#include "passes/rewrite.h"
#include "passes/steps.h"

#include <string.h>

/* A round can show sizes equal only by asking new questions, so more than two are rare. */
enum { MOST_ROUNDS = 4 };

typedef struct {
    const ir_graph *prepared;
    const bool *live;
    ir_graph *g;
    const ir_node **image;       /* Of each node of `prepared`, by id. */
    const ir_node *current;      /* The one being rebuilt. */
    int effects;                 /* How many the graph had before that one. */
    int equalities;              /* Those that the inputs of this round reflect. */
    int next;                    /* The id of the node with which rebuild_rest starts. */
    const pass_options *options; /* NULL when only sizes matter. */
} inference;

static ir_shape input_shape(ir_context *context, const ir_node *input, int index)
{
    const ir_tensor *given = &context->inputs[index];
    const ir_attr *declared = ir_find_attr(input, "declared");
    ir_shape shape = {0};

    for (int d = 0; d < given->rank; d++) {
        const sym *size = sym_dimension(context->sizes, index, d, given->dim[d]);

        if ((declared && declared->count == given->rank && declared->ints[d] == given->dim[d]) ||
            (context->fixed && context->fixed[index] >> d & 1))
            size = sym_const(context->sizes, sym_ask_value(size));
        ir_shape_push(&shape, sym_resolve(size));
    }
    return shape;
}

static const ir_node *const *images(const inference *f, ir_nodes *buffer, int count,
                                    const ir_node *const *nodes)
{
    buffer->count = 0;
    for (int i = 0; i < count; i++)
        VEC_PUSH(f->g->context->scratch, buffer, f->image[nodes[i]->id]);
    return buffer->at;
}

/* Sizes in a graph without shapes are constants, but of another table. */
static const ir_attr *own_attrs(ir_graph *g, const ir_node *n)
{
    mem_arena *arena = g->context->scratch;
    ir_attr *attrs = NULL;

    for (int a = 0; a < n->attr_count; a++) {
        if (n->attrs[a].kind != IR_ATTR_SIZES)
            continue;

        const sym **sizes = MEM_NEW(arena, const sym *, n->attrs[a].count);
        for (int i = 0; i < n->attrs[a].count; i++) {
            ERROR_ASSERT(sym_is_const(n->attrs[a].sizes[i]));
            sizes[i] = ir_size(g, n->attrs[a].sizes[i]->low);
        }
        attrs = attrs ? attrs : mem_copy(arena, n->attrs, (size_t)n->attr_count * sizeof *attrs);
        attrs[a].sizes = sizes;
    }
    return attrs ? attrs : n->attrs;
}

static void rebuild_inputs(inference *f)
{
    const ir_graph *old = f->prepared;
    ir_graph *g = f->g;

    for (int i = 0; i < old->inputs.count; i++) {
        const ir_node *input = old->inputs.at[i];
        ir_shape shape = input_shape(g->context, input, i);

        g->origin = input->origin;
        f->image[input->id] = ops_shaped_input(g, input->dtype, &shape, ir_int(input, "stable", 0));
    }
    f->equalities = g->context->sizes->equalities;
    f->next = 0;
}

static bool has_operands(const inference *f, const ir_node *n)
{
    for (int i = 0; i < n->input_count + n->control_count; i++)
        if (!f->image[(i < n->input_count ? n->in[i] : n->control[i - n->input_count])->id])
            return false;
    return true;
}

/* If a node raises, another call goes on after it, and leaves out what depends on it. */
static void rebuild_rest(void *state)
{
    inference *f = state;
    const ir_graph *old = f->prepared;
    ir_graph *g = f->g;
    ir_nodes in = {0}, control = {0};

    while (f->next < old->nodes.count) {
        int i = f->next++;
        ir_node draft = *old->nodes.at[i];

        if (!f->live[i] || ops_is(&draft, OP_INPUT) || !has_operands(f, &draft))
            continue;
        f->current = old->nodes.at[i];
        f->effects = g->effects.count;
        draft.in = images(f, &in, draft.input_count, draft.in);
        draft.control = images(f, &control, draft.control_count, draft.control);
        draft.attrs = own_attrs(g, &draft);
        g->origin = draft.origin;
        f->image[i] = f->options ? precision_emit(g, &draft, f->options) : ir_emit(g, &draft);
        if (ops_is(&draft, OP_CHECK))
            VEC_PUSH(g->context->scratch, &g->effects, f->image[i]);
    }
}

static void rebuild(void *state)
{
    inference *f = state;

    rebuild_inputs(f);
    rebuild_rest(f);
    images(f, &f->g->outputs, f->prepared->outputs.count, f->prepared->outputs.at);
}

/* The input of the node being rebuilt that `wanted` stands for. */
static const ir_node *original(const inference *f, const ir_node *wanted)
{
    for (int i = 0; wanted && f->current && i < f->current->input_count; i++)
        if (f->image[f->current->in[i]->id] == wanted)
            return f->current->in[i];
    return NULL;
}

/* The limits of sizes and shapes are met by code that knows no node. */
static _Noreturn void raise_for(const ir_node *n, const sw_error *error)
{
    if (n && error->status == SW_UNSUPPORTED &&
        strncmp(error->message, n->origin.name, strlen(n->origin.name)) != 0)
        error_raise(error->status, "%s (%s): %s", n->origin.name, n->op->name, error->message);
    error_raise(error->status, "%s", error->message);
}

const ir_graph *pass_infer(ir_context *context, const ir_graph *prepared,
                           const pass_options *options)
{
    inference f = {prepared, pass_live(context->scratch, prepared), .options = options};
    sw_error error;

    ERROR_ASSERT(!prepared->has_shapes && (context->inputs || !prepared->inputs.count));
    f.image = MEM_NEW(context->scratch, const ir_node *, prepared->nodes.count);

    /* Sizes that guards have shown equal become one symbol only in a graph built afterwards. */
    for (int round = 0; round < MOST_ROUNDS; round++) {
        f.g = ir_graph_new(context, true);
        f.g->shares = pass_runs(options, "cse");
        f.effects = 0;
        if (!error_catch(rebuild, &f, &error)) {
            context->wanted = original(&f, context->wanted);
            context->lowering = NULL;
            if (context->is_for_run && error.status == SW_INVALID_ARGUMENT && f.effects)
                pass_run_small_checks(f.g, f.effects);
            raise_for(f.current, &error);
        }
        if (context->sizes->equalities == f.equalities)
            break;
    }
    return f.g;
}

ir_nodes pass_find_wanted(ir_context *context, const ir_graph *prepared)
{
    inference f = {prepared, pass_live(context->scratch, prepared), ir_graph_new(context, true)};
    ir_nodes found = {0};
    sw_error error;

    f.image = MEM_NEW(context->scratch, const ir_node *, prepared->nodes.count);
    rebuild_inputs(&f);
    while (!error_catch(rebuild_rest, &f, &error)) {
        const ir_node *wanted = original(&f, context->wanted);
        if (wanted)
            VEC_PUSH(context->scratch, &found, wanted);
        context->wanted = context->lowering = NULL;
    }
    return found;
}
