/* Writes each unit as a While, If or Case. One that lies in no other becomes this:
 *
 *     gate -> reads of variables -> the functional node -> writes of variables -> its closers
 *
 * A closer keeps its name, as an Identity or a NoOp, so the rest of the graph does not change. */
#include "plugin/sheets.h"

#include <string.h>

enum { SIGNATURE_IS_STATEFUL = 17, SIGNATURE_CONTROL_OUTPUT = 20 };

static const char *write_unit(writer *w, sheet *around, const plugin_unit *unit);

static void write_members(writer *w, site *at)
{
    for (int i = 0; i < at->unit->members.count; i++) {
        int node = at->unit->members.at[i];
        const plugin_spot *spot = &w->r.spots[node];
        if (spot->unit && node == spot->unit->closers.at[0])
            write_unit(w, &at->sheets[sheet_way_of(w, at, node)], spot->unit);
        else
            sheet_write_member(w, at, node);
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
        if ((is_direct ? edge.port : sheet_way_of(w, at, edge.node)) == way)
            return edge;
    }
}

static const char *wrap(writer *w, sheet *on, tf_edge edge, bool has_value)
{
    const char *name = sheet_new_name(w, def_of(w, edge.node)->name);
    const char *op = has_value ? "OptionalFromValue" : "OptionalNone";
    plugin_draft draft = draft_new(w->s->arena, name, op, NULL);
    int type = sheet_type_inside(w, on->site, edge);

    if (has_value) {
        draft_input(&draft, sheet_value_of(w, on, edge));
        draft_types(&draft, "Toutput_types", (plugin_ints){&type, 1, 1});
    }
    sheet_finish(w, on, &draft);
    return sheet_output(w, on, name, "optional", 0);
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
                add_result(w, on, wrap(w, on, edge, sheet_way_of(w, at, edge.node) == way));
            else
                add_result(w, on, sheet_value_of(w, on, edge));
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

    add_result(w, test, sheet_value_of(w, test, (tf_edge){at->unit->region->pivot, 0}));
    for (int i = 0; i < at->unit->closers.count; i++) {
        tf_edge carried = sheet_resolve(w, def_of(w, at->unit->closers.at[i])->in[0]);
        if (is_own_merge(w, at, carried))
            sheet_argument(w, at, carried);
    }
    if (!at->arguments.count)
        sheet_argument(w, at, (tf_edge){at->unit->region->merges.at[0], 0});
    for (int i = 0; i < at->arguments.count; i++) {
        tf_edge edge = at->arguments.at[i];
        if (is_own_merge(w, at, edge))
            add_result(w, body, sheet_value_of(w, body, def_of(w, edge.node)->in[1]));
        else
            add_result(w, body,
                       edge.node < 0 ? sheet_value_of(w, body, edge) : sheet_argument_name(w, i));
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
        put_argument(&signature, TF_SIGNATURE_INPUT, sheet_argument_name(w, i), inputs.at[i]);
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
                 sheet_source_unit(w, at, edges.at[i]) ? TF_TYPE_VARIANT
                                                       : sheet_type_of(w, edges.at[i]));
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
        draft_input(&draft, sheet_value_of(w, around, predicate_of(w, region)));
    for (int i = 0; i < at->arguments.count; i++) {
        tf_edge edge = at->arguments.at[i];
        bool is_carried = region->is_loop && is_own_merge(w, at, edge);
        draft_input(&draft,
                    sheet_value_of(w, around, is_carried ? def_of(w, edge.node)->in[0] : edge));
    }
    add_functions(w, at, &draft, is_case);
    if (!around->site) {
        draft_control(&draft, w->gate);
        list_draws(w, at, &draft);
        draft_string(&draft, PLUGIN_REBUILT, (wire_bytes){pivot->name, strlen(pivot->name)});
    }
    sheet_finish(w, around, &draft);
}

static void define_results(writer *w, sheet *around, site *at)
{
    const plugin_unit *unit = at->unit;

    for (int i = 0; i < at->results.count; i++) {
        tf_edge edge = at->results.at[i], mark = {edge.node, -1 - edge.port};
        const char *tensor = sheet_output(w, around, at->name, "output", i);
        if (edge.node < 0 && map_get(&at->places, &mark, sizeof mark))
            sheet_set_state(w, around, edge, tensor);
        else if (edge.node >= 0 && (!unit->region->is_loop || is_own_merge(w, at, edge)))
            sheet_define(around, edge, tensor);
        if (!around->site && sheet_source_unit(w, at, edge))
            *map_slot(&w->passed, &edge, sizeof edge) = (void *)tensor;
    }
    for (int i = 0; unit->region->is_loop && i < unit->closers.count; i++) {
        int exit = unit->closers.at[i];
        if (is_read(w, exit))
            sheet_define(around, (tf_edge){exit, 0},
                         sheet_value_of(w, around, def_of(w, exit)->in[0]));
    }
    if (around->site && at->has_effect) {
        sheet_add_effect(w, around, at->name);
        for (int i = 0; i < unit->closers.count; i++)
            sheet_define(around, (tf_edge){unit->closers.at[i], TF_CONTROL}, at->name);
    }
}

/* Returns the name of the node that the writes end with, or `last` if there is none. */
static const char *write_writes(writer *w, sheet *around, const site *at)
{
    const char *last = at->name;

    for (int i = 0; i < at->written.count; i++) {
        tf_edge state = at->written.at[i];
        if (node_behind(w, state) >= 0) {
            const char *list = sheet_value_of(w, around, state);
            *map_slot(&w->passed, &state, sizeof state) = (void *)list;
            continue;
        }

        const use *u = &w->uses[-1 - state.node];
        bool is_whole = u->is_assigned || u->has_deltas;
        if (state.port != (is_whole ? STATE_VALUE : STATE_DELTA))
            continue;

        const char *name = sheet_new_name(w, at->name);
        const char *op = plugin_access_op(is_whole ? ROLE_ASSIGN : ROLE_ADD);
        plugin_draft draft = draft_new(w->s->arena, name, op, w->device);
        draft_input(&draft, sheet_value_of(w, around, u->handle));
        draft_input(&draft, sheet_value_of(w, around, state));
        draft_control(&draft, last);
        draft_number(&draft, "dtype", TF_VALUE_TYPE, sheet_type_of(w, state));
        if (is_whole)
            draft_number(&draft, "validate_shape", TF_VALUE_BOOL, !u->is_unchecked);
        if (!u->is_assigned && is_whole)
            draft_number(&draft, PLUGIN_FOR_DELTAS, TF_VALUE_BOOL, true);
        sheet_finish(w, around, &draft);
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
    w->gate = splice_gate(&w->splice, sheet_new_name(w, w->outermost), w->device, *awaited);

    const char *last = write_unit(w, &around, unit);
    for (int i = 0; i < unit->closers.count; i++) {
        tf_edge edge = {unit->closers.at[i], 0};
        const char *op = is_read(w, edge.node) ? "Identity" : "NoOp";
        plugin_draft draft = draft_new(arena, def_of(w, edge.node)->name, op, w->device);
        if (is_read(w, edge.node)) {
            draft_input(&draft, sheet_value_of(w, &around, edge));
            draft_number(&draft, "T", TF_VALUE_TYPE, sheet_type_of(w, edge));
        }
        draft_control(&draft, last);
        sheet_finish(w, &around, &draft);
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
            w->is_invariant[merge] = sheet_resolve(w, def_of(w, merge)->in[1]).node == merge;
        }
    }
}

/* The value leaves each unit around it that the reader is not in. */
static void note_exports(writer *w, tf_edge edge, plugin_unit *reader, map *exported)
{
    edge = sheet_resolve(w, edge);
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
