#include "plugin/body.h"
#include "plugin/rebuild.h"
#include "plugin/tensorflow.h"

#include <string.h>

typedef struct piece piece;

typedef struct {
    piece *piece;
    int port;
} value;

/* A node of the body. Only those that an output or an effect needs are written. */
struct piece {
    const char *name, *op;
    const tf_node *def;    /* The user's node, or NULL for an input and for what is made here. */
    int type;              /* Of an input, and the T of what is made here. */
    int shape_type;        /* Of a Shape. */
    const tf_node *access; /* The user's node that a Gather, a Neg or an AddN stands for. */
    const plugin_shape *expected; /* Of an EnsureShape. */
    VEC(value) in;
    VEC(piece *) after;
    bool is_input, is_live;
    plugin_place place; /* Of an input. */
};

typedef struct {
    const plugin_node *node;
    value delta;
} update;

/* A variable as the members see it, each in its turn. */
typedef struct {
    int index;
    value first, now;
    const plugin_node *assigner; /* The last member that gave it a whole new value. */
    bool unchecked;              /* Some assignment may have changed its shape. */
    VEC(update) updates;         /* The deltas, as long as there is no assigner. */
} state;

typedef struct {
    plugin_survey *s;
    const plugin_cluster *cluster;
    plugin_body body;
    VEC(piece *) pieces;
    VEC(state *) states;
    VEC(value) outputs;
    map values, by_variable, output_numbers;
} builder;

static piece *add_piece(builder *b, piece draft)
{
    piece *p = mem_copy(b->s->arena, &draft, sizeof draft);

    VEC_PUSH(b->s->arena, &b->pieces, p);
    return p;
}

static void define(builder *b, tf_edge edge, value v)
{
    void *copy = mem_copy(b->s->arena, &v, sizeof v);

    *map_slot(&b->values, &edge, sizeof edge) = copy;
}

static value value_of(builder *b, tf_edge edge)
{
    const value *known = map_get(&b->values, &edge, sizeof edge);
    const plugin_node *source = &b->s->nodes[edge.node];
    piece draft = {.name = source->def->name, .op = "Const", .def = source->def};

    if (known)
        return *known;
    ERROR_ASSERT(source->cluster != b->cluster);
    if (source->role != ROLE_CONSTANT)
        draft = (piece){.type = plugin_type(b->s, edge) % PLUGIN_REF,
                        .is_input = true,
                        .place = {PLACE_GRAPH, edge}};

    value v = {add_piece(b, draft), 0};
    define(b, edge, v);
    return v;
}

static state *state_of(builder *b, const plugin_node *n, int input)
{
    mem_arena *arena = b->s->arena;
    const plugin_variable *v = plugin_variable_of(b->s, n->def->in[input]);
    state *known = map_get(&b->by_variable, &v->id, sizeof v->id);

    if (known)
        return known;

    value handle = value_of(b, n->def->in[input]);
    state *fresh = MEM_NEW(arena, state, 1);
    *fresh = (state){.index = b->states.count, .now = handle};
    if (v->kind != VARIABLE_REF)
        fresh->now.piece = add_piece(
            b,
            (piece){.type = v->type, .is_input = true, .place = {PLACE_READ, {0}, fresh->index}});
    fresh->first = fresh->now;
    VEC_PUSH(arena, &b->states, fresh);
    VEC_PUSH(arena, &b->body.uses, (plugin_use){v, handle.piece->place.edge, n->def->name});
    *map_slot(&b->by_variable, &v->id, sizeof v->id) = fresh;
    return fresh;
}

static piece *make(builder *b, const char *name, const char *op, const state *variable, value x)
{
    ERROR_ASSERT(b->body.uses.at);

    int type = b->body.uses.at[variable->index].variable->type;
    piece *p = add_piece(b, (piece){.name = name, .op = op, .type = type});

    VEC_PUSH(b->s->arena, &p->in, x);
    return p;
}

/* AddN refuses to broadcast, as AssignAdd does. */
static void take_delta(builder *b, const plugin_node *n)
{
    state *variable = state_of(b, n, 0);
    value delta = value_of(b, n->def->in[1]);

    if (!variable->assigner)
        VEC_PUSH(b->s->arena, &variable->updates, (update){n, delta});
    if (n->role == ROLE_SUBTRACT) {
        const char *name = mem_format(b->s->arena, "%s/spotweld_negated", n->def->name);
        delta = (value){make(b, name, "Neg", variable, delta), 0};
        delta.piece->access = n->def;
    }

    piece *sum = make(b, n->def->name, "AddN", variable, variable->now);
    VEC_PUSH(b->s->arena, &sum->in, delta);
    sum->access = n->def;
    variable->now = (value){sum, 0};
}

/* A wrong value must raise even if another replaces it. Only the last assignment reaches
 * TensorFlow, so the shape of an earlier one is checked here. */
static void overwrite(builder *b, const state *variable, const plugin_shape *shape)
{
    const plugin_node *earlier = variable->assigner;
    value old = variable->now;

    if (earlier && earlier->role == ROLE_ASSIGN && !variable->unchecked &&
        plugin_element_count(shape) != IR_UNKNOWN) {
        old.piece = make(b, earlier->def->name, "EnsureShape", variable, old);
        old.piece->expected = shape;
    }
    old.piece->is_live |= !old.piece->is_input;
}

static void take_access(builder *b, int node)
{
    const plugin_node *n = &b->s->nodes[node];
    state *variable = state_of(b, n, 0);

    if (plugin_is_gather(n->def)) {
        value indices = value_of(b, n->def->in[1]);
        piece *rows = make(b, n->def->name, "Gather", variable, variable->now);
        VEC_PUSH(b->s->arena, &rows->in, indices);
        rows->access = n->def;
        define(b, (tf_edge){node, 0}, (value){rows, 0});
    } else if (n->role == ROLE_READ) {
        define(b, (tf_edge){node, 0}, variable->now);
    } else if (n->role == ROLE_SHAPE) {
        piece *shape = make(b, n->def->name, "Shape", variable, variable->now);
        shape->shape_type = plugin_type(b->s, (tf_edge){node, 0});
        define(b, (tf_edge){node, 0}, (value){shape, 0});
    } else {
        overwrite(b, variable, &plugin_variable_of(b->s, n->def->in[0])->shape);
        variable->now = value_of(b, n->def->in[1]);
        variable->assigner = n;
        b->body.loses_updates |= tf_int(n->def, PLUGIN_FOR_DELTAS, false);
        variable->unchecked |= !tf_int(n->def, "validate_shape", false);
    }
}

static void take_compute(builder *b, int node)
{
    mem_arena *arena = b->s->arena;
    const plugin_node *n = &b->s->nodes[node];
    const tf_node *def = n->def;
    piece draft = {.name = def->name, .op = def->op, .def = def, .is_live = n->support.has_effect};

    draft.is_live |= plugin_has_seeds(def); /* Its counters move. */
    for (int i = 0; i < def->input_count; i++) {
        value input = i < n->support.variables ? state_of(b, n, i)->now : value_of(b, def->in[i]);
        VEC_PUSH(arena, &draft.in, input);
    }

    /* A check that guards this node reports first. Other control edges mean nothing inside. */
    for (int i = 0; i < def->control_count; i++) {
        tf_edge edge = def->in[def->input_count + i];
        const value *check = map_get(&b->values, &edge, sizeof edge);
        if (check)
            VEC_PUSH(arena, &draft.after, check->piece);
    }

    piece *p = add_piece(b, draft);
    if (n->support.has_effect)
        define(b, (tf_edge){node, TF_CONTROL}, (value){p, 0});
    for (int i = 0; i < n->support.variables; i++) {
        state *variable = state_of(b, n, i);
        b->body.loses_updates |= !variable->assigner;
        variable->now = (value){p, i};
        variable->assigner = n;
    }
    for (int i = 0; !n->support.variables && i < n->support.output_count; i++)
        define(b, (tf_edge){node, i}, (value){p, i});
}

static void take(builder *b, int node)
{
    const plugin_node *n = &b->s->nodes[node];

    switch (n->role) {
    case ROLE_RELAY:
        for (int i = 0; i < n->def->input_count; i++)
            define(b, (tf_edge){node, i}, value_of(b, n->def->in[i]));
        break;
    case ROLE_COMPUTE:
    case ROLE_APPLY: take_compute(b, node); break;
    case ROLE_ADD:
    case ROLE_SUBTRACT: take_delta(b, n); break;
    default: take_access(b, node);
    }
}

/* A value that the cluster does not change goes around it. */
static plugin_place hand_out(builder *b, value v, int type, bool outlives)
{
    if (v.piece->is_input) {
        if (v.piece->place.kind == PLACE_READ) {
            plugin_use *use = &b->body.uses.at[v.piece->place.index];
            use->is_read = true;
            use->is_handed_out |= outlives;
        }
        return v.piece->place;
    }

    uintptr_t key[] = {(uintptr_t)v.piece, (uintptr_t)v.port};
    void **number = map_slot(&b->output_numbers, key, sizeof key);
    if (!*number) {
        *number = mem_copy(b->s->arena, &b->outputs.count, sizeof(int));
        VEC_PUSH(b->s->arena, &b->outputs, v);
        VEC_PUSH(b->s->arena, &b->body.output_types, type);
        v.piece->is_live = true;
    }
    return (plugin_place){PLACE_OUTPUT, .index = *(int *)*number};
}

static void add_write(builder *b, const state *variable, const plugin_node *n, plugin_role role,
                      value v)
{
    plugin_use *use = &b->body.uses.at[variable->index];
    plugin_write write = {role, (int)(n - b->s->nodes), variable->assigner && !variable->unchecked};

    write.value = hand_out(b, v, use->variable->type, true);
    VEC_PUSH(b->s->arena, &use->writes, write);
}

static void settle(builder *b, const state *variable)
{
    const plugin_node *last = variable->assigner;
    bool replaces = true;

    for (int i = 0; !variable->assigner && i < variable->updates.count; i++) {
        last = variable->updates.at[i].node;
        replaces &= last->replaces;
    }
    if (last && replaces) {
        b->body.loses_updates |= !variable->assigner;
        add_write(b, variable, last, ROLE_ASSIGN, variable->now);
        return;
    }
    for (int i = 0; i < variable->updates.count; i++) {
        const update *u = &variable->updates.at[i];
        add_write(b, variable, u->node, u->node->role, u->delta);
    }
}

/* A table's value may change under the same address, and so may a ref's. */
static bool is_stable(const plugin_variable *read)
{
    return read && !read->written && !read->sparse;
}

static void write_input(builder *b, piece *p)
{
    plugin_survey *s = b->s;
    const plugin_variable *read;
    plugin_shape shape;

    if (p->place.kind == PLACE_READ) {
        b->body.uses.at[p->place.index].is_read = true;
        read = b->body.uses.at[p->place.index].variable;
        shape = read->shape;
    } else {
        read = plugin_variable_read(s, p->place.edge);
        shape = plugin_shape_of(s, p->place.edge);
    }
    p->name = mem_format(s->arena, "spotweld_input_%d", b->body.inputs.count);

    plugin_draft draft = draft_new(s->arena, p->name, "_Arg", NULL);
    draft_number(&draft, "T", TF_VALUE_TYPE, p->type);
    draft_number(&draft, "index", TF_VALUE_INT, b->body.inputs.count);
    if (shape.rank != IR_UNKNOWN)
        draft_shapes(&draft, "_output_shapes", shape.rank, shape.dim);
    if (is_stable(read))
        draft_number(&draft, "_spotweld_stable", TF_VALUE_BOOL, true);
    draft_finish(&draft, &b->body.graph);
    VEC_PUSH(s->arena, &b->body.inputs, p->place);
    VEC_PUSH(s->arena, &b->body.input_types, p->type);
}

static const char **inputs_of(const builder *b, const piece *p)
{
    const char **inputs = MEM_NEW(b->s->arena, const char *, p->in.count);

    for (int i = 0; i < p->in.count; i++)
        inputs[i] = draft_tensor(b->s->arena, p->in.at[i].piece->name, p->in.at[i].port);
    return inputs;
}

static void write_piece(builder *b, const piece *p, const char **inputs)
{
    plugin_draft draft = draft_new(b->s->arena, p->name, p->op, NULL);
    bool gathers = p->access && plugin_is_gather(p->access);

    for (int i = 0; i < p->in.count; i++)
        draft_input(&draft, inputs[i]);
    for (int i = 0; i < p->after.count; i++)
        draft_control(&draft, p->after.at[i]->name);
    for (int i = 0; p->def && i < p->def->attr_count; i++)
        if (!plugin_is_about_outside(p->def, &p->def->attrs[i]))
            draft_copy(&draft, &p->def->attrs[i]);
    if (p->access)
        draft_copy_marks(&draft, p->access);
    if (gathers)
        plugin_draft_gather(&draft, p->access);
    else if (!p->def)
        draft_number(&draft, "T", TF_VALUE_TYPE, p->type);
    if (!p->def && !gathers && p->in.count > 1)
        draft_number(&draft, "N", TF_VALUE_INT, p->in.count);
    if (p->expected)
        draft_shape(&draft, "shape", p->expected->rank, p->expected->dim);
    if (p->shape_type)
        draft_number(&draft, "out_type", TF_VALUE_TYPE, p->shape_type);
    draft_finish(&draft, &b->body.graph);
}

static void write_draws(builder *b, const piece *p, plugin_draw_writer *w)
{
    const char **inputs = inputs_of(b, p);

    if (!plugin_is_draw(p->def)) {
        plugin_feed_draws(w, p->def, inputs);
        write_piece(b, p, inputs);
        return;
    }

    plugin_draft draft = plugin_start_draw(w, p->def, inputs[0]);
    for (int i = 1; i < p->in.count; i++)
        draft_input(&draft, inputs[i]);
    for (int i = 0; i < p->after.count; i++)
        draft_control(&draft, p->after.at[i]->name);
    draft_finish(&draft, &b->body.graph);
}

static bool has_draws(const piece *p)
{
    return p->def && plugin_has_draws(p->def);
}

static void write_output(builder *b, int index)
{
    mem_arena *arena = b->s->arena;
    value v = b->outputs.at[index];
    const char *name = mem_format(arena, "spotweld_output_%d", index);
    plugin_draft draft = draft_new(arena, name, "_Retval", NULL);

    draft_input(&draft, draft_tensor(arena, v.piece->name, v.port));
    draft_number(&draft, "T", TF_VALUE_TYPE, b->body.output_types.at[index]);
    draft_number(&draft, "index", TF_VALUE_INT, index);
    draft_finish(&draft, &b->body.graph);
}

static void write_library(builder *b)
{
    mem_text library = {.arena = b->s->arena};
    map written = {.arena = b->s->arena};

    for (int i = 0; i < b->pieces.count; i++)
        if (b->pieces.at[i]->is_live && b->pieces.at[i]->def)
            plugin_write_functions(b->s->graph, b->pieces.at[i]->def, &written, &library);
    if (library.length)
        wire_put_bytes(&b->body.graph, TF_GRAPH_LIBRARY, library.data, library.length);
}

/* Whether the value follows from the variable's old one in a few elementwise steps, as with every
 * optimizer. Any other would first be computed elsewhere, and then cost a copy. */
static bool is_update_of(value v, const piece *old, int depth)
{
    static const char *const ops[] = {"AddN", "Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum"};
    const piece *p = v.piece;
    bool is_step = false;

    if (p == old || p->is_input || depth == 0)
        return p == old;
    if (p->def && plugin_op_starts(p->def, "ResourceApply"))
        return is_update_of(p->in.at[v.port], old, depth - 1);
    for (int i = 0; i < BASE_COUNT(ops); i++)
        is_step |= !strcmp(p->op, ops[i]);
    for (int i = 0; is_step && i < p->in.count && i < 2; i++)
        if (is_update_of(p->in.at[i], old, depth - 1))
            return true;
    return false;
}

/* The engine writes over no input of a graph with loops or branches. */
static bool has_flow(const tf_node *def)
{
    for (int i = 0; i < def->attr_count; i++)
        if (def->attrs[i].kind == TF_ATTR_FUNCTION)
            return true;
    return plugin_op_starts(def, "TensorList");
}

/* A v1 session's variable keeps its read, which has the right error if it is not initialized. */
static bool suits_in_place(const plugin_use *use, const state *variable)
{
    enum { LONGEST_UPDATE = 6 };
    const plugin_variable *v = use->variable;

    return (v->kind == VARIABLE_CAPTURED || v->kind == VARIABLE_PASSED) && plugin_is_large(v) &&
           !v->sparse && !use->is_read && use->writes.count == 1 &&
           use->writes.at->role == ROLE_ASSIGN && use->writes.at->value.kind == PLACE_OUTPUT &&
           is_update_of(variable->now, variable->first.piece, LONGEST_UPDATE);
}

/* Makes the variables that are updated in place the first inputs. One whose earlier read is an
 * input too is left out, since TensorFlow would copy it. */
static void write_in_place_inputs(builder *b)
{
    bool *is_held = MEM_NEW(b->s->arena, bool, b->s->variables.count);
    bool *is_taken = MEM_NEW(b->s->arena, bool, b->outputs.count);

    for (int i = 0; i < b->pieces.count; i++) {
        const piece *p = b->pieces.at[i];
        const plugin_variable *read = p->is_live && p->is_input && p->place.kind == PLACE_GRAPH
                                          ? plugin_variable_read(b->s, p->place.edge)
                                          : NULL;
        if (p->is_live && p->def && has_flow(p->def))
            return;
        if (read)
            is_held[read->id] = true;
    }
    for (int i = 0; i < b->states.count; i++) {
        plugin_use *use = &b->body.uses.at[i];
        if (is_held[use->variable->id] || !suits_in_place(use, b->states.at[i]) ||
            is_taken[use->writes.at->value.index])
            continue;
        is_taken[use->writes.at->value.index] = true;
        write_input(b, b->states.at[i]->first.piece);
        b->body.input_types.at[b->body.input_types.count - 1] = TF_TYPE_RESOURCE;
        VEC_PUSH(b->s->arena, &b->body.in_place, use->writes.at->value.index);
        use->is_in_place = true;
    }
}

static void write_graph(builder *b)
{
    for (int i = b->pieces.count - 1; i >= 0; i--)
        for (int k = 0; b->pieces.at[i]->is_live && k < b->pieces.at[i]->in.count; k++)
            b->pieces.at[i]->in.at[k].piece->is_live = true;
    if (tf_in_place.TensorType)
        write_in_place_inputs(b);
    for (int i = 0; i < b->pieces.count; i++) {
        piece *p = b->pieces.at[i];
        if (p->is_live && p->is_input && !p->name)
            write_input(b, p);
        else if (p->is_live && !p->is_input && !has_draws(p))
            write_piece(b, p, inputs_of(b, p));
    }

    plugin_draw_writer w = {&b->body.graph, &b->body.draws, b->body.inputs.count, b->outputs.count};
    for (int i = 0; i < b->pieces.count; i++)
        if (b->pieces.at[i]->is_live && has_draws(b->pieces.at[i]))
            write_draws(b, b->pieces.at[i], &w);
    for (int i = 0; i < b->outputs.count; i++)
        write_output(b, i);
    write_library(b);
    mem_text_add(&b->body.graph, b->s->versions.data, b->s->versions.length);
}

plugin_body plugin_make_body(plugin_survey *s, const plugin_cluster *cluster,
                             plugin_exports exports)
{
    map empty = {.arena = s->arena};
    builder b = {s, cluster, .values = empty, .by_variable = empty, .output_numbers = empty};

    b.body = (plugin_body){.graph = {.arena = s->arena}, .exports = empty};
    for (int i = 0; i < cluster->members.count; i++)
        take(&b, cluster->members.at[i]);
    for (int i = 0; i < exports.count; i++) {
        tf_edge edge = exports.at[i].edge;
        plugin_place place =
            hand_out(&b, value_of(&b, edge), plugin_type(s, edge), !exports.at[i].by_cluster);
        void *copy = mem_copy(s->arena, &place, sizeof place);
        *map_slot(&b.body.exports, &edge, sizeof edge) = copy;
    }
    for (int i = 0; i < b.states.count; i++)
        settle(&b, b.states.at[i]);
    write_graph(&b);
    return b.body;
}
