/* The operands of white ops. Inference rounds each and widens it again, which settles the values.
 * The pass `casts` then finds the cheapest way to compute them. */
#include "passes/position.h"
#include "passes/precision/precision.h"
#include "passes/rewrite.h"

/* A slice of less than this share of a tensor is rounded by itself. */
#define SMALL_SHARE 0.125

/* An op of the user's may be several nodes, and not all that they read is multiplied. */
static bool is_multiplied(const ir_node *n, int input)
{
    enum { CELL_STATE = 2, CELL_BIAS = 4 };

    switch (ops_id_of(n)) {
    case OP_TAG: return false;
    case OP_EINSUM: return n->input_count > 1;
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
    case OP_GEMM: return input < 2;
    case OP_LSTM_CELL: return input != CELL_STATE && input != CELL_BIAS;
    case OP_LSTM_WEIGHT_GRAD: return ir_int(n, "result", 0) == 0; /* The bias's is a sum. */
    default: return true;
    }
}

/* These also add what they multiply, or multiply what they make, so their lowerings round. */
static bool rounds_inside(const ir_node *n)
{
    return ops_is(n, OP_LSTM_BLOCK) || ops_is(n, OP_GRU_BLOCK) || ops_is(n, OP_GRU_BLOCK_GRAD);
}

static const ir_node *const *operands_of(ir_graph *g, const ir_node *draft, ir_dtype narrow)
{
    const ir_node **in = MEM_NEW(g->context->scratch, const ir_node *, draft->input_count);

    for (int i = 0; i < draft->input_count; i++) {
        in[i] = draft->in[i];
        if (in[i]->dtype == IR_F32 && is_multiplied(draft, i))
            in[i] = ops_cast(g, ops_cast(g, in[i], narrow), IR_F32);
    }
    return in;
}

const ir_node *precision_emit(ir_graph *g, const ir_node *draft, const pass_options *options)
{
    ir_node changed = *draft;
    bool is_white =
        options->precision && precision_list_of(options, draft->origin) == PRECISION_WHITE;

    if (is_white && rounds_inside(draft)) {
        ir_attr *attrs = MEM_NEW(g->context->scratch, ir_attr, draft->attr_count + 1);
        for (int i = 0; i < draft->attr_count; i++)
            attrs[i] = draft->attrs[i];
        attrs[changed.attr_count++] = IR_DTYPE("factors", pass_narrow_type(options));
        changed.attrs = attrs;
    } else if (is_white) {
        changed.in = operands_of(g, draft, pass_narrow_type(options));
    }

    const ir_node *n = ir_emit(g, &changed);
    if (options->check_overflow && ir_is_float(n->dtype))
        precision_check_overflow(g, n, draft->in, options);
    return n;
}

/* Both by the ids of the new graph. */
typedef struct {
    ir_graph *g;
    VEC(ir_dtype) held_by; /* See narrow_type_of. */
    ir_nodes rounded[2];   /* To f16, and to bf16. */
} caster;

static bool is_zero(const ir_node *n)
{
    n = pass_below_views(n);
    if (!ops_is(n, OP_CONST))
        return false;

    const ir_tensor *value = ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor;
    return ir_tensor_count(value) == 1 && ir_load_float(n->dtype, value->data, 0) == 0;
}

static ir_dtype find_narrow_type(const caster *c, const ir_node *n)
{
    ir_dtype found = IR_NONE;

    if (n->dtype != IR_F32)
        return IR_NONE;
    if (ops_is(n, OP_CAST))
        return precision_is_narrow(n->in[0]->dtype) ? n->in[0]->dtype : IR_NONE;
    for (int i = 0; (ops_has(n, OP_VIEW) || ops_is(n, OP_CONCAT)) && i < n->input_count; i++) {
        ir_dtype own = c->held_by.at[n->in[i]->id];
        if (own == IR_NONE ? !is_zero(n->in[i]) : found != IR_NONE && found != own)
            return IR_NONE;
        found = own == IR_NONE ? found : own;
    }
    return found;
}

/* If n only widens, rearranges and pads tensors of a narrow type, that type; or else IR_NONE. */
static ir_dtype narrow_type_of(caster *c, const ir_node *n)
{
    while (c->held_by.count <= n->id) {
        ir_dtype next = find_narrow_type(c, c->g->nodes.at[c->held_by.count]);
        VEC_PUSH(c->g->context->scratch, &c->held_by, next);
    }
    return c->held_by.at[n->id];
}

static const ir_node *with_inputs(ir_graph *g, const ir_node *n, const ir_node *const *in)
{
    ir_node draft = *n;

    draft.in = in;
    return ir_emit(g, &draft);
}

/* Whether to round what the view reads, and not what it gives. A kernel that makes a tensor can
 * round it in passing, and windows must never be written out. */
static bool rounds_first(const ir_graph *g, const ir_node *view)
{
    if (!ops_is(view, OP_SLICE))
        return true;
    return !ops_has(pass_below_views(view), OP_GIVEN) &&
           sym_typical(ir_count(g, view)) >= SMALL_SHARE * sym_typical(ir_count(g, view->in[0]));
}

/* x, which is f32 or has that type already, in the narrow type. */
static const ir_node *rounded(caster *c, const ir_node *x, ir_dtype narrow)
{
    ir_graph *g = c->g;
    ir_nodes *known = &c->rounded[narrow == IR_BF16];
    const ir_node *result;

    while (known->count <= x->id)
        VEC_PUSH(g->context->scratch, known, NULL);
    if (known->at[x->id])
        return known->at[x->id];

    bool is_wide = x->dtype != narrow;
    if (ops_is(x, OP_CAST) && x->in[0]->dtype == (is_wide ? narrow : IR_F32)) {
        result = rounded(c, x->in[0], narrow);
    } else if ((is_wide && ops_is(x, OP_CONCAT)) ||
               (ops_has(x, OP_VIEW) &&
                (!is_wide || narrow_type_of(c, x) == narrow || rounds_first(g, x)))) {
        const ir_node **in = MEM_NEW(g->context->scratch, const ir_node *, x->input_count);
        for (int i = 0; i < x->input_count; i++)
            in[i] = rounded(c, x->in[i], narrow);
        result = with_inputs(g, x, in);
    } else {
        result = ops_cast(g, x, narrow);
    }
    return known->at[x->id] = result;
}

static const ir_node *narrow_product(caster *c, const ir_node *n)
{
    ir_graph *g = c->g;
    ir_dtype narrow = n->in[0]->dtype == IR_F32 ? narrow_type_of(c, n->in[0]) : n->in[0]->dtype;

    if (!precision_is_narrow(narrow) ||
        (n->in[1]->dtype == IR_F32 && narrow_type_of(c, n->in[1]) != narrow))
        return NULL;

    const ir_node *in[2] = {rounded(c, n->in[0], narrow)};
    in[1] = rounded(c, n->in[1], narrow);
    return with_inputs(g, n, in);
}

static bool has_windows(const ir_node *n)
{
    while (ops_has(n, OP_VIEW) && !ops_is(n, OP_WINDOW))
        n = n->in[0];
    return ops_is(n, OP_WINDOW);
}

/* A depthwise convolution reads its windows from memory too. Windows that several outputs share
 * stay wide, since their cast would be written out. */
static const ir_node *narrow_windows(caster *c, const ir_node *n)
{
    ir_dtype narrow = has_windows(n->in[0]) ? narrow_type_of(c, n->in[0]) : IR_NONE;

    if (narrow == IR_NONE || ops_is(n->in[0], OP_BROADCAST))
        return NULL;

    const ir_node *windows = ops_cast(c->g, rounded(c, n->in[0], narrow), IR_F32);
    return with_inputs(c->g, n, (const ir_node *[]){windows, n->in[1]});
}

static const ir_node *place_casts(ir_graph *g, const ir_node *draft, const ir_node *old,
                                  void *state)
{
    caster *c = state;

    c->g = g;
    if (ops_is(old, OP_CONTRACT))
        return narrow_product(c, draft);
    return ops_is(old, OP_MUL) ? narrow_windows(c, draft) : NULL;
}

const ir_graph *pass_casts(const ir_graph *g, const pass_options *options)
{
    ir_graph sharing = *g;
    bool has_narrow = false;

    for (int id = 0; id < g->nodes.count; id++)
        has_narrow |= precision_is_narrow(g->nodes.at[id]->dtype);
    sharing.shares = pass_runs(options, "cse");
    return has_narrow ? pass_rewrite(&sharing, place_casts, &(caster){0}) : g;
}
