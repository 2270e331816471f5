/* Sequences and optionals, as lists. */
#include "import/onnx/table.h"

static void give_sequence(onnx_site *s, const ir_node *list, ir_dtype element)
{
    onnx_give(s, NULL);
    s->out.at[s->out.count - 1] = (onnx_value){list, .is_sequence = true, .element = element};
}

static const ir_node *pair(ir_graph *g, ops_id op, const ir_node *a, const ir_node *b)
{
    return ops_emit(g, op, 2, (const ir_node *[]){a, b}, 0, NULL);
}

static const ir_node *integer_formula(ir_graph *g, const char *text, const ir_node *a,
                                      const ir_node *b)
{
    ir_attr attrs[] = {IR_STRING("formula", text), IR_DTYPE("dtype", IR_I64)};

    return ops_emit(g, OP_POINTWISE, 2, (const ir_node *[]){a, b}, 2, attrs);
}

/* That input, which may count from the end of the sequence. */
static const ir_node *position(const onnx_site *s, int input)
{
    const ir_node *at = ops_cast(s->g, onnx_scalar(s->g, onnx_input(s, input)), IR_I64);

    return integer_formula(s->g, "at length: at < 0 ? at + length : at", at,
                           onnx_list_length(s->g, onnx_input(s, 0)));
}

/* In the body: an element of a sequence from outside. */
static const ir_node *element_of(onnx_loop *loop, onnx_value sequence, const ir_node *at)
{
    return onnx_list_get(loop->nest.body, import_carry(&loop->nest, sequence.node), at,
                         sequence.element);
}

/* Ends a loop that makes one element in each step. Returns their list. */
static const ir_node *gather_steps(onnx_loop *loop, const ir_node *element)
{
    const ir_node *list = onnx_collect(loop, element, NULL);

    onnx_finish_loop(loop, NULL);
    return import_final(&loop->nest, list);
}

void onnx_import_sequence_empty(onnx_site *s)
{
    ir_dtype element = s->typed.element == IR_NONE ? IR_F32 : s->typed.element;

    give_sequence(s, onnx_new_list(s->g, element), element);
}

void onnx_import_sequence_construct(onnx_site *s)
{
    const ir_node *list = onnx_new_list(s->g, onnx_input(s, 0)->dtype);

    for (int i = 0; i < s->in.count; i++)
        list = pair(s->g, OP_LIST_PUSH, list, onnx_input(s, i));
    give_sequence(s, list, onnx_input(s, 0)->dtype);
}

void onnx_import_sequence_length(onnx_site *s)
{
    onnx_give(s, onnx_list_length(s->g, onnx_input(s, 0)));
}

void onnx_import_sequence_at(onnx_site *s)
{
    onnx_give(s, onnx_list_get(s->g, onnx_input(s, 0), position(s, 1), s->in.at[0].element));
}

static const ir_node *with_element(ir_graph *g, const ir_node *list, const ir_node *at,
                                   const ir_node *x)
{
    return ops_emit(g, OP_LIST_SET, 3, (const ir_node *[]){list, at, x}, 0, NULL);
}

/* `count` elements of the sequence, where number i is the one that `source` names, a formula of i
 * and `at`. */
static const ir_node *rearranged(const onnx_site *s, onnx_value sequence, const ir_node *count,
                                 const char *source, const ir_node *at)
{
    onnx_loop loop = onnx_start_loop(s->g, count, NULL);

    at = import_capture(&loop.nest, loop.nest.body, at);
    return gather_steps(
        &loop, element_of(&loop, sequence, integer_formula(loop.nest.body, source, loop.step, at)));
}

void onnx_import_sequence_insert(onnx_site *s)
{
    onnx_value longer = s->in.at[0];
    const ir_node *x = onnx_input(s, 1);

    if (x->dtype != longer.element)
        onnx_reject(s, "a sequence of %s cannot hold %s", ir_dtype_name(longer.element),
                    ir_dtype_name(x->dtype));
    longer.node = pair(s->g, OP_LIST_PUSH, longer.node, x);
    if (onnx_input(s, 2)) {
        const ir_node *at = position(s, 2), *count = onnx_list_length(s->g, longer.node);
        longer.node = rearranged(s, longer, count, "i at: i > at & i > 0 ? i - 1 : i", at);
        longer.node = with_element(s->g, longer.node, at, x);
    }
    give_sequence(s, longer.node, longer.element);
}

void onnx_import_sequence_erase(onnx_site *s)
{
    onnx_value sequence = s->in.at[0];
    const ir_node *shorter = ops_unary(s->g, OP_LIST_DROP, sequence.node);

    if (onnx_input(s, 1)) {
        const ir_node *at = position(s, 1);
        const ir_node *erased = onnx_list_get(s->g, sequence.node, at, sequence.element);
        VEC_PUSH(s->arena, &s->g->effects, erased); /* It checks the position. */
        shorter = rearranged(s, sequence, onnx_list_length(s->g, shorter),
                             "i at: i < at ? i : i + 1", at);
    }
    give_sequence(s, shorter, sequence.element);
}

void onnx_import_sequence_map(onnx_site *s)
{
    onnx_loop loop = onnx_start_loop(s->g, onnx_list_length(s->g, onnx_input(s, 0)), NULL);
    import_nest *nest = &loop.nest;
    onnx_values arguments = {0};
    ir_nodes lists = {0};

    for (int i = 0; i < s->in.count; i++) {
        onnx_value x = s->in.at[i];
        if (!x.node || x.is_optional)
            onnx_reject(s, "input %d must be a sequence or a tensor", i);
        if (x.is_sequence)
            x = (onnx_value){element_of(&loop, x, loop.step)};
        else
            x.node = import_capture(nest, nest->body, x.node);
        VEC_PUSH(s->arena, &arguments, x);
    }

    onnx_values results = onnx_import_graph(s, "body", nest, nest->body, arguments);
    for (int i = 0; i < results.count; i++) {
        if (results.at[i].node->dtype == IR_LIST || results.at[i].narrow_bits)
            onnx_reject(s, "a sequence cannot hold its body's output %d", i);

        const ir_node *list = onnx_collect(&loop, results.at[i].node, NULL);
        VEC_PUSH(s->arena, &lists, list);
    }
    onnx_finish_loop(&loop, NULL);
    for (int i = 0; i < lists.count; i++)
        give_sequence(s, import_final(nest, lists.at[i]), results.at[i].node->dtype);
}

/* Lists split and join along axis 0, so each element's axes are moved. */
static const ir_node *move_each(const onnx_site *s, onnx_value sequence, int64_t from, int64_t to)
{
    if (from == to)
        return sequence.node;

    onnx_loop loop = onnx_start_loop(s->g, onnx_list_length(s->g, sequence.node), NULL);
    return gather_steps(
        &loop, onnx_move_axis(loop.nest.body, element_of(&loop, sequence, loop.step), from, to));
}

void onnx_import_split_to_sequence(onnx_site *s)
{
    int64_t axis = onnx_int(s, "axis", 0);
    const ir_node *split = onnx_input(s, 1);
    const ir_node *in[3] = {onnx_move_axis(s->g, onnx_input(s, 0), axis, 0)};
    onnx_value parts = {.element = in[0]->dtype};

    in[1] = ops_integer(s->g, IR_I32, -1);
    if (!split && !onnx_int(s, "keepdims", 1)) {
        parts.node = ops_emit(s->g, OP_LIST_UNSTACK, 2, in, 0, NULL);
    } else {
        split = split ? ops_cast(s->g, split, IR_I64) : ops_integer(s->g, IR_I64, 1);
        in[2] = pair(s->g, OP_PART_SIZES, split, in[0]);
        parts.node = ops_emit(s->g, OP_LIST_SPLIT, 3, in, 0, NULL);
        parts.node = move_each(s, parts, 0, axis);
    }
    give_sequence(s, parts.node, parts.element);
}

void onnx_import_concat_from_sequence(onnx_site *s)
{
    int64_t axis = onnx_int(s, "axis", 0);
    bool stacks = onnx_int(s, "new_axis", 0);
    const ir_node *in[3] = {move_each(s, s->in.at[0], stacks ? 0 : axis, 0)};

    in[1] = ops_integer(s->g, IR_I32, -1);
    in[2] = onnx_vector(s->g, 0, NULL);

    const ir_node *whole = ops_emit(s->g, stacks ? OP_LIST_STACK : OP_LIST_CONCAT, stacks ? 2 : 3,
                                    in, 1, &IR_DTYPE("dtype", s->in.at[0].element));
    onnx_give(s, onnx_move_axis(s->g, whole, 0, axis));
}

void onnx_import_optional(onnx_site *s)
{
    const onnx_attr *declared = onnx_attr_of(s, "type", ONNX_TYPE);
    const ir_node *x = onnx_input(s, 0);
    onnx_value value = {.element = IR_NONE};

    if (x)
        value = x->dtype == IR_LIST ? s->in.at[0] : (onnx_value){.element = x->dtype};
    else if (declared)
        value = (onnx_value){.is_sequence = declared->type->is_sequence,
                             .element = onnx_dtype(declared->type->element)};
    if (value.is_optional || value.element == IR_NONE)
        onnx_reject(s, "it must hold a tensor or a sequence of a known type");
    value.is_optional = true;
    value.node = ops_emit(s->g, OP_LIST_OF, x != NULL, &x, 0, NULL);
    onnx_give(s, NULL);
    s->out.at[0] = value;
}

void onnx_import_optional_has(onnx_site *s)
{
    const ir_node *x = onnx_input(s, 0);

    onnx_give(s, x && s->in.at[0].is_optional ? ops_unary(s->g, OP_TRUTH, onnx_list_length(s->g, x))
                                              : ops_integer(s->g, IR_BOOL, x != NULL));
}

void onnx_import_optional_get(onnx_site *s)
{
    onnx_value *value = &s->in.at[0];

    if (value->is_optional)
        value->node = onnx_list_get(s->g, value->node, ops_integer(s->g, IR_I64, 0),
                                    value->is_sequence ? IR_LIST : value->element);
    value->is_optional = false;
    s->out = s->in;
}
