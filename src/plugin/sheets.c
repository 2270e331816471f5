#include "plugin/sheets.h"

tf_edge sheet_resolve(const writer *w, tf_edge edge)
{
    while (edge.node >= 0 && w->r.spots[edge.node].home) {
        const tf_node *def = def_of(w, edge.node);
        if (plugin_is(def, "IdentityN"))
            edge = def->in[edge.port];
        else if (w->r.spots[edge.node].opens || w->is_invariant[edge.node] ||
                 plugin_is(def, "Identity") || plugin_is(def, "LoopCond") || tf_is_back_edge(def))
            edge = def->in[0];
        else
            break;
    }
    return edge;
}

const plugin_unit *sheet_source_unit(const writer *w, const site *at, tf_edge edge)
{
    if (edge.node < 0 || at->unit->region->is_loop)
        return NULL;
    return plugin_unit_within(w->r.spots[edge.node].home, at->unit->region);
}

int sheet_way_of(const writer *w, const site *at, int node)
{
    const plugin_arm *arm = w->r.spots[node].arm;

    while (arm->region != at->unit->region)
        arm = arm->parent;
    return (int)(arm - at->unit->region->arms);
}

int sheet_type_of(const writer *w, tf_edge edge)
{
    if (node_behind(w, edge) >= 0)
        return is_of_draw(w, edge) ? tf_from_dtype(IR_U64) : TF_TYPE_VARIANT;
    if (edge.node < 0)
        return w->s->variables.at[-1 - edge.node]->type;
    return plugin_type(w->s, edge) % PLUGIN_REF;
}

int sheet_type_inside(const writer *w, const site *at, tf_edge edge)
{
    return w->r.spots[edge.node].home->region == at->unit->region ? sheet_type_of(w, edge)
                                                                  : TF_TYPE_VARIANT;
}

const char *sheet_define(sheet *on, tf_edge edge, const char *tensor)
{
    *map_slot(&on->values, &edge, sizeof edge) = (void *)tensor;
    return tensor;
}

const char *sheet_output(const writer *w, const sheet *on, const char *node, const char *name,
                         int index)
{
    return on->site ? mem_format(w->s->arena, "%s:%s:%d", node, name, index)
                    : draft_tensor(w->s->arena, node, index);
}

void sheet_finish(writer *w, sheet *on, plugin_draft *draft)
{
    if (on->site)
        draft_finish_as(draft, TF_FUNCTION_NODE, &on->nodes);
    else
        draft_finish(draft, &w->splice.nodes);
}

const char *sheet_new_name(writer *w, const char *owner)
{
    return mem_format(w->s->arena, "%s/spotweld_%d", owner, w->made++);
}

const char *sheet_make(writer *w, sheet *on, const char *name, const char *op, int type,
                       const char *x, const char *y)
{
    plugin_draft draft = draft_new(w->s->arena, name, op, on->site ? NULL : w->device);

    draft_input(&draft, x);
    if (y) {
        draft_input(&draft, y);
        draft_number(&draft, "N", TF_VALUE_INT, 2);
    }
    draft_number(&draft, "T", TF_VALUE_TYPE, type);
    sheet_finish(w, on, &draft);
    return sheet_output(w, on, name, y ? "sum" : "y", 0);
}

const char *sheet_argument_name(const writer *w, int place)
{
    return mem_format(w->s->arena, "spotweld_argument_%d", place);
}

const char *sheet_argument(const writer *w, site *at, tf_edge edge)
{
    void **place = map_slot(&at->places, &edge, sizeof edge);

    if (!*place) {
        *place = mem_copy(w->s->arena, &at->arguments.count, sizeof(int));
        VEC_PUSH(w->s->arena, &at->arguments, edge);
    }
    return sheet_argument_name(w, *(int *)*place);
}

void sheet_copy_attrs(plugin_draft *draft, const tf_node *def)
{
    for (int i = 0; i < def->attr_count; i++)
        if (!plugin_is_about_outside(def, &def->attrs[i]))
            draft_copy(draft, &def->attrs[i]);
}

static const char *unwrap(writer *w, sheet *on, tf_edge edge, const char *optional)
{
    const char *name = sheet_new_name(w, def_of(w, edge.node)->name);
    plugin_draft draft = draft_new(w->s->arena, name, "OptionalGetValue", NULL);
    int type = sheet_type_inside(w, on->site, edge);

    draft_input(&draft, optional);
    draft_types(&draft, "output_types", (plugin_ints){&type, 1, 1});
    draft_unknown_shapes(&draft, "output_shapes", 1);
    sheet_finish(w, on, &draft);
    return sheet_output(w, on, name, "components", 0);
}

const char *sheet_constant(writer *w, sheet *on, const char *owner, ir_tensor value)
{
    const char *name = sheet_new_name(w, owner);
    plugin_draft draft = draft_new(w->s->arena, name, "Const", on->site ? NULL : w->device);

    draft_constant(&draft, &value);
    sheet_finish(w, on, &draft);
    return sheet_output(w, on, name, "output", 0);
}

const char *sheet_any_shape(writer *w, sheet *on, const char *owner)
{
    return sheet_constant(w, on, owner, (ir_tensor){IR_I32, .data = &(int32_t){-1}});
}

static const char *start_stack(writer *w, sheet *on, int stack)
{
    const tf_node *def = def_of(w, stack);
    plugin_draft draft = draft_new(w->s->arena, def->name, "EmptyTensorList", w->device);

    draft_input(&draft, sheet_any_shape(w, on, def->name));
    draft_input(&draft, sheet_value_of(w, on, def->in[0]));
    for (int i = 0; i < def->control_count; i++)
        draft_control(&draft, def_of(w, def->in[def->input_count + i].node)->name);
    draft_number(&draft, "element_dtype", TF_VALUE_TYPE, tf_int(def, "elem_type", 0));
    draft_number(&draft, "shape_type", TF_VALUE_TYPE, tf_from_dtype(IR_I32));
    sheet_finish(w, on, &draft);
    w->splice.is_dropped[stack] = true;
    return def->name;
}

static const char *value_outside(writer *w, sheet *on, tf_edge edge)
{
    const char *passed = map_get(&w->passed, &edge, sizeof edge);

    if (passed)
        return passed;
    if (edge.node >= 0)
        return draft_tensor(w->s->arena, def_of(w, edge.node)->name, edge.port);
    if (is_of_draw(w, edge)) /* It stands in for what the cluster's kernel supplies. */
        return sheet_constant(w, on, w->outermost, (ir_tensor){IR_U64, .data = &(uint64_t){0}});
    if (node_behind(w, edge) >= 0)
        return start_stack(w, on, node_behind(w, edge));

    const char *name = sheet_new_name(w, w->outermost);
    if (edge.port == STATE_DELTA) {
        const char *value = sheet_value_of(w, on, (tf_edge){edge.node, STATE_VALUE});
        return sheet_make(w, on, name, "ZerosLike", sheet_type_of(w, edge), value, NULL);
    }
    splice_read(&w->splice, name, w->device, w->uses[-1 - edge.node].handle, sheet_type_of(w, edge),
                w->gate);
    return name;
}

const char *sheet_value_of(writer *w, sheet *on, tf_edge edge)
{
    edge = sheet_resolve(w, edge);

    const char *known = map_get(&on->values, &edge, sizeof edge);
    if (known)
        return known;
    if (edge.node >= 0 && w->s->nodes[edge.node].role == ROLE_CONSTANT &&
        (on->site || w->r.spots[edge.node].home)) {
        const tf_node *def = def_of(w, edge.node);
        plugin_draft draft = draft_new(w->s->arena, def->name, def->op, NULL);
        ERROR_ASSERT(on->site);
        sheet_copy_attrs(&draft, def);
        sheet_finish(w, on, &draft);
        return sheet_define(on, edge, sheet_output(w, on, def->name, "output", 0));
    }
    if (!on->site)
        return sheet_define(on, edge, value_outside(w, on, edge));

    const char *given = sheet_argument(w, on->site, edge);
    return sheet_define(on, edge,
                        sheet_source_unit(w, on->site, edge) ? unwrap(w, on, edge, given) : given);
}

void sheet_set_state(writer *w, sheet *on, tf_edge state, const char *tensor)
{
    tf_edge mark = {state.node, -1 - state.port};

    if (on->site && !map_get(&on->site->places, &mark, sizeof mark)) {
        *map_slot(&on->site->places, &mark, sizeof mark) = on;
        VEC_PUSH(w->s->arena, &on->site->written, state);
        sheet_argument(w, on->site, state);
    }
    sheet_define(on, state, tensor);
}

void sheet_add_effect(writer *w, sheet *on, const char *name)
{
    VEC_PUSH(w->s->arena, &on->effects, name);
    on->site->has_effect = true;
}
