/* Writes the nodes inside a loop or a branch as nodes of a function. Variables, stacks and the
 * counters of draws become values there. */
#include "plugin/sheets.h"

/* AddN refuses to broadcast, as AssignAdd does. */
static void write_delta(writer *w, sheet *on, const plugin_node *n, const plugin_variable *v)
{
    const char *delta = sheet_value_of(w, on, n->def->in[1]);

    if (n->role == ROLE_SUBTRACT)
        delta = sheet_make(w, on, sheet_new_name(w, n->def->name), "Neg", v->type, delta, NULL);
    for (int kind = STATE_VALUE; kind <= (n->replaces ? STATE_VALUE : STATE_DELTA); kind++) {
        const char *name = kind == STATE_VALUE ? n->def->name : sheet_new_name(w, n->def->name);
        const char *old = sheet_value_of(w, on, state_of(v, kind));
        sheet_set_state(w, on, state_of(v, kind),
                        sheet_make(w, on, name, "AddN", v->type, old, delta));
    }
    w->uses[v->id].has_deltas |= n->replaces;
}

static void write_access(writer *w, sheet *on, int node)
{
    const plugin_node *n = &w->s->nodes[node];
    const plugin_variable *v = plugin_variable_of(w->s, n->def->in[0]);
    tf_edge state = state_of(v, STATE_VALUE), result = {node, 0};
    use *u = &w->uses[v->id];

    u->handle = sheet_resolve(w, n->def->in[0]);
    if (plugin_is_gather(n->def)) {
        plugin_draft draft = draft_new(w->s->arena, n->def->name, "Gather", NULL);
        draft_input(&draft, sheet_value_of(w, on, state));
        draft_input(&draft, sheet_value_of(w, on, n->def->in[1]));
        plugin_draft_gather(&draft, n->def);
        draft_copy_marks(&draft, n->def);
        sheet_finish(w, on, &draft);
        sheet_define(on, result, sheet_output(w, on, n->def->name, "output", 0));
    } else if (n->role == ROLE_READ) {
        sheet_define(on, result, sheet_value_of(w, on, state));
    } else if (n->role == ROLE_SHAPE) {
        plugin_draft draft = draft_new(w->s->arena, n->def->name, "Shape", NULL);
        draft_input(&draft, sheet_value_of(w, on, state));
        draft_number(&draft, "T", TF_VALUE_TYPE, v->type);
        draft_number(&draft, "out_type", TF_VALUE_TYPE, sheet_type_of(w, result));
        sheet_finish(w, on, &draft);
        sheet_define(on, result, sheet_output(w, on, n->def->name, "output", 0));
    } else if (n->role == ROLE_ASSIGN) {
        sheet_set_state(w, on, state, sheet_value_of(w, on, n->def->in[1]));
        u->is_assigned = true;
        u->is_unchecked |= !tf_int(n->def, "validate_shape", false);
    } else {
        write_delta(w, on, n, v);
    }
}

static void write_stack_access(writer *w, sheet *on, int node, int stack)
{
    const tf_node *def = def_of(w, node);
    bool pushes = plugin_is(def, "StackPushV2");
    const char *op = pushes ? "TensorListPushBack" : "TensorListPopBack";
    const char *operand =
        pushes ? sheet_value_of(w, on, def->in[1]) : sheet_any_shape(w, on, def->name);
    plugin_draft draft = draft_new(w->s->arena, def->name, op, NULL);
    tf_edge state = state_of_node(w, stack, STATE_VALUE), result = {node, 0};

    draft_input(&draft, sheet_value_of(w, on, state));
    draft_input(&draft, operand);
    draft_number(&draft, "element_dtype", TF_VALUE_TYPE, sheet_type_of(w, result));
    sheet_finish(w, on, &draft);
    sheet_set_state(w, on, state, sheet_output(w, on, def->name, "output_handle", 0));
    sheet_define(on, result, pushes ? operand : sheet_output(w, on, def->name, "tensor", 0));
}

/* The lower word of a counter starts at zero, and no run draws enough to carry out of it. */
static void move_counter(writer *w, sheet *on, int node)
{
    const char *owner = def_of(w, node)->name, *made[3];
    uint64_t step[] = {TF_BLOCKS_PER_ELEMENT, 0};
    tf_edge drawn = {node, 0}, counter = state_of_node(w, node, STATE_VALUE);
    int word = tf_from_dtype(IR_U64);

    for (int i = 0; i < BASE_COUNT(made); i++)
        made[i] = sheet_new_name(w, owner);

    plugin_draft draft = draft_new(w->s->arena, made[0], "Size", NULL);
    draft_input(&draft, sheet_value_of(w, on, drawn));
    draft_number(&draft, "T", TF_VALUE_TYPE, sheet_type_of(w, drawn));
    draft_number(&draft, "out_type", TF_VALUE_TYPE, tf_from_dtype(IR_I64));
    sheet_finish(w, on, &draft);

    draft = draft_new(w->s->arena, made[1], "Cast", NULL);
    draft_input(&draft, sheet_output(w, on, made[0], "output", 0));
    draft_number(&draft, "SrcT", TF_VALUE_TYPE, tf_from_dtype(IR_I64));
    draft_number(&draft, "DstT", TF_VALUE_TYPE, word);
    sheet_finish(w, on, &draft);

    draft = draft_new(w->s->arena, made[2], "Mul", NULL);
    draft_input(&draft, sheet_output(w, on, made[1], "y", 0));
    draft_input(&draft, sheet_constant(w, on, owner, (ir_tensor){IR_U64, 1, {2}, .data = step}));
    draft_number(&draft, "T", TF_VALUE_TYPE, word);
    sheet_finish(w, on, &draft);

    const char *old = sheet_value_of(w, on, counter),
               *blocks = sheet_output(w, on, made[2], "z", 0);
    sheet_set_state(w, on, counter,
                    sheet_make(w, on, sheet_new_name(w, owner), "AddN", word, old, blocks));
}

static void write_draw(writer *w, sheet *on, int node)
{
    const tf_node *def = def_of(w, node);
    plugin_draft twin = plugin_draft_twin(w->s->arena, def);
    int32_t algorithm = TF_PHILOX;

    draft_input(&twin, sheet_value_of(w, on, def->in[0]));
    draft_input(&twin, sheet_value_of(w, on, state_of_node(w, node, STATE_KEY)));
    draft_input(&twin, sheet_value_of(w, on, state_of_node(w, node, STATE_VALUE)));
    draft_input(&twin, sheet_constant(w, on, def->name, (ir_tensor){IR_I32, .data = &algorithm}));
    for (int i = 1; i < def->input_count; i++)
        draft_input(&twin, sheet_value_of(w, on, def->in[i]));
    sheet_finish(w, on, &twin);
    sheet_define(on, (tf_edge){node, 0}, sheet_output(w, on, def->name, "output", 0));
    move_counter(w, on, node);
}

/* A check that guards a node reports first. Other control edges mean nothing inside. */
static void write_compute(writer *w, sheet *on, int node)
{
    const plugin_node *n = &w->s->nodes[node];
    const tf_node *def = n->def;
    plugin_draft draft = draft_new(w->s->arena, def->name, def->op, NULL);

    for (int i = 0; i < def->input_count; i++)
        draft_input(&draft, sheet_value_of(w, on, def->in[i]));
    for (int i = def->input_count; i < def->input_count + def->control_count; i++) {
        const char *check = map_get(&on->values, &def->in[i], sizeof(tf_edge));
        if (check)
            draft_control(&draft, check);
    }
    sheet_copy_attrs(&draft, def);
    sheet_finish(w, on, &draft);
    for (int port = 0; port < n->support.output_count; port++)
        sheet_define(on, (tf_edge){node, port},
                     plugin_name_in_function(w->s, (tf_edge){node, port}));
    if (n->support.has_effect)
        sheet_add_effect(w, on, sheet_define(on, (tf_edge){node, TF_CONTROL}, def->name));
}

void sheet_write_member(writer *w, site *at, int node)
{
    plugin_role role = w->s->nodes[node].role;
    int stack = plugin_stack_of(w->s, def_of(w, node));

    if (plugin_is_draw(def_of(w, node)))
        write_draw(w, &at->sheets[sheet_way_of(w, at, node)], node);
    else if (role == ROLE_COMPUTE)
        write_compute(w, &at->sheets[sheet_way_of(w, at, node)], node);
    else if (stack >= 0)
        write_stack_access(w, &at->sheets[sheet_way_of(w, at, node)], node, stack);
    else if (role >= ROLE_READ)
        write_access(w, &at->sheets[sheet_way_of(w, at, node)], node);
}
