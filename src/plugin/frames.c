/* Writes each unit as a While, If or Case. One that lies in no other becomes this:
 *
 *     gate -> reads of variables -> the functional node -> writes of variables -> its closers
 *
 * A closer keeps its name, as an Identity or a NoOp, so the rest of the graph does not change. */
#include "plugin/draws.h"
#include "plugin/rebuild.h"
#include "plugin/regions.h"

#include <string.h>

enum { SIGNATURE_IS_STATEFUL = 17, SIGNATURE_CONTROL_OUTPUT = 20 };

/* Inside a unit a variable is a value, and for integers also the sum of its deltas so far. Each is
 * named by an edge from a node below zero. A stack's list, and a draw's counter and key, are named
 * by one from below those. */
enum { STATE_VALUE, STATE_DELTA, STATE_KEY };

typedef VEC(const char *) names;

/* A function in the making, or the nodes around an outermost unit. */
typedef struct {
    struct site *site; /* NULL around an outermost unit. */
    mem_text nodes;
    map values; /* From a tf_edge to the name of its tensor here; TF_CONTROL, of an effect. */
    names results, effects;
} sheet;

/* A unit in the making. Its functions share their arguments. */
typedef struct site {
    const plugin_unit *unit;
    const char *name;
    sheet *sheets;
    plugin_edges arguments, results, written;
    map places; /* From a tf_edge to its place among the arguments. */
    bool has_effect;
} site;

/* How the outermost unit at hand uses a variable. */
typedef struct {
    tf_edge handle;
    bool is_assigned, is_unchecked, has_deltas;
} use;

typedef struct {
    plugin_survey *s;
    plugin_regions r;
    plugin_splice splice;
    bool *is_invariant;    /* For each Merge of a loop. */
    plugin_edges *exports; /* For each unit, its values that later units of its region read. */
    plugin_edges *awaited; /* For each outermost unit. */
    map passed;            /* From an outermost unit's export, or a stack, to a tensor's name. */
    use *uses;
    const char *outermost, *device, *gate;
    int made; /* Numbers the new names. */
} writer;

static const char *write_unit(writer *w, sheet *around, const plugin_unit *unit);

static const tf_node *def_of(const writer *w, int node)
{
    return w->s->nodes[node].def;
}

static tf_edge state_of(const plugin_variable *v, int kind)
{
    return (tf_edge){-1 - v->id, kind};
}

static tf_edge state_of_node(const writer *w, int node, int kind)
{
    return (tf_edge){-1 - w->s->variables.count - node, kind};
}

/* The StackV2 or the draw that has this state; for any other edge, less than zero. */
static int node_behind(const writer *w, tf_edge edge)
{
    return -1 - edge.node - w->s->variables.count;
}

static bool is_of_draw(const writer *w, tf_edge edge)
{
    return node_behind(w, edge) >= 0 && plugin_is_draw(def_of(w, node_behind(w, edge)));
}

/* Goes back through the nodes that vanish. */
static tf_edge resolve(const writer *w, tf_edge edge)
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

/* The unit of this branch in which the edge starts, at any depth; or NULL. Outside that unit the
 * value is an optional, once for each unit that it has left. */
static const plugin_unit *source_unit(const writer *w, const site *at, tf_edge edge)
{
    if (edge.node < 0 || at->unit->region->is_loop)
        return NULL;
    return plugin_unit_within(w->r.spots[edge.node].home, at->unit->region);
}

static int type_of(const writer *w, tf_edge edge)
{
    if (node_behind(w, edge) >= 0)
        return is_of_draw(w, edge) ? tf_from_dtype(IR_U64) : TF_TYPE_VARIANT;
    if (edge.node < 0)
        return w->s->variables.at[-1 - edge.node]->type;
    return plugin_type(w->s, edge) % PLUGIN_REF;
}

/* Of a value that passes between the units of a branch, as their functions have it. */
static int type_inside(const writer *w, const site *at, tf_edge edge)
{
    return w->r.spots[edge.node].home->region == at->unit->region ? type_of(w, edge)
                                                                  : TF_TYPE_VARIANT;
}

static const char *define(sheet *on, tf_edge edge, const char *tensor)
{
    *map_slot(&on->values, &edge, sizeof edge) = (void *)tensor;
    return tensor;
}

/* A function names a tensor by the op's name for the output, and a graph by its number. */
static const char *output(const writer *w, const sheet *on, const char *node, const char *name,
                          int index)
{
    return on->site ? mem_format(w->s->arena, "%s:%s:%d", node, name, index)
                    : draft_tensor(w->s->arena, node, index);
}

static void finish(writer *w, sheet *on, plugin_draft *draft)
{
    if (on->site)
        draft_finish_as(draft, TF_FUNCTION_NODE, &on->nodes);
    else
        draft_finish(draft, &w->splice.nodes);
}

static const char *new_name(writer *w, const char *owner)
{
    return mem_format(w->s->arena, "%s/spotweld_%d", owner, w->made++);
}

/* An op of one type with one input or two. Returns its output. */
static const char *make(writer *w, sheet *on, const char *name, const char *op, int type,
                        const char *x, const char *y)
{
    plugin_draft draft = draft_new(w->s->arena, name, op, on->site ? NULL : w->device);

    draft_input(&draft, x);
    if (y) {
        draft_input(&draft, y);
        draft_number(&draft, "N", TF_VALUE_INT, 2);
    }
    draft_number(&draft, "T", TF_VALUE_TYPE, type);
    finish(w, on, &draft);
    return output(w, on, name, y ? "sum" : "y", 0);
}

static const char *argument_name(const writer *w, int place)
{
    return mem_format(w->s->arena, "spotweld_argument_%d", place);
}

static const char *argument(const writer *w, site *at, tf_edge edge)
{
    void **place = map_slot(&at->places, &edge, sizeof edge);

    if (!*place) {
        *place = mem_copy(w->s->arena, &at->arguments.count, sizeof(int));
        VEC_PUSH(w->s->arena, &at->arguments, edge);
    }
    return argument_name(w, *(int *)*place);
}

static void copy_attrs(plugin_draft *draft, const tf_node *def)
{
    for (int i = 0; i < def->attr_count; i++)
        if (!plugin_is_about_outside(def, &def->attrs[i]))
            draft_copy(draft, &def->attrs[i]);
}

static const char *unwrap(writer *w, sheet *on, tf_edge edge, const char *optional)
{
    const char *name = new_name(w, def_of(w, edge.node)->name);
    plugin_draft draft = draft_new(w->s->arena, name, "OptionalGetValue", NULL);
    int type = type_inside(w, on->site, edge);

    draft_input(&draft, optional);
    draft_types(&draft, "output_types", (plugin_ints){&type, 1, 1});
    draft_unknown_shapes(&draft, "output_shapes", 1);
    finish(w, on, &draft);
    return output(w, on, name, "components", 0);
}

static const char *value_of(writer *w, sheet *on, tf_edge edge);

static const char *constant(writer *w, sheet *on, const char *owner, ir_tensor value)
{
    const char *name = new_name(w, owner);
    plugin_draft draft = draft_new(w->s->arena, name, "Const", on->site ? NULL : w->device);

    draft_constant(&draft, &value);
    finish(w, on, &draft);
    return output(w, on, name, "output", 0);
}

/* The shape of a list's elements that says nothing. */
static const char *any_shape(writer *w, sheet *on, const char *owner)
{
    return constant(w, on, owner, (ir_tensor){IR_I32, .data = &(int32_t){-1}});
}

static const char *start_stack(writer *w, sheet *on, int stack)
{
    const tf_node *def = def_of(w, stack);
    plugin_draft draft = draft_new(w->s->arena, def->name, "EmptyTensorList", w->device);

    draft_input(&draft, any_shape(w, on, def->name));
    draft_input(&draft, value_of(w, on, def->in[0]));
    for (int i = 0; i < def->control_count; i++)
        draft_control(&draft, def_of(w, def->in[def->input_count + i].node)->name);
    draft_number(&draft, "element_dtype", TF_VALUE_TYPE, tf_int(def, "elem_type", 0));
    draft_number(&draft, "shape_type", TF_VALUE_TYPE, tf_from_dtype(IR_I32));
    finish(w, on, &draft);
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
        return constant(w, on, w->outermost, (ir_tensor){IR_U64, .data = &(uint64_t){0}});
    if (node_behind(w, edge) >= 0)
        return start_stack(w, on, node_behind(w, edge));

    const char *name = new_name(w, w->outermost);
    if (edge.port == STATE_DELTA) {
        const char *value = value_of(w, on, (tf_edge){edge.node, STATE_VALUE});
        return make(w, on, name, "ZerosLike", type_of(w, edge), value, NULL);
    }
    splice_read(&w->splice, name, w->device, w->uses[-1 - edge.node].handle, type_of(w, edge),
                w->gate);
    return name;
}

/* Each function has its own copy of a constant. */
static const char *value_of(writer *w, sheet *on, tf_edge edge)
{
    edge = resolve(w, edge);

    const char *known = map_get(&on->values, &edge, sizeof edge);
    if (known)
        return known;
    if (edge.node >= 0 && w->s->nodes[edge.node].role == ROLE_CONSTANT &&
        (on->site || w->r.spots[edge.node].home)) {
        const tf_node *def = def_of(w, edge.node);
        plugin_draft draft = draft_new(w->s->arena, def->name, def->op, NULL);
        ERROR_ASSERT(on->site);
        copy_attrs(&draft, def);
        finish(w, on, &draft);
        return define(on, edge, output(w, on, def->name, "output", 0));
    }
    if (!on->site)
        return define(on, edge, value_outside(w, on, edge));

    const char *given = argument(w, on->site, edge);
    return define(on, edge, source_unit(w, on->site, edge) ? unwrap(w, on, edge, given) : given);
}

static void set_state(writer *w, sheet *on, tf_edge state, const char *tensor)
{
    tf_edge mark = {state.node, -1 - state.port};

    if (on->site && !map_get(&on->site->places, &mark, sizeof mark)) {
        *map_slot(&on->site->places, &mark, sizeof mark) = on;
        VEC_PUSH(w->s->arena, &on->site->written, state);
        argument(w, on->site, state);
    }
    define(on, state, tensor);
}

/* AddN refuses to broadcast, as AssignAdd does. */
static void write_delta(writer *w, sheet *on, const plugin_node *n, const plugin_variable *v)
{
    const char *delta = value_of(w, on, n->def->in[1]);

    if (n->role == ROLE_SUBTRACT)
        delta = make(w, on, new_name(w, n->def->name), "Neg", v->type, delta, NULL);
    for (int kind = STATE_VALUE; kind <= (n->replaces ? STATE_VALUE : STATE_DELTA); kind++) {
        const char *name = kind == STATE_VALUE ? n->def->name : new_name(w, n->def->name);
        const char *old = value_of(w, on, state_of(v, kind));
        set_state(w, on, state_of(v, kind), make(w, on, name, "AddN", v->type, old, delta));
    }
    w->uses[v->id].has_deltas |= n->replaces;
}

static void write_access(writer *w, sheet *on, int node)
{
    const plugin_node *n = &w->s->nodes[node];
    const plugin_variable *v = plugin_variable_of(w->s, n->def->in[0]);
    tf_edge state = state_of(v, STATE_VALUE), result = {node, 0};
    use *u = &w->uses[v->id];

    u->handle = resolve(w, n->def->in[0]);
    if (plugin_is_gather(n->def)) {
        plugin_draft draft = draft_new(w->s->arena, n->def->name, "Gather", NULL);
        draft_input(&draft, value_of(w, on, state));
        draft_input(&draft, value_of(w, on, n->def->in[1]));
        plugin_draft_gather(&draft, n->def);
        draft_copy_marks(&draft, n->def);
        finish(w, on, &draft);
        define(on, result, output(w, on, n->def->name, "output", 0));
    } else if (n->role == ROLE_READ) {
        define(on, result, value_of(w, on, state));
    } else if (n->role == ROLE_SHAPE) {
        plugin_draft draft = draft_new(w->s->arena, n->def->name, "Shape", NULL);
        draft_input(&draft, value_of(w, on, state));
        draft_number(&draft, "T", TF_VALUE_TYPE, v->type);
        draft_number(&draft, "out_type", TF_VALUE_TYPE, type_of(w, result));
        finish(w, on, &draft);
        define(on, result, output(w, on, n->def->name, "output", 0));
    } else if (n->role == ROLE_ASSIGN) {
        set_state(w, on, state, value_of(w, on, n->def->in[1]));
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
    const char *operand = pushes ? value_of(w, on, def->in[1]) : any_shape(w, on, def->name);
    plugin_draft draft = draft_new(w->s->arena, def->name, op, NULL);
    tf_edge state = state_of_node(w, stack, STATE_VALUE), result = {node, 0};

    draft_input(&draft, value_of(w, on, state));
    draft_input(&draft, operand);
    draft_number(&draft, "element_dtype", TF_VALUE_TYPE, type_of(w, result));
    finish(w, on, &draft);
    set_state(w, on, state, output(w, on, def->name, "output_handle", 0));
    define(on, result, pushes ? operand : output(w, on, def->name, "tensor", 0));
}

static void add_effect(writer *w, sheet *on, const char *name)
{
    VEC_PUSH(w->s->arena, &on->effects, name);
    on->site->has_effect = true;
}

/* The lower word of a counter starts at zero, and no run draws enough to carry out of it. */
static void move_counter(writer *w, sheet *on, int node)
{
    const char *owner = def_of(w, node)->name, *made[3];
    uint64_t step[] = {TF_BLOCKS_PER_ELEMENT, 0};
    tf_edge drawn = {node, 0}, counter = state_of_node(w, node, STATE_VALUE);
    int word = tf_from_dtype(IR_U64);

    for (int i = 0; i < BASE_COUNT(made); i++)
        made[i] = new_name(w, owner);

    plugin_draft draft = draft_new(w->s->arena, made[0], "Size", NULL);
    draft_input(&draft, value_of(w, on, drawn));
    draft_number(&draft, "T", TF_VALUE_TYPE, type_of(w, drawn));
    draft_number(&draft, "out_type", TF_VALUE_TYPE, tf_from_dtype(IR_I64));
    finish(w, on, &draft);

    draft = draft_new(w->s->arena, made[1], "Cast", NULL);
    draft_input(&draft, output(w, on, made[0], "output", 0));
    draft_number(&draft, "SrcT", TF_VALUE_TYPE, tf_from_dtype(IR_I64));
    draft_number(&draft, "DstT", TF_VALUE_TYPE, word);
    finish(w, on, &draft);

    draft = draft_new(w->s->arena, made[2], "Mul", NULL);
    draft_input(&draft, output(w, on, made[1], "y", 0));
    draft_input(&draft, constant(w, on, owner, (ir_tensor){IR_U64, 1, {2}, .data = step}));
    draft_number(&draft, "T", TF_VALUE_TYPE, word);
    finish(w, on, &draft);

    const char *old = value_of(w, on, counter), *blocks = output(w, on, made[2], "z", 0);
    set_state(w, on, counter, make(w, on, new_name(w, owner), "AddN", word, old, blocks));
}

static void write_draw(writer *w, sheet *on, int node)
{
    const tf_node *def = def_of(w, node);
    plugin_draft twin = plugin_draft_twin(w->s->arena, def);
    int32_t algorithm = TF_PHILOX;

    draft_input(&twin, value_of(w, on, def->in[0]));
    draft_input(&twin, value_of(w, on, state_of_node(w, node, STATE_KEY)));
    draft_input(&twin, value_of(w, on, state_of_node(w, node, STATE_VALUE)));
    draft_input(&twin, constant(w, on, def->name, (ir_tensor){IR_I32, .data = &algorithm}));
    for (int i = 1; i < def->input_count; i++)
        draft_input(&twin, value_of(w, on, def->in[i]));
    finish(w, on, &twin);
    define(on, (tf_edge){node, 0}, output(w, on, def->name, "output", 0));
    move_counter(w, on, node);
}

/* A check that guards a node reports first. Other control edges mean nothing inside. */
static void write_compute(writer *w, sheet *on, int node)
{
    const plugin_node *n = &w->s->nodes[node];
    const tf_node *def = n->def;
    plugin_draft draft = draft_new(w->s->arena, def->name, def->op, NULL);

    for (int i = 0; i < def->input_count; i++)
        draft_input(&draft, value_of(w, on, def->in[i]));
    for (int i = def->input_count; i < def->input_count + def->control_count; i++) {
        const char *check = map_get(&on->values, &def->in[i], sizeof(tf_edge));
        if (check)
            draft_control(&draft, check);
    }
    copy_attrs(&draft, def);
    finish(w, on, &draft);
    for (int port = 0; port < n->support.output_count; port++)
        define(on, (tf_edge){node, port}, plugin_name_in_function(w->s, (tf_edge){node, port}));
    if (n->support.has_effect)
        add_effect(w, on, define(on, (tf_edge){node, TF_CONTROL}, def->name));
}

static int way_of(const writer *w, const site *at, int node)
{
    const plugin_arm *arm = w->r.spots[node].arm;

    while (arm->region != at->unit->region)
        arm = arm->parent;
    return (int)(arm - at->unit->region->arms);
}

static void write_members(writer *w, site *at)
{
    for (int i = 0; i < at->unit->members.count; i++) {
        int node = at->unit->members.at[i];
        const plugin_spot *spot = &w->r.spots[node];
        plugin_role role = w->s->nodes[node].role;
        int stack = plugin_stack_of(w->s, def_of(w, node));
        if (spot->unit && node == spot->unit->closers.at[0])
            write_unit(w, &at->sheets[way_of(w, at, node)], spot->unit);
        else if (plugin_is_draw(def_of(w, node)))
            write_draw(w, &at->sheets[way_of(w, at, node)], node);
        else if (role == ROLE_COMPUTE)
            write_compute(w, &at->sheets[way_of(w, at, node)], node);
        else if (stack >= 0)
            write_stack_access(w, &at->sheets[way_of(w, at, node)], node, stack);
        else if (role >= ROLE_READ)
            write_access(w, &at->sheets[way_of(w, at, node)], node);
    }
}

static void add_result(writer *w, sheet *on, const char *tensor)
{
    VEC_PUSH(w->s->arena, &on->results, tensor);
}

static bool is_read(const writer *w, int node)
{
    return w->s->nodes[node].has_readers || w->s->nodes[node].fetched;
}

/* The Merge's input that comes from that way. */
static tf_edge input_from(const writer *w, const site *at, const tf_node *merge, int way)
{
    for (int i = 0;; i++) {
        ERROR_ASSERT(i < merge->input_count);

        tf_edge edge = merge->in[i];
        bool is_direct = w->r.spots[edge.node].opens == at->unit->region;
        if ((is_direct ? edge.port : way_of(w, at, edge.node)) == way)
            return edge;
    }
}

static const char *wrap(writer *w, sheet *on, tf_edge edge, bool has_value)
{
    const char *name = new_name(w, def_of(w, edge.node)->name);
    const char *op = has_value ? "OptionalFromValue" : "OptionalNone";
    plugin_draft draft = draft_new(w->s->arena, name, op, NULL);
    int type = type_inside(w, on->site, edge);

    if (has_value) {
        draft_input(&draft, value_of(w, on, edge));
        draft_types(&draft, "Toutput_types", (plugin_ints){&type, 1, 1});
    }
    finish(w, on, &draft);
    return output(w, on, name, "optional", 0);
}

static void end_branch(writer *w, site *at)
{
    const plugin_unit *unit = at->unit;
    const plugin_edges *exports = &w->exports[unit->time];

    for (int i = 0; i < unit->closers.count; i++)
        if (is_read(w, unit->closers.at[i]))
            VEC_PUSH(w->s->arena, &at->results, (tf_edge){unit->closers.at[i], 0});

    int merged = at->results.count;
    for (int i = 0; i < exports->count; i++)
        VEC_PUSH(w->s->arena, &at->results, exports->at[i]);
    for (int i = 0; i < at->written.count; i++)
        VEC_PUSH(w->s->arena, &at->results, at->written.at[i]);
    for (int way = 0; way < unit->region->ways; way++) {
        sheet *on = &at->sheets[way];
        for (int i = 0; i < at->results.count; i++) {
            tf_edge edge = at->results.at[i];
            if (i < merged)
                edge = input_from(w, at, def_of(w, edge.node), way);
            if (i >= merged && edge.node >= 0)
                add_result(w, on, wrap(w, on, edge, way_of(w, at, edge.node) == way));
            else
                add_result(w, on, value_of(w, on, edge));
        }
    }
}

static bool is_own_merge(const writer *w, const site *at, tf_edge edge)
{
    return edge.node >= 0 && w->r.spots[edge.node].home == at->unit;
}

/* Whatever the loop reads from outside is one of its variables too, and never changes. */
static void end_loop(writer *w, site *at)
{
    sheet *test = &at->sheets[ARM_TEST], *body = &at->sheets[ARM_BODY];

    add_result(w, test, value_of(w, test, (tf_edge){at->unit->region->pivot, 0}));
    for (int i = 0; i < at->unit->closers.count; i++) {
        tf_edge carried = resolve(w, def_of(w, at->unit->closers.at[i])->in[0]);
        if (is_own_merge(w, at, carried))
            argument(w, at, carried);
    }
    if (!at->arguments.count)
        argument(w, at, (tf_edge){at->unit->region->merges.at[0], 0});
    for (int i = 0; i < at->arguments.count; i++) {
        tf_edge edge = at->arguments.at[i];
        if (is_own_merge(w, at, edge))
            add_result(w, body, value_of(w, body, def_of(w, edge.node)->in[1]));
        else
            add_result(w, body, edge.node < 0 ? value_of(w, body, edge) : argument_name(w, i));
    }
    at->results = at->arguments;
}

static void put_text(mem_text *out, int number, const char *text)
{
    wire_put_bytes(out, number, text, strlen(text));
}

static void put_entry(mem_text *out, int number, const char *key, const char *value)
{
    mem_text entry = {.arena = out->arena};

    put_text(&entry, TF_ENTRY_KEY, key);
    put_text(&entry, TF_ENTRY_VALUE, value);
    wire_put_bytes(out, number, entry.data, entry.length);
}

static void put_argument(mem_text *signature, int number, const char *name, int type)
{
    mem_text entry = {.arena = signature->arena};

    put_text(&entry, TF_ARGUMENT_NAME, name);
    wire_put_varint(&entry, TF_ARGUMENT_TYPE, (uint64_t)type);
    wire_put_bytes(signature, number, entry.data, entry.length);
}

static const char *write_function(writer *w, sheet *on, plugin_ints inputs, plugin_ints outputs)
{
    mem_arena *arena = w->s->arena;
    const char *name = mem_format(arena, "spotweld_arm_%d_%d", w->s->attempt, w->made++);
    mem_text signature = {.arena = arena};

    put_text(&signature, TF_SIGNATURE_NAME, name);
    for (int i = 0; i < inputs.count; i++)
        put_argument(&signature, TF_SIGNATURE_INPUT, argument_name(w, i), inputs.at[i]);
    for (int i = 0; i < outputs.count; i++) {
        const char *result = mem_format(arena, "spotweld_result_%d", i);
        put_argument(&signature, TF_SIGNATURE_OUTPUT, result, outputs.at[i]);
        put_entry(&on->nodes, TF_FUNCTION_RET, result, on->results.at[i]);
    }
    for (int i = 0; i < on->effects.count; i++) {
        put_text(&signature, SIGNATURE_CONTROL_OUTPUT, on->effects.at[i]);
        put_entry(&on->nodes, TF_FUNCTION_CONTROL_RET, on->effects.at[i], on->effects.at[i]);
    }
    wire_put_varint(&signature, SIGNATURE_IS_STATEFUL, true);
    wire_put_bytes(&on->nodes, TF_FUNCTION_SIGNATURE, signature.data, signature.length);
    tf_add_function(arena, w->splice.graph, (wire_bytes){on->nodes.data, on->nodes.length});
    return name;
}

static plugin_ints types_of(const writer *w, const site *at, plugin_edges edges)
{
    plugin_ints types = {0};

    for (int i = 0; i < edges.count; i++)
        VEC_PUSH(w->s->arena, &types,
                 source_unit(w, at, edges.at[i]) ? TF_TYPE_VARIANT : type_of(w, edges.at[i]));
    return types;
}

static void add_functions(writer *w, site *at, plugin_draft *draft, bool is_case)
{
    const plugin_region *region = at->unit->region;
    plugin_ints inputs = types_of(w, at, at->arguments), outputs = types_of(w, at, at->results);
    const char **functions = MEM_NEW(w->s->arena, const char *, region->ways);
    int flag = tf_from_dtype(IR_BOOL);

    for (int way = 0; way < region->ways; way++) {
        bool is_test = region->is_loop && way == ARM_TEST;
        functions[way] = write_function(w, &at->sheets[way], inputs,
                                        is_test ? (plugin_ints){&flag, 1, 1} : outputs);
    }
    draft_types(draft, region->is_loop ? "T" : "Tin", inputs);
    draft_unknown_shapes(draft, "output_shapes", outputs.count);
    if (!region->is_loop)
        draft_types(draft, "Tout", outputs);
    if (is_case) {
        draft_functions(draft, "branches", functions, region->ways);
        return;
    }
    if (!region->is_loop)
        draft_number(draft, "Tcond", TF_VALUE_TYPE, flag);
    draft_function(draft, region->is_loop ? "cond" : "else_branch", functions[0]);
    draft_function(draft, region->is_loop ? "body" : "then_branch", functions[1]);
}

/* As a Switch of the branch's first unit has it, which is known to be there by then. */
static tf_edge predicate_of(const writer *w, const plugin_region *branch)
{
    const int *member = branch->first_unit->members.at;

    while (w->r.spots[*member].opens != branch)
        member++;
    return def_of(w, *member)->in[1];
}

static int64_t input_for(const site *at, tf_edge argument)
{
    const int *place = map_get(&at->places, &argument, sizeof argument);

    ERROR_ASSERT(place);
    return *place + !at->unit->region->is_loop;
}

static void list_draws(const writer *w, const site *at, plugin_draft *draft)
{
    mem_text list = {.arena = w->s->arena};

    for (int i = 0; i < at->results.count; i++) {
        tf_edge counter = at->results.at[i];
        if (!is_of_draw(w, counter) || counter.port != STATE_VALUE)
            continue;

        plugin_carried_draw draw = {plugin_seeds_of(def_of(w, node_behind(w, counter))),
                                    input_for(at, (tf_edge){counter.node, STATE_KEY}),
                                    input_for(at, counter), i};
        mem_text_add(&list, (const char *)&draw, sizeof draw);
    }
    if (list.length)
        draft_string(draft, PLUGIN_CARRIED_DRAWS, (wire_bytes){list.data, list.length});
}

static void write_functional(writer *w, sheet *around, site *at)
{
    const plugin_region *region = at->unit->region;
    const tf_node *pivot = def_of(w, region->pivot);
    bool is_case = plugin_is(pivot, "_SwitchN");
    const char *op = region->is_loop ? "While" : is_case ? "Case" : "If";
    plugin_draft draft = draft_new(w->s->arena, at->name, op, around->site ? NULL : w->device);

    if (!region->is_loop)
        draft_input(&draft, value_of(w, around, predicate_of(w, region)));
    for (int i = 0; i < at->arguments.count; i++) {
        tf_edge edge = at->arguments.at[i];
        bool is_carried = region->is_loop && is_own_merge(w, at, edge);
        draft_input(&draft, value_of(w, around, is_carried ? def_of(w, edge.node)->in[0] : edge));
    }
    add_functions(w, at, &draft, is_case);
    if (!around->site) {
        draft_control(&draft, w->gate);
        list_draws(w, at, &draft);
        draft_string(&draft, PLUGIN_REBUILT, (wire_bytes){pivot->name, strlen(pivot->name)});
    }
    finish(w, around, &draft);
}

static void define_results(writer *w, sheet *around, site *at)
{
    const plugin_unit *unit = at->unit;

    for (int i = 0; i < at->results.count; i++) {
        tf_edge edge = at->results.at[i], mark = {edge.node, -1 - edge.port};
        const char *tensor = output(w, around, at->name, "output", i);
        if (edge.node < 0 && map_get(&at->places, &mark, sizeof mark))
            set_state(w, around, edge, tensor);
        else if (edge.node >= 0 && (!unit->region->is_loop || is_own_merge(w, at, edge)))
            define(around, edge, tensor);
        if (!around->site && source_unit(w, at, edge))
            *map_slot(&w->passed, &edge, sizeof edge) = (void *)tensor;
    }
    for (int i = 0; unit->region->is_loop && i < unit->closers.count; i++) {
        int exit = unit->closers.at[i];
        if (is_read(w, exit))
            define(around, (tf_edge){exit, 0}, value_of(w, around, def_of(w, exit)->in[0]));
    }
    if (around->site && at->has_effect) {
        add_effect(w, around, at->name);
        for (int i = 0; i < unit->closers.count; i++)
            define(around, (tf_edge){unit->closers.at[i], TF_CONTROL}, at->name);
    }
}

/* Returns the name of the node that the writes end with, or `last` if there is none. */
static const char *write_writes(writer *w, sheet *around, const site *at)
{
    const char *last = at->name;

    for (int i = 0; i < at->written.count; i++) {
        tf_edge state = at->written.at[i];
        if (node_behind(w, state) >= 0) {
            const char *list = value_of(w, around, state);
            *map_slot(&w->passed, &state, sizeof state) = (void *)list;
            continue;
        }

        const use *u = &w->uses[-1 - state.node];
        bool is_whole = u->is_assigned || u->has_deltas;
        if (state.port != (is_whole ? STATE_VALUE : STATE_DELTA))
            continue;

        const char *name = new_name(w, at->name);
        const char *op = plugin_access_op(is_whole ? ROLE_ASSIGN : ROLE_ADD);
        plugin_draft draft = draft_new(w->s->arena, name, op, w->device);
        draft_input(&draft, value_of(w, around, u->handle));
        draft_input(&draft, value_of(w, around, state));
        draft_control(&draft, last);
        draft_number(&draft, "dtype", TF_VALUE_TYPE, type_of(w, state));
        if (is_whole)
            draft_number(&draft, "validate_shape", TF_VALUE_BOOL, !u->is_unchecked);
        if (!u->is_assigned && is_whole)
            draft_number(&draft, PLUGIN_FOR_DELTAS, TF_VALUE_BOOL, true);
        finish(w, around, &draft);
        last = name;
    }
    for (int i = 0; i < at->written.count; i++)
        if (node_behind(w, at->written.at[i]) < 0)
            w->uses[-1 - at->written.at[i].node] = (use){0};
    return last;
}

static const char *name_of(const writer *w, const plugin_unit *unit)
{
    return mem_format(w->s->arena, "%s/%s", def_of(w, unit->closers.at[0])->name,
                      unit->region->is_loop ? "spotweld_loop" : "spotweld_branch");
}

/* Returns the name of the node that ends it. */
static const char *write_unit(writer *w, sheet *around, const plugin_unit *unit)
{
    mem_arena *arena = w->s->arena;
    site at = {unit, name_of(w, unit), MEM_NEW(arena, sheet, unit->region->ways)};

    at.places.arena = arena;
    for (int way = 0; way < unit->region->ways; way++)
        at.sheets[way] = (sheet){&at, {.arena = arena}, {.arena = arena}};
    write_members(w, &at);
    if (unit->region->is_loop)
        end_loop(w, &at);
    else
        end_branch(w, &at);
    write_functional(w, around, &at);
    define_results(w, around, &at);
    return around->site ? at.name : write_writes(w, around, &at);
}

static void write_outermost(writer *w, const plugin_unit *unit)
{
    mem_arena *arena = w->s->arena;
    sheet around = {.values = {.arena = arena}};
    plugin_edges *awaited = &w->awaited[unit->time];

    if (unit->previous)
        VEC_PUSH(arena, awaited, (tf_edge){unit->previous->closers.at[0], TF_CONTROL});
    w->outermost = name_of(w, unit);
    w->device = def_of(w, unit->region->pivot)->device;
    w->gate = splice_gate(&w->splice, new_name(w, w->outermost), w->device, *awaited);

    const char *last = write_unit(w, &around, unit);
    for (int i = 0; i < unit->closers.count; i++) {
        tf_edge edge = {unit->closers.at[i], 0};
        const char *op = is_read(w, edge.node) ? "Identity" : "NoOp";
        plugin_draft draft = draft_new(arena, def_of(w, edge.node)->name, op, w->device);
        if (is_read(w, edge.node)) {
            draft_input(&draft, value_of(w, &around, edge));
            draft_number(&draft, "T", TF_VALUE_TYPE, type_of(w, edge));
        }
        draft_control(&draft, last);
        finish(w, &around, &draft);
    }
}

static bool is_outermost_switch(const writer *w, int node)
{
    const plugin_spot *spot = &w->r.spots[node];

    return spot->home && !spot->home->home && spot->opens && !spot->opens->is_loop;
}

/* Such a Switch vanishes, but what waits for it must still wait for its inputs. */
static void write_awaited_switches(writer *w)
{
    bool *is_written = MEM_NEW(w->s->arena, bool, w->s->count);

    for (int i = 0; i < w->s->count; i++) {
        const tf_node *def = def_of(w, i);
        for (int k = 0; k < def->control_count; k++) {
            int node = def->in[def->input_count + k].node;
            const tf_node *source = def_of(w, node);
            int count = source->input_count + source->control_count;
            if (is_outermost_switch(w, node) && !is_written[node])
                splice_gate(&w->splice, source->name, source->device,
                            (plugin_edges){source->in, count, count});
            is_written[node] = true;
        }
    }
}

static void find_invariants(writer *w)
{
    for (int i = 0; i < w->r.units.count; i++) {
        const plugin_region *region = w->r.units.at[i]->region;
        for (int k = 0; !region->is_left && k < region->merges.count; k++) {
            int merge = region->merges.at[k];
            w->is_invariant[merge] = resolve(w, def_of(w, merge)->in[1]).node == merge;
        }
    }
}

/* The value leaves each unit around it that the reader is not in. */
static void note_exports(writer *w, tf_edge edge, plugin_unit *reader, map *exported)
{
    edge = resolve(w, edge);
    if (w->s->nodes[edge.node].role == ROLE_CONSTANT)
        return;
    for (plugin_unit *home = w->r.spots[edge.node].home;
         home && plugin_unit_within(reader, home->region) != home; home = home->home) {
        int key[] = {edge.node, edge.port, home->time};
        void **slot = map_slot(exported, key, sizeof key);
        if (!*slot)
            VEC_PUSH(w->s->arena, &w->exports[home->time], edge);
        *slot = w;
    }
}

/* Notes what the node takes from outside its outermost unit, and from an earlier unit. */
static void note_inputs(writer *w, int node, plugin_unit *unit, map *exported)
{
    const tf_node *def = def_of(w, node);
    const plugin_unit *outermost = unit;

    while (outermost->home)
        outermost = outermost->home;
    for (int i = 0; i < def->input_count + def->control_count; i++) {
        if (!w->r.spots[def->in[i].node].home ||
            (i >= def->input_count && is_outermost_switch(w, def->in[i].node)))
            VEC_PUSH(w->s->arena, &w->awaited[outermost->time], def->in[i]);
        if (i < def->input_count)
            note_exports(w, def->in[i], unit, exported);
    }
    if (w->r.spots[node].unit && !unit->region->is_loop)
        note_exports(w, predicate_of(w, unit->region), unit, exported);
}

const tf_graph *plugin_rebuild_frames(plugin_survey *s, map *left)
{
    writer w = {s, .passed = {.arena = s->arena}};
    map exported = {.arena = s->arena};

    do {
        w.r = plugin_find_regions(s, left);
        if (!plugin_find_units(&w.r))
            return NULL;
    } while (plugin_leave_split_stacks(&w.r, left));
    w.splice = splice_new(s);
    w.is_invariant = MEM_NEW(s->arena, bool, s->count);
    w.exports = MEM_NEW(s->arena, plugin_edges, w.r.units.count);
    w.awaited = MEM_NEW(s->arena, plugin_edges, w.r.units.count);
    w.uses = MEM_NEW(s->arena, use, s->variables.count);
    find_invariants(&w);
    for (int i = 0; i < s->count; i++) {
        plugin_unit *unit = w.r.spots[i].unit ? w.r.spots[i].unit : w.r.spots[i].home;
        w.splice.is_dropped[i] = unit;
        if (unit)
            note_inputs(&w, i, unit, &exported);
    }
    for (int i = 0; i < w.r.units.count; i++)
        if (!w.r.units.at[i]->region->is_left && !w.r.units.at[i]->home)
            write_outermost(&w, w.r.units.at[i]);
    write_awaited_switches(&w);
    return splice_finish(&w.splice);
}
