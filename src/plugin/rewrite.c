/* Writes the graph with its clusters. Each becomes this, of which only the op is always there:
 *
 *     begin -> reads of variables -> SpotweldCluster -> writes of variables
 *
 * `begin` follows all that any member followed, and all that followed any member follows the last.
 * So the whole acts as one node, and keeps every order that the graph had. */
#include "plugin/body.h"
#include "plugin/fallback.h"
#include "plugin/kernel.h"
#include "plugin/row_writes.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    plugin_exports exports;
    plugin_body body;
    const char *name, *done, *device;
    const char **reads; /* For each use of a variable. */
} site;

typedef struct {
    plugin_survey *s;
    wire_bytes call_config;
    site *sites;
    bool *is_used; /* For each node, whether the new graph names it. */
    mem_text out;
    int relays;
} writer;

static site *site_of(const writer *w, int node)
{
    const plugin_cluster *cluster = w->s->nodes[node].cluster;

    return cluster ? &w->sites[cluster->id] : NULL;
}

static const plugin_place *place_of(const site *at, tf_edge edge)
{
    const plugin_place *place = map_get(&at->body.exports, &edge, sizeof edge);

    ERROR_ASSERT(place);
    return place;
}

static const char *own_name(const writer *w, const site *at, plugin_place place)
{
    if (place.kind == PLACE_READ)
        return at->reads[place.index];
    return draft_tensor(w->s->arena, at->name, place.index);
}

/* The new graph's name for an output of the old one. */
static const char *tensor_name(writer *w, tf_edge edge)
{
    for (const site *at; (at = site_of(w, edge.node));) {
        const plugin_place *place = place_of(at, edge);
        if (place->kind != PLACE_GRAPH)
            return own_name(w, at, *place);
        edge = place->edge;
    }
    w->is_used[edge.node] = true;
    return draft_tensor(w->s->arena, w->s->nodes[edge.node].def->name, edge.port);
}

static const char *place_name(writer *w, const site *at, plugin_place place)
{
    return place.kind == PLACE_GRAPH ? tensor_name(w, place.edge) : own_name(w, at, place);
}

static void await(writer *w, plugin_draft *draft, int node)
{
    const site *at = site_of(w, node);

    w->is_used[node] = true;
    draft_control(draft, at ? at->done : w->s->nodes[node].def->name);
}

/* An Identity of a member's output, alive just when the member would have been. */
static void write_relay(writer *w, const char *name, tf_edge edge)
{
    const site *at = site_of(w, edge.node);
    plugin_draft draft = draft_new(w->s->arena, name, "Identity", at->device);

    draft_input(&draft, tensor_name(w, edge));
    draft_control(&draft, at->done);
    draft_number(&draft, "T", TF_VALUE_TYPE, plugin_type(w->s, edge));
    draft_finish(&draft, &w->out);
}

static void add_input(writer *w, plugin_draft *draft, const tf_node *reader, tf_edge edge)
{
    const site *at = site_of(w, edge.node);

    if (at && tf_is_merge(reader)) { /* It pays no heed to a dead control input. */
        const char *name = mem_format(w->s->arena, "%s/value_%d", at->name, w->relays++);
        write_relay(w, name, edge);
        draft_input(draft, name);
        return;
    }
    draft_input(draft, tensor_name(w, edge));
    if (at && (at->done != at->name || place_of(at, edge)->kind != PLACE_OUTPUT))
        draft_control(draft, at->done);
}

/* A call that is not inlined is optimized later, under the ConfigProto that it carries. Its marks
 * are out of sight by then, so if they bear on results or on who computes them, it runs as it is.
 */
static bool runs_as_it_is(const tf_node *call)
{
    return tf_marks(call) & (IR_KEEP_DTYPE | TF_STAYS_OUTSIDE);
}

/* Calls of one function share one optimized body, whatever their ConfigProtos, unless they give the
 * function different attributes. */
static void copy_function_apart(plugin_draft *draft, tf_attr function)
{
    enum { FUNCTION_ATTR = 2 }; /* Of a NameAttrList. */
    static const char name[] = "_spotweld_plain";
    mem_text raw = {.arena = draft->fields.arena}, list = raw, entry = raw, value = raw;

    wire_put_varint(&value, TF_VALUE_BOOL, true);
    wire_put_bytes(&entry, TF_ENTRY_KEY, name, strlen(name));
    wire_put_bytes(&entry, TF_ENTRY_VALUE, value.data, value.length);
    mem_text_add(&list, function.bytes->data, function.bytes->length);
    wire_put_bytes(&list, FUNCTION_ATTR, entry.data, entry.length);
    wire_put_bytes(&raw, TF_VALUE_FUNCTION, list.data, list.length);
    function.raw = (wire_bytes){raw.data, raw.length};
    draft_copy(draft, &function);
}

static wire_bytes call_config_for(const writer *w, const tf_node *call)
{
    if (!runs_as_it_is(call))
        return w->call_config;

    mem_text plain = plugin_plain_config(w->s->arena);
    return (wire_bytes){plain.data, plain.length};
}

static const tf_attr *config_to_extend(const writer *w, const tf_node *def)
{
    if (!plugin_is(def, "PartitionedCall") && !plugin_is(def, "StatefulPartitionedCall"))
        return NULL;

    const tf_attr *config = tf_find_attr(def, "config_proto"), *old = tf_find_attr(def, "config");
    wire_bytes extra = call_config_for(w, def);
    size_t length = extra.length;
    if (!length || !config || !config->bytes || (old && old->bytes && old->bytes->length))
        return NULL;

    wire_bytes has = config->bytes[0];
    bool extended =
        has.length >= length && !memcmp(has.data + has.length - length, extra.data, length);
    return extended ? NULL : config;
}

/* It follows all that the write does, since any of that may switch the copying on again. */
static void prepare_row_write(writer *w, plugin_draft *write, const tf_node *def)
{
    const char *name = mem_format(w->s->arena, "%s/spotweld_unshared", def->name);
    plugin_draft draft = draft_new(w->s->arena, name, "DisableCopyOnRead", def->device);

    add_input(w, &draft, def, def->in[0]);
    for (int i = 1; i < def->input_count + def->control_count; i++)
        await(w, &draft, def->in[i].node);
    draft_finish(&draft, &w->out);
    draft_control(write, name);
    plugin_draft_row_write(write, w->s->options);
}

static void write_outside(writer *w, const plugin_node *n)
{
    const tf_node *def = n->def;
    const tf_attr *config = config_to_extend(w, def);
    bool changes = config || n->writes_rows;
    wire_field field;

    for (int i = 0; i < def->input_count + def->control_count; i++) {
        changes |= site_of(w, def->in[i].node) != NULL;
        w->is_used[def->in[i].node] = true;
    }
    if (!changes) {
        wire_put_bytes(&w->out, TF_GRAPH_NODE, def->raw.data, def->raw.length);
        return;
    }

    plugin_draft draft = draft_new(w->s->arena, def->name, def->op, NULL);
    for (int i = 0; i < def->input_count; i++)
        add_input(w, &draft, def, def->in[i]);
    for (int i = 0; i < def->control_count; i++)
        await(w, &draft, def->in[def->input_count + i].node);
    if (n->writes_rows)
        prepare_row_write(w, &draft, def);
    for (wire_bytes rest = def->raw; wire_next(&rest, &field);)
        if (field.number > TF_NODE_INPUT && field.number != TF_NODE_ATTR)
            mem_text_add(&draft.fields, field.raw.data, field.raw.length);
    for (int i = 0; i < def->attr_count; i++)
        if (config && def->attrs[i].kind == TF_ATTR_FUNCTION && runs_as_it_is(def))
            copy_function_apart(&draft, def->attrs[i]);
        else if (&def->attrs[i] != config)
            draft_copy(&draft, &def->attrs[i]);
    if (config) {
        wire_bytes extra = call_config_for(w, def);
        mem_text merged = {.arena = w->s->arena};
        mem_text_add(&merged, config->bytes->data, config->bytes->length);
        mem_text_add(&merged, extra.data, extra.length);
        draft_string(&draft, config->name, (wire_bytes){merged.data, merged.length});
    }
    draft_finish(&draft, &w->out);
}

static void write_shortcut(writer *w, const tf_node *def, plugin_shortcut shortcut)
{
    plugin_draft draft = draft_new(w->s->arena, def->name, shortcut.op, def->device);

    add_input(w, &draft, def, shortcut.input);
    await(w, &draft, shortcut.follows);
    for (int i = 0; i < def->control_count; i++)
        await(w, &draft, def->in[def->input_count + i].node);
    draft_number(&draft, "T", TF_VALUE_TYPE, tf_int(def, "T", 0));
    draft_copy_marks(&draft, def);
    draft_finish(&draft, &w->out);
}

/* What a cluster waits for. A control edge cannot name one port of a Switch, so those are data. */
typedef struct {
    plugin_draft draft;
    plugin_ints types;
    map seen;
} gate;

static void pass_gate(writer *w, gate *g, const plugin_cluster *cluster, tf_edge edge)
{
    const plugin_node *source = &w->s->nodes[edge.node];
    bool is_data = edge.port != TF_CONTROL;

    if (source->cluster == cluster)
        return;

    if (is_data && plugin_is_given(source))
        return;
    if (!is_data || !tf_is_switch(source->def)) {
        await(w, &g->draft, edge.node);
        return;
    }

    void **seen = map_slot(&g->seen, &edge, sizeof edge);
    if (!*seen) {
        draft_input(&g->draft, tensor_name(w, edge));
        VEC_PUSH(w->s->arena, &g->types, plugin_type(w->s, edge) % PLUGIN_REF);
    }
    *seen = g;
}

/* Returns its name, or NULL if the cluster waits for nothing. */
static const char *write_begin(writer *w, const plugin_cluster *cluster)
{
    mem_arena *arena = w->s->arena;
    const site *at = &w->sites[cluster->id];
    gate g = {.draft = {{.arena = arena}, {.arena = arena}, {.arena = arena}},
              .seen = {.arena = arena}};

    for (int i = 0; i < cluster->members.count; i++) {
        const tf_node *def = w->s->nodes[cluster->members.at[i]].def;
        for (int k = 0; k < def->input_count + def->control_count; k++) {
            const plugin_node *source = &w->s->nodes[def->in[k].node];
            if (source->role != ROLE_CONSTANT)
                pass_gate(w, &g, cluster, def->in[k]);
            for (int c = 0; source->role == ROLE_CONSTANT && c < source->def->control_count; c++)
                pass_gate(w, &g, cluster, source->def->in[c]);
        }
    }
    if (!g.types.count && !g.draft.controls.length)
        return NULL;

    const char *name = mem_format(arena, "%s/begin", at->name);
    plugin_draft head = draft_new(arena, name, g.types.count ? "IdentityN" : "NoOp", at->device);
    mem_text_add(&g.draft.fields, head.fields.data, head.fields.length);
    if (g.types.count)
        draft_types(&g.draft, "T", g.types);
    draft_finish(&g.draft, &w->out);
    return name;
}

/* An op on a variable. It is named after the user's node, for the errors that it may raise, and
 * after the cluster, since a session shares stateful kernels between graphs by their names. */
static plugin_draft access_draft(writer *w, const site *at, const plugin_use *use, const char *op,
                                 const char **name)
{
    *name =
        mem_format(w->s->arena, "%s/%s/%s_%d", *name, at->name, op, (int)(use - at->body.uses.at));

    plugin_draft draft = draft_new(w->s->arena, *name, op, at->device);
    draft_input(&draft, tensor_name(w, use->handle));
    return draft;
}

/* After a sparse access, each read of a variable copies all of it, until that is switched off. */
static const char *write_read(writer *w, const site *at, const plugin_use *use, const char *after)
{
    if (use->variable->sparse && !use->is_handed_out && !w->s->options->atomic_updates) {
        const char *name = use->name;
        plugin_draft draft = access_draft(w, at, use, "DisableCopyOnRead", &name);
        if (after)
            draft_control(&draft, after);
        draft_finish(&draft, &w->out);
        after = name;
    }

    const char *name = use->name;
    plugin_draft draft = access_draft(w, at, use, "ReadVariableOp", &name);
    if (after)
        draft_control(&draft, after);
    draft_number(&draft, "dtype", TF_VALUE_TYPE, use->variable->type);
    draft_finish(&draft, &w->out);
    return name;
}

static const char *write_write(writer *w, const site *at, const plugin_use *use,
                               const plugin_write *write, const char *after)
{
    bool is_ref = use->variable->kind == VARIABLE_REF;
    const char *name = w->s->nodes[write->node].def->name,
               *op = is_ref ? "Assign" : plugin_access_op(write->role);
    plugin_draft draft = access_draft(w, at, use, op, &name);

    draft_input(&draft, place_name(w, at, write->value));
    if (after != at->name || write->value.kind != PLACE_OUTPUT)
        draft_control(&draft, after);
    draft_number(&draft, is_ref ? "T" : "dtype", TF_VALUE_TYPE, use->variable->type);
    if (write->role == ROLE_ASSIGN)
        draft_number(&draft, "validate_shape", TF_VALUE_BOOL, write->checks_shape);
    if (is_ref)
        draft_number(&draft, "use_locking", TF_VALUE_BOOL, true);
    if (write->role == ROLE_ASSIGN) /* Or else the value is copied into a new buffer. */
        draft_number(&draft, "_grappler_relax_allocator_constraints", TF_VALUE_BOOL, true);
    draft_finish(&draft, &w->out);
    return name;
}

static void write_op(writer *w, site *at, const char *begin)
{
    const plugin_body *body = &at->body;
    plugin_draft draft = draft_new(w->s->arena, at->name, PLUGIN_OP, at->device);
    bool *is_input = MEM_NEW(w->s->arena, bool, body->uses.count);

    at->reads = MEM_NEW(w->s->arena, const char *, body->uses.count);
    for (int i = 0; i < body->uses.count; i++)
        if (body->uses.at[i].is_in_place)
            at->reads[i] = tensor_name(w, body->uses.at[i].handle);
        else if (body->uses.at[i].is_read)
            at->reads[i] = write_read(w, at, &body->uses.at[i], begin);
    for (int i = 0; i < body->inputs.count; i++) {
        draft_input(&draft, place_name(w, at, body->inputs.at[i]));
        if (body->inputs.at[i].kind == PLACE_READ)
            is_input[body->inputs.at[i].index] = true;
    }
    for (int i = 0; i < body->uses.count; i++)
        if (at->reads[i] && !is_input[i])
            draft_control(&draft, at->reads[i]);
    if (begin)
        draft_control(&draft, begin);
    draft_types(&draft, "Tin", body->input_types);
    draft_types(&draft, "Tout", body->output_types);
    draft_string(&draft, "body", (wire_bytes){body->graph.data, body->graph.length});
    draft_string(&draft, "options", w->s->options->text);
    if (body->draws.count)
        draft_string(&draft, "seeds",
                     (wire_bytes){(const void *)body->draws.at,
                                  (size_t)body->draws.count * sizeof *body->draws.at});
    if (body->in_place.count)
        draft_ints(&draft, "in_place", body->in_place);
    draft_number(&draft, "loses_updates", TF_VALUE_BOOL, body->loses_updates);
    draft_finish(&draft, &w->out);
}

typedef struct pending_write {
    const plugin_use *use;
    const plugin_write *write;
    const struct pending_write *next; /* Of the same node. */
} pending_write;

/* The writes follow each other as their nodes did, since two handles may name one variable. */
static void write_writes(writer *w, const plugin_cluster *cluster, site *at)
{
    map by_node = {.arena = w->s->arena};

    for (int i = 0; i < at->body.uses.count; i++) {
        const plugin_use *use = &at->body.uses.at[i];
        for (int k = use->writes.count - 1; k >= 0; k--) {
            void **slot = map_slot(&by_node, &use->writes.at[k].node, sizeof(int));
            pending_write pending = {use, &use->writes.at[k], *slot};
            *slot = mem_copy(w->s->arena, &pending, sizeof pending);
        }
    }
    at->done = at->name;
    for (int i = 0; i < cluster->members.count; i++) {
        const pending_write *p = map_get(&by_node, &cluster->members.at[i], sizeof(int));
        for (; p; p = p->next)
            at->done = write_write(w, at, p->use, p->write, at->done);
    }
}

/* A function keeps each of its reads. Nothing need wait for one, and a stand-in that became ready
 * with the cluster's readers would make TensorFlow hand those to another thread. */
static const char *stand_in_follows(const writer *w, const site *at, const plugin_node *n)
{
    if (!w->s->is_function || n->role != ROLE_READ || plugin_is_gather(n->def))
        return at->done;

    const plugin_node *handle = &w->s->nodes[n->def->in[0].node];
    return plugin_is(handle->def, "_Arg") ? handle->def->name : at->done;
}

static void write_stand_in(writer *w, const site *at, int node)
{
    const plugin_node *n = &w->s->nodes[node];

    if (n->fetched) {
        write_relay(w, n->def->name, (tf_edge){node, 0});
    } else if (n->preserved) {
        plugin_draft draft = draft_new(w->s->arena, n->def->name, "NoOp", at->device);
        draft_control(&draft, stand_in_follows(w, at, n));
        draft_finish(&draft, &w->out);
    }
}

/* A session shares kernels by name, so the name stands for all that makes the kernel. */
static const char *name_by_content(const writer *w, const site *at, const char *first)
{
    uint64_t hash[] = {0, ~(uint64_t)at->body.loses_updates};
    wire_bytes options = w->s->options->text;

    for (int i = 0; i < BASE_COUNT(hash); i++) {
        hash[i] = map_hash(first, strlen(first), hash[i]);
        hash[i] =
            map_hash(at->body.in_place.at, (size_t)at->body.in_place.count * sizeof(int), hash[i]);
        hash[i] = map_hash(options.data, options.length, hash[i]);
        hash[i] = map_hash(at->body.graph.data, at->body.graph.length, hash[i]);
    }
    return mem_format(w->s->arena, "spotweld_%016" PRIx64 "%08" PRIx32, hash[0], (uint32_t)hash[1]);
}

static void write_cluster(writer *w, const plugin_cluster *cluster)
{
    site *at = &w->sites[cluster->id];
    const tf_node *first = w->s->nodes[cluster->members.at[0]].def;

    at->body = plugin_make_body(w->s, cluster, at->exports);
    at->name = w->s->clusters.at[cluster->id]->name = name_by_content(w, at, first->name);
    at->device = first->device;
    write_op(w, at, write_begin(w, cluster));
    write_writes(w, cluster, at);
    for (int i = 0; i < cluster->members.count; i++)
        write_stand_in(w, at, cluster->members.at[i]);
}

static void find_exports(writer *w)
{
    for (int i = 0; i < w->s->count; i++) {
        const plugin_node *n = &w->s->nodes[i];
        bool by_cluster = n->cluster && n->role == ROLE_COMPUTE;
        if (n->cluster && n->fetched)
            VEC_PUSH(w->s->arena, &site_of(w, i)->exports, (plugin_export){{i, 0}, false});
        for (int k = 0; k < n->def->input_count; k++) {
            site *at = site_of(w, n->def->in[k].node);
            if (at && at != site_of(w, i))
                VEC_PUSH(w->s->arena, &at->exports, (plugin_export){n->def->in[k], by_cluster});
        }
    }
}

static bool changes_anything(const writer *w)
{
    for (int i = 0; i < w->s->count; i++)
        if (w->s->nodes[i].cluster || w->s->nodes[i].writes_rows ||
            config_to_extend(w, w->s->nodes[i].def) || plugin_find_shortcut(w->s, i).op)
            return true;
    return false;
}

wire_bytes plugin_rewrite(plugin_survey *s, wire_bytes call_config)
{
    writer w = {s, call_config, .out = {.arena = s->arena}};
    wire_field field;

    if (!changes_anything(&w))
        return (wire_bytes){0};
    w.sites = MEM_NEW(s->arena, site, s->clusters.count);
    w.is_used = MEM_NEW(s->arena, bool, s->count);
    find_exports(&w);
    for (int i = 0; i < s->clusters.count; i++)
        write_cluster(&w, s->clusters.at[i]);

    /* Backwards, so that it is known by then whether anything still reads a constant. */
    for (int i = s->count - 1; i >= 0; i--) {
        int node = s->order.at[i];
        const plugin_node *n = &s->nodes[node];
        if (n->cluster || (n->role == ROLE_CONSTANT && !n->preserved && !w.is_used[node]))
            continue;

        plugin_shortcut shortcut = plugin_find_shortcut(s, node);
        if (shortcut.op)
            write_shortcut(&w, n->def, shortcut);
        else
            write_outside(&w, n);
    }
    for (wire_bytes rest = s->graph->raw; wire_next(&rest, &field);)
        if (field.number != TF_GRAPH_NODE)
            mem_text_add(&w.out, field.raw.data, field.raw.length);
    return (wire_bytes){w.out.data, w.out.length};
}
