/* Finds the values that may be stored narrow: they come from products, and lead to products. */
#include "passes/position.h"
#include "passes/precision/precision.h"
#include "passes/rewrite.h"

/* A smaller tensor stays in the nearest cache, and a shorter row is read across rows. */
enum { FEWEST_ELEMENTS = 1 << 14, SHORTEST_ROW = 16 };

/* Where a value comes from. It has the largest of those of its operands. */
typedef enum {
    NEUTRAL,    /* A constant, a mask or a broadcast, such as a bias. */
    ACTIVATION, /* A white op's result. */
    FOREIGN,    /* An input, such as a weight that an update must not round. */
} source;

/* What the readers of a value ask of it. */
enum {
    ROUNDS = 1,    /* One rounds it. */
    OBJECTS = 2,   /* One must not, or cannot cheaply, read it narrow. */
    LEADS_OUT = 4, /* It reaches a result or a black sum without being rounded. */
    COMPARED = 8,  /* It reaches a comparison, as when a maximum's gradient looks for that. */
};

typedef struct {
    precision_list list;
    source from;
    unsigned demands;
    bool is_shared, may_round;
} facts;

typedef struct {
    const ir_graph *g;
    const pass_options *options;
    facts *of; /* By id. */
} survey;

bool precision_keeps_rows(const ir_node *view)
{
    int last = view->shape.rank - 1, last_in = view->in[0]->shape.rank - 1;

    if (last < 0 || view->shape.dim[last]->high < SHORTEST_ROW)
        return false;
    switch (ops_id_of(view)) {
    case OP_TRANSPOSE: return ir_need_attr(view, "perm", IR_ATTR_INTS)->ints[last] == last;
    case OP_SLICE: return ir_int(view, "axis", 0) != last || ir_int(view, "step", 1) == 1;
    case OP_WINDOW: return ir_int(view, "axis", 0) != last_in;
    default: return true;
    }
}

static source source_of(const survey *s, const ir_node *n)
{
    source from = NEUTRAL;

    if (!ir_is_float(n->dtype) || ops_is(n, OP_BROADCAST))
        return NEUTRAL;
    if (ops_has(n, OP_GIVEN))
        return sym_is(ir_count(s->g, n), 1) ? NEUTRAL : FOREIGN;
    if ((ops_is(n, OP_CONTRACT) || ops_is(n, OP_REDUCE)) && s->of[n->id].list == PRECISION_WHITE)
        return ACTIVATION;
    for (int i = 0; i < n->input_count; i++)
        from = s->of[n->in[i]->id].from > from ? s->of[n->in[i]->id].from : from;
    return from;
}

static bool is_rounding(const survey *s, const ir_node *n)
{
    return precision_is_rounding(n) && n->dtype == pass_narrow_type(s->options);
}

static bool is_number(const survey *s, const ir_node *n)
{
    n = pass_below_views(n);
    return ops_is(n, OP_CONST) && sym_is(ir_count(s->g, n), 1);
}

static bool compares_tensors(const survey *s, const ir_node *n)
{
    return ops_has(n, OP_MAP) && n->dtype == IR_BOOL && n->input_count == 2 &&
           ir_is_float(n->in[0]->dtype) && !is_number(s, n->in[0]) && !is_number(s, n->in[1]);
}

static unsigned demands_on_inputs(const survey *s, const ir_node *n)
{
    const facts *own = &s->of[n->id];
    unsigned passed = own->demands & (own->is_shared ? COMPARED : LEADS_OUT | COMPARED);
    bool is_in_vectors = ops_has(n, OP_MAP) || ops_is(n, OP_REDUCE);

    if (is_rounding(s, n))
        return ROUNDS;
    if (ops_has(n, OP_VIEW))
        return (own->demands & ~ROUNDS) | (precision_keeps_rows(n) ? 0 : OBJECTS);
    if (ops_is(n, OP_CONTRACT) || ops_is(n, OP_CHECK) || ops_is(n, OP_BITCAST) ||
        own->list == PRECISION_KEPT || (own->list == PRECISION_BLACK && !ops_has(n, OP_MAP)))
        return passed | OBJECTS | LEADS_OUT;
    if (compares_tensors(s, n))
        return passed | COMPARED;
    return passed | (own->list == PRECISION_BLACK || !is_in_vectors ? OBJECTS : 0);
}

/* float16 could overflow or vanish, so it holds only what a white op rounds anyway. */
static void decide(const survey *s, const ir_node *n)
{
    facts *own = &s->of[n->id];
    bool is_free = n->dtype == IR_F32 && own->from == ACTIVATION && own->list < PRECISION_BLACK &&
                   !ops_has(n, OP_VIEW) && !(own->demands & (OBJECTS | COMPARED)) &&
                   sym_typical(ir_count(s->g, n)) >= FEWEST_ELEMENTS &&
                   n->shape.dim[n->shape.rank - 1]->high >= SHORTEST_ROW;

    own->is_shared = is_free && own->demands & ROUNDS;
    own->may_round = is_free && !(own->demands & (ROUNDS | LEADS_OUT)) &&
                     s->options->precision == PASS_MIXED_BFLOAT16;
}

static const ir_node *narrow(ir_graph *g, const ir_node *draft, const ir_node *old, void *state)
{
    const survey *s = state;

    if (is_rounding(s, old) && s->of[old->in[0]->id].is_shared)
        return draft->in[0]->in[0];
    if (s->of[old->id].may_round)
        g->origin.marks |= IR_MAY_ROUND;
    if (!s->of[old->id].is_shared)
        return NULL;
    return ops_cast(g, ops_cast(g, ir_emit(g, draft), pass_narrow_type(s->options)), IR_F32);
}

const ir_graph *pass_narrow_activations(const ir_graph *g, const pass_options *options)
{
    if (!options->precision || options->check_overflow) /* It must blame the op that rounds. */
        return g;

    survey s = {g, options, MEM_NEW(g->context->scratch, facts, g->nodes.count)};
    const bool *live = pass_live(g->context->scratch, g);
    for (int id = 0; id < g->nodes.count; id++) {
        s.of[id].list = precision_list_of(options, g->nodes.at[id]->origin);
        s.of[id].from = source_of(&s, g->nodes.at[id]);
    }
    for (int i = 0; i < g->outputs.count; i++)
        s.of[g->outputs.at[i]->id].demands = OBJECTS | LEADS_OUT;
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        if (!live[id])
            continue;
        decide(&s, n);

        unsigned demands = demands_on_inputs(&s, n);
        for (int i = 0; i < n->input_count; i++)
            s.of[n->in[i]->id].demands |= demands;
    }
    return pass_rewrite(g, narrow, &s);
}
