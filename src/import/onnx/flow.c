/* If, Loop and Scan, and the counting loop that other ops are made of too. */
#include "import/onnx/table.h"

enum { GOES_ON };

static const ir_node *number(ir_graph *g, int64_t value)
{
    return ops_integer(g, IR_I64, value);
}

/* The shape of a list's elements, if nothing is known of it. */
static const ir_node *any_shape(ir_graph *g)
{
    return ops_integer(g, IR_I32, -1);
}

const ir_node *onnx_new_list(ir_graph *g, ir_dtype element)
{
    const ir_node *any = any_shape(g);

    return ops_emit(g, OP_LIST_NEW, 2, (const ir_node *[]){any, any}, 1,
                    &IR_DTYPE("element", element));
}

const ir_node *onnx_list_length(ir_graph *g, const ir_node *list)
{
    return ops_emit(g, OP_LIST_LENGTH, 1, &list, 1, &IR_DTYPE("dtype", IR_I64));
}

const ir_node *onnx_list_get(ir_graph *g, const ir_node *list, const ir_node *at, ir_dtype dtype)
{
    return ops_emit(g, OP_LIST_GET, 3, (const ir_node *[]){list, at, any_shape(g)}, 1,
                    &IR_DTYPE("dtype", dtype));
}

/* Either of count and condition may be NULL. */
static const ir_node *goes_on(ir_graph *g, const ir_node *step, const ir_node *count,
                              const ir_node *condition)
{
    const ir_node *is_early = count ? onnx_binary(g, OP_LT, step, count) : NULL;

    if (is_early && condition)
        return onnx_binary(g, OP_AND, is_early, condition);
    return is_early ? is_early : condition ? condition : ops_integer(g, IR_BOOL, 1);
}

onnx_loop onnx_start_loop(ir_graph *g, const ir_node *count, const ir_node *condition)
{
    onnx_loop loop = {import_start_nest(g, false), .count = count};
    const ir_node *zero = number(g, 0);

    import_carry(&loop.nest, goes_on(g, zero, count, condition));
    loop.step = import_carry(&loop.nest, zero);
    return loop;
}

void onnx_finish_loop(onnx_loop *loop, const ir_node *condition)
{
    import_nest *nest = &loop->nest;
    const ir_node *later = onnx_binary(nest->body, OP_ADD, loop->step, number(nest->body, 1));
    const ir_node *count = import_capture(nest, nest->body, loop->count);

    import_next(nest, loop->step, later);
    import_next(nest, nest->body->inputs.at[GOES_ON], goes_on(nest->body, later, count, condition));
    import_finish_nest(nest);
}

const ir_node *onnx_place(onnx_loop *loop, bool backwards)
{
    import_nest *nest = &loop->nest;

    if (!backwards)
        return loop->step;

    const ir_node *last = onnx_binary(nest->outer, OP_SUB, loop->count, number(nest->outer, 1));
    const ir_node *place = import_carry(nest, last);
    import_next(nest, place, onnx_binary(nest->body, OP_SUB, place, number(nest->body, 1)));
    return place;
}

const ir_node *onnx_row_of(onnx_loop *loop, const ir_node *x, const ir_node *place)
{
    ir_graph *g = loop->nest.outer;

    if (!x)
        return NULL;

    const ir_node *rows =
        ops_emit(g, OP_LIST_UNSTACK, 2, (const ir_node *[]){x, any_shape(g)}, 0, NULL);
    return onnx_list_get(loop->nest.body, import_carry(&loop->nest, rows), place, x->dtype);
}

const ir_node *onnx_collect(onnx_loop *loop, const ir_node *x, const ir_node *place)
{
    ir_graph *g = loop->nest.outer, *body = loop->nest.body;
    const ir_node *list =
        place ? ops_emit(g, OP_LIST_RESERVE, 2, (const ir_node *[]){any_shape(g), loop->count}, 1,
                         &IR_DTYPE("element", x->dtype))
              : onnx_new_list(g, x->dtype);
    const ir_node *state = import_carry(&loop->nest, list);

    import_next(&loop->nest, state,
                place
                    ? ops_emit(body, OP_LIST_SET, 3, (const ir_node *[]){state, place, x}, 0, NULL)
                    : ops_emit(body, OP_LIST_PUSH, 2, (const ir_node *[]){state, x}, 0, NULL));
    return state;
}

const ir_node *onnx_stacked(const onnx_loop *loop, const ir_node *state, ir_dtype dtype,
                            const ir_node *shape)
{
    ir_graph *g = loop->nest.outer;
    const ir_node *list = import_final(&loop->nest, state);

    return ops_emit(g, OP_LIST_STACK, 2, (const ir_node *[]){list, shape ? shape : any_shape(g)}, 1,
                    &IR_DTYPE("dtype", dtype));
}

static void push(const onnx_site *s, onnx_values *values, onnx_value like, const ir_node *node)
{
    like.node = node;
    VEC_PUSH(s->scope->reader->source->temporary, values, like);
}

static void need_alike(const onnx_site *s, onnx_value a, onnx_value b, int i)
{
    if (a.node->dtype != b.node->dtype || a.is_optional != b.is_optional ||
        a.is_sequence != b.is_sequence || a.narrow_bits != b.narrow_bits ||
        (a.node->dtype == IR_LIST && a.element != b.element))
        onnx_reject(s, "its output %d has two different types", i);
}

void onnx_import_if(onnx_site *s)
{
    import_nest nest = import_start_nest(s->g, true);
    const ir_node *condition = onnx_input(s, 0);
    ir_graph *graphs[] = {nest.body, nest.other};
    onnx_values results[2];

    /* A constant stays one, so that its branch is inlined. */
    bool is_plain = ops_is(condition, OP_CONST) &&
                    !ir_need_attr(condition, "value", IR_ATTR_TENSOR)->tensor->rank;
    import_carry(&nest, is_plain ? condition : onnx_scalar(s->g, condition));
    for (int b = 0; b < 2; b++) {
        results[b] = onnx_import_graph(s, b ? "else_branch" : "then_branch", &nest, graphs[b],
                                       (onnx_values){0});
        for (int i = 0; i < results[b].count; i++)
            VEC_PUSH(s->arena, &graphs[b]->outputs, results[b].at[i].node);
    }
    import_finish_nest(&nest);
    for (int i = 0; i < results[0].count; i++) {
        need_alike(s, results[0].at[i], results[1].at[i], i);
        push(s, &s->out, results[0].at[i], import_result(&nest, i));
    }
}

/* The shape to stack the body's output with. A loop of no steps has only the declared one, with 0
 * for what is free there; any other does not depend on what was declared. */
static const ir_node *row_shape(const onnx_site *s, const onnx_loop *loop, int output)
{
    const onnx_type *type = &onnx_attr_of(s, "body", ONNX_GRAPH)->graph->outputs.at[output];
    import_nest choice = import_start_nest(s->g, true);
    int64_t sizes[IR_MAX_RANK] = {0};

    for (int d = 0; d < type->rank; d++)
        sizes[d] = type->dim[d] < 0 ? 0 : type->dim[d];
    import_carry(&choice, loop->nest.operands.at[GOES_ON]);

    const ir_node *any = number(choice.body, -1);
    const ir_node *declared = onnx_vector(choice.other, type->rank < 0 ? 0 : type->rank, sizes);
    VEC_PUSH(s->arena, &choice.body->outputs, any);
    VEC_PUSH(s->arena, &choice.other->outputs, declared);
    import_finish_nest(&choice);
    return import_result(&choice, 0);
}

/* What Loop and Scan share. The body's arguments and results have their states from `first` on. */
typedef struct {
    onnx_loop loop;
    onnx_values arguments, results;
    int first_argument, first_result, states;
    ir_nodes lists;
} iteration;

static void carry_states(const onnx_site *s, iteration *it, int first, int count)
{
    it->first_argument = it->arguments.count;
    it->states = count;
    for (int i = 0; i < count; i++) {
        const ir_node *initial = onnx_input(s, first + i);
        if (!initial)
            onnx_reject(s, "it lacks the first value of state %d", i);
        ERROR_ASSERT(s->in.at);
        push(s, &it->arguments, s->in.at[first + i], import_carry(&it->loop.nest, initial));
    }
}

static void import_body(const onnx_site *s, iteration *it)
{
    import_nest *nest = &it->loop.nest;

    it->results = onnx_import_graph(s, "body", nest, nest->body, it->arguments);
    if (it->results.count < it->first_result + it->states)
        onnx_reject(s, "its body has too few outputs");
    for (int i = 0; i < it->results.count - it->first_result; i++) {
        onnx_value result = it->results.at[it->first_result + i];
        if (i < it->states) {
            need_alike(s, it->arguments.at[it->first_argument + i], result, i);
            import_next(nest, it->arguments.at[it->first_argument + i].node, result.node);
        } else if (result.node->dtype == IR_LIST) {
            onnx_reject(s, "its output %d cannot be stacked", i);
        }
    }
}

static void give_results(onnx_site *s, const iteration *it)
{
    for (int i = 0; i < it->states; i++) {
        onnx_value state = it->arguments.at[it->first_argument + i];
        push(s, &s->out, state, import_final(&it->loop.nest, state.node));
    }
    for (int i = 0; i < it->lists.count; i++) {
        int output = it->first_result + it->states + i;
        onnx_value row = it->results.at[output];
        const ir_node *shape = row_shape(s, &it->loop, output);
        push(s, &s->out, row, onnx_stacked(&it->loop, it->lists.at[i], row.node->dtype, shape));
    }
}

void onnx_import_loop(onnx_site *s)
{
    const ir_node *count = onnx_scalar(s->g, onnx_input(s, 0));
    const ir_node *condition = onnx_scalar(s->g, onnx_input(s, 1));
    iteration it = {onnx_start_loop(s->g, count ? ops_cast(s->g, count, IR_I64) : NULL, condition),
                    .first_result = 1};
    ir_graph *body = it.loop.nest.body;

    push(s, &it.arguments, (onnx_value){0}, it.loop.step);
    push(s, &it.arguments, (onnx_value){0}, ops_integer(body, IR_BOOL, 1));
    carry_states(s, &it, 2, s->in.count > 2 ? s->in.count - 2 : 0);
    import_body(s, &it);
    if (it.results.at[0].node->dtype != IR_BOOL)
        onnx_reject(s, "its body's condition is not bool");
    for (int i = 1 + it.states; i < it.results.count; i++) {
        const ir_node *list = onnx_collect(&it.loop, it.results.at[i].node, NULL);
        VEC_PUSH(s->arena, &it.lists, list);
    }
    /* The specification has a loop with only a count ignore its body's condition. */
    onnx_finish_loop(&it.loop,
                     condition || !count ? onnx_scalar(body, it.results.at[0].node) : NULL);
    give_results(s, &it);
}

static int64_t listed(const onnx_site *s, const char *name, int i)
{
    const onnx_attr *attr = onnx_attr_of(s, name, ONNX_INTS);

    if (attr && i >= attr->ints.count)
        onnx_reject(s, "%s has too few elements", name);
    return attr ? attr->ints.at[i] : 0;
}

static void need_length(const onnx_site *s, const ir_node *x, const ir_node *count)
{
    const ir_node *in[3] = {NULL, onnx_size_of_axis(s->g, x, 0), count};
    ir_attr attrs[] = {IR_STRING("message", "its inputs have the lengths {} and {}"),
                       IR_INT("summarize", 1)};

    in[0] = onnx_binary(s->g, OP_EQ, in[1], count);

    const ir_node *check = ops_emit(s->g, OP_ASSERT, 3, in, 2, attrs);
    VEC_PUSH(s->arena, &s->g->effects, check);
}

/* The site's inputs are the states, and then `scanned` tensors. */
static void scan(onnx_site *s, int scanned, const char *directions)
{
    int states = s->in.count - scanned;
    const ir_node **sources = MEM_NEW(s->arena, const ir_node *, scanned);

    for (int i = 0; i < scanned; i++)
        sources[i] =
            onnx_move_axis(s->g, onnx_input(s, states + i), listed(s, "scan_input_axes", i), 0);

    iteration it = {onnx_start_loop(s->g, onnx_size_of_axis(s->g, sources[0], 0), NULL)};
    carry_states(s, &it, 0, states);
    for (int i = 0; i < scanned; i++) {
        const ir_node *place = onnx_place(&it.loop, listed(s, directions, i));
        push(s, &it.arguments, (onnx_value){0}, onnx_row_of(&it.loop, sources[i], place));
        if (i)
            need_length(s, sources[i], it.loop.count);
    }
    import_body(s, &it);
    for (int i = states; i < it.results.count; i++) {
        const ir_node *place =
            onnx_place(&it.loop, listed(s, "scan_output_directions", i - states));
        const ir_node *list = onnx_collect(&it.loop, it.results.at[i].node, place);
        VEC_PUSH(s->arena, &it.lists, list);
    }
    onnx_finish_loop(&it.loop, NULL);
    give_results(s, &it);
    for (int i = states; i < s->out.count; i++)
        s->out.at[i].node =
            onnx_move_axis(s->g, s->out.at[i].node, 0, listed(s, "scan_output_axes", i - states));
}

/* In opset 8 all inputs and outputs have a batch axis. */
static void scan_each_of_batch(onnx_site *s, int scanned)
{
    onnx_loop loop = onnx_start_loop(s->g, onnx_size_of_axis(s->g, onnx_input(s, 0), 0), NULL);
    onnx_site one = *s;
    ir_nodes lists = {0};

    one.g = loop.nest.body;
    one.scope = onnx_open_scope(s->scope, &loop.nest, one.g);
    one.in = (onnx_values){0};
    for (int i = 0; i < s->in.count; i++)
        push(s, &one.in, (onnx_value){0}, onnx_row_of(&loop, onnx_input(s, i), loop.step));
    scan(&one, scanned, "directions");
    for (int i = 0; i < one.out.count; i++) {
        const ir_node *list = onnx_collect(&loop, one.out.at[i].node, NULL);
        VEC_PUSH(s->arena, &lists, list);
    }
    onnx_finish_loop(&loop, NULL);
    for (int i = 0; i < lists.count; i++)
        onnx_give(s, onnx_stacked(&loop, lists.at[i], one.out.at[i].node->dtype, NULL));
}

void onnx_import_scan(onnx_site *s)
{
    int64_t scanned = onnx_int(s, "num_scan_inputs", 0);
    int has_batch = s->scope->opset < 9;

    if (scanned < 1 || scanned > s->in.count - has_batch)
        onnx_reject(s, "it cannot scan %lld of its inputs", (long long)scanned);
    if (has_batch && onnx_input(s, 0))
        error_raise(SW_UNSUPPORTED, "%s (Scan): the engine lacks opset 8's sequence_lens",
                    s->node.name);
    s->in = (onnx_values){s->in.at + has_batch, s->in.count - has_batch};
    for (int i = 0; i < s->in.count; i++)
        if (!onnx_input(s, i))
            onnx_reject(s, "it lacks input %d", i + has_batch);
    if (has_batch)
        scan_each_of_batch(s, (int)scanned);
    else
        scan(s, (int)scanned, "scan_input_directions");
}
