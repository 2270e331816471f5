#include "import/tensorflow/flatten.h"

#include "import/tensorflow/blocks.h"
#include "import/tensorflow/calls.h"
#include "import/tensorflow/flow.h"
#include "import/tensorflow/frames.h"
#include "import/tensorflow/marks.h"

#include <string.h>

/* The nodes that a graph may have once its calls are expanded: these, and one for each few bytes.
 */
enum { FREE_NODES = 1 << 18, BYTES_PER_NODE = 2, LONGEST_NAME = 400 };

typedef struct {
    tf_sheet *sheet; /* That it was written on. It holds until that is closed. */
    tf_values outputs;
    int inputs_seen;
    bool is_open;
    bool is_copy; /* Then its one value stands for all its outputs. */
} entry;

/* One run of a function. */
typedef struct {
    tf_store *store;
    tf_pad *pad;
    const tf_graph *graph;
    tf_frames frames;
    entry *entries;
    tf_ints stack;
    int depth;
    const char *prefix;    /* Of names, if the caller's has marks. */
    const tf_node *marked; /* The innermost caller with marks. */
} run;

static void need(run *r, tf_sheet *sheet, int index);
static tf_values call(run *caller, tf_sheet *sheet, const tf_node *node, wire_bytes name,
                      tf_values arguments);

static const tf_node *node_at(const run *r, int index)
{
    return &r->graph->nodes.at[index];
}

static _Noreturn void reject(const tf_node *node, sw_status status, const char *why)
{
    error_raise(status, "%.200s (%.100s): %s", node->name, node->op, why);
}

static bool is_done(const run *r, int index)
{
    return r->entries[index].sheet && !r->entries[index].sheet->is_closed;
}

static void define(run *r, tf_sheet *sheet, int index, tf_values outputs)
{
    r->entries[index] = (entry){sheet, outputs, .is_open = r->entries[index].is_open};
}

static void define_one(run *r, tf_sheet *sheet, int index, tf_value value)
{
    define(r, sheet, index, (tf_values){mem_copy(r->pad->arena, &value, sizeof value), 1, 1});
}

static tf_value value_of(const run *r, const tf_node *reader, tf_edge edge)
{
    const entry *e = &r->entries[edge.node];
    bool is_any = e->is_copy || (tf_is_switch(node_at(r, edge.node)) && e->outputs.count);

    if (!is_done(r, edge.node) || edge.port < 0 || (!is_any && edge.port >= e->outputs.count))
        reject(reader, SW_INVALID_ARGUMENT, "it reads an output that does not exist");

    tf_value value = e->outputs.at[is_any ? 0 : edge.port];
    value.edge.port += e->is_copy ? edge.port : 0;
    return value;
}

static tf_value compute(run *r, tf_sheet *sheet, const tf_node *reader, tf_edge edge)
{
    need(r, sheet, edge.node);
    return value_of(r, reader, edge);
}

static void name_after(const run *r, const tf_node *node)
{
    r->pad->name = r->prefix ? mem_format(r->pad->arena, "%.*s/%.*s", LONGEST_NAME, r->prefix,
                                          LONGEST_NAME, node->name)
                             : node->name;
    r->pad->marked = r->marked;
    tf_spend(r->pad, (int64_t)strlen(r->pad->name) / LONGEST_NAME);
}

static void go_deeper(run *r, const tf_node *node)
{
    if (++r->depth > TF_DEEPEST_NEST)
        error_raise(SW_UNSUPPORTED, "%.200s (%.100s): calls, loops and branches nest over %d deep",
                    node->name, node->op, TF_DEEPEST_NEST);
}

/* TensorFlow counts these as stateful, so a function waits for them although they change nothing.
 */
static bool only_reads(const tf_node *node)
{
    return tf_is(node, "LookupTableFindV2") || tf_is(node, "LookupTableSizeV2");
}

/* An op that we do not know may be there for an effect, so it is kept, to be refused. */
static void await(run *r, tf_sheet *sheet, int index)
{
    const tf_node *node = node_at(r, index);

    need(r, sheet, index);
    if (r->entries[index].is_copy && !tf_find_row(node->op, strlen(node->op)) &&
        !tf_find_flow_row(node) && !only_reads(node))
        tf_add_effect(sheet, r->entries[index].outputs.at[0]);
}

/* Loops and branches with functions. */

typedef struct {
    run *r;
    const tf_node *node;
    const tf_unit *unit;
    tf_values arguments;
} site;

static tf_values call_attr(const site *s, tf_sheet *sheet, const char *attr, int i,
                           tf_values arguments)
{
    tf_values results = call(s->r, sheet, s->node, tf_function_name(s->node, attr, i), arguments);

    name_after(s->r, s->node);
    return results;
}

static tf_values call_loop_part(void *state, tf_sheet *sheet, int part, tf_values states)
{
    return call_attr(state, sheet, part == TF_LOOP_TEST ? "cond" : "body", 0, states);
}

static tf_values call_way(void *state, tf_sheet *sheet, int way, tf_values none)
{
    const site *s = state;

    if (strstr(s->node->op, "Case"))
        return call_attr(s, sheet, "branches", way, s->arguments);
    return call_attr(s, sheet, way ? "then_branch" : "else_branch", 0, s->arguments);
}

static bool is_either(const tf_node *node, const char *op)
{
    static const char prefix[] = "Stateless";

    return !strcmp(node->op + (strncmp(node->op, prefix, strlen(prefix)) ? 0 : strlen(prefix)), op);
}

static bool write_functional(run *r, tf_sheet *sheet, const tf_node *node, tf_values in,
                             tf_values *outputs)
{
    const tf_attr *branches = tf_find_attr(node, "branches");
    wire_bytes op = {node->op, strlen(node->op)};
    site s = {r, node};

    if (in.count)
        s.arguments = (tf_values){in.at + 1, in.count - 1};
    if (tf_is(node, "PartitionedCall") || tf_is(node, "StatefulPartitionedCall"))
        *outputs = call(r, sheet, node, tf_function_name(node, "f", 0), in);
    else if (tf_function_bytes(r->graph, op).length)
        *outputs = call(r, sheet, node, op, in);
    else if (is_either(node, "While"))
        *outputs = tf_write_loop(sheet, in, call_loop_part, &s);
    else if (is_either(node, "If") && in.count)
        *outputs = tf_write_branch(sheet, in.at[0], TF_IF, call_way, &s);
    else if (is_either(node, "Case") && in.count && branches && branches->count)
        *outputs = tf_write_branch(sheet, in.at[0], branches->count, call_way, &s);
    else
        return false;
    return true;
}

/* Loops and branches as frames. */

static tf_values walk_loop_part(void *state, tf_sheet *sheet, int part, tf_values states)
{
    const site *s = state;
    const tf_ints *merges = &s->unit->merges;
    tf_values results = {0};

    for (int i = 0; i < merges->count; i++)
        define_one(s->r, sheet, merges->at[i], states.at[i]);
    s->unit->arms->is_running = true;
    for (int i = 0; i < (part == TF_LOOP_TEST ? 1 : merges->count); i++) {
        tf_edge edge =
            part == TF_LOOP_TEST ? (tf_edge){s->unit->pivot} : node_at(s->r, merges->at[i])->in[1];
        tf_value value = tf_settle(sheet, compute(s->r, sheet, s->node, edge));
        VEC_PUSH(s->r->pad->arena, &results, value);
    }
    s->unit->arms->is_running = false;
    name_after(s->r, s->node);
    return results;
}

static void write_loop_unit(site *s, tf_sheet *sheet)
{
    run *r = s->r;
    const tf_unit *unit = s->unit;
    tf_values states = {0};

    for (int i = 0; i < unit->merges.count; i++) {
        const tf_node *enter = node_at(r, node_at(r, unit->merges.at[i])->in[0].node);
        if (!enter->input_count)
            reject(enter, SW_INVALID_ARGUMENT, "it has no input");

        tf_value first = value_of(r, enter, enter->in[0]);
        VEC_PUSH(r->pad->arena, &states, first);
    }
    states = tf_write_loop(sheet, states, walk_loop_part, s);
    for (int i = 0; i < unit->closers.count; i++) {
        const tf_node *exit = node_at(r, unit->closers.at[i]), *gate = node_at(r, exit->in[0].node);
        int k = tf_is_switch(gate) && gate->input_count ? 0 : unit->merges.count;
        while (k < unit->merges.count && unit->merges.at[k] != gate->in[0].node)
            k++;
        tf_spend(r->pad, k / 1024);
        if (k == unit->merges.count)
            reject(exit, SW_UNSUPPORTED, "it gives no state of its loop");
        define_one(r, sheet, unit->closers.at[i], states.at[k]);
    }
}

static tf_values walk_way(void *state, tf_sheet *sheet, int way, tf_values none)
{
    const site *s = state;
    tf_arm *arm = &s->unit->arms[way];
    tf_values results = {0};

    arm->is_running = true;
    for (int i = 0; i < s->unit->closers.count; i++) {
        const tf_node *merge = node_at(s->r, s->unit->closers.at[i]);
        for (int k = 0; k < merge->input_count + merge->control_count; k++) {
            if (tf_arm_of_edge(&s->r->frames, merge->in[k]) != arm)
                continue;
            if (k >= merge->input_count) {
                await(s->r, sheet, merge->in[k].node);
                continue;
            }

            tf_value value = tf_settle(sheet, compute(s->r, sheet, merge, merge->in[k]));
            VEC_PUSH(s->r->pad->arena, &results, value);
        }
    }
    arm->is_running = false;
    name_after(s->r, s->node);
    return results;
}

static void write_unit(run *r, tf_sheet *sheet, const tf_node *closer, const tf_unit *unit)
{
    site s = {r, closer, unit};

    if (unit->pivot < 0)
        reject(closer, SW_INVALID_ARGUMENT, "its loop or branch has no condition");
    go_deeper(r, closer);
    if (unit->arms->ways) {
        const tf_node *pivot = node_at(r, unit->pivot);
        tf_values results =
            tf_write_branch(sheet, value_of(r, pivot, pivot->in[1]),
                            tf_is(pivot, "_SwitchN") ? unit->arms->ways : TF_IF, walk_way, &s);
        if (results.count != unit->closers.count)
            reject(closer, SW_INVALID_ARGUMENT, "it lacks an input for a way of its branch");
        for (int i = 0; i < results.count; i++)
            define_one(r, sheet, unit->closers.at[i], results.at[i]);
    } else {
        write_loop_unit(&s, sheet);
    }
    r->depth--;
}

/* Single nodes. */

/* The number of first inputs that are the node's outputs, or -1. An Identity of a ref shares the
 * variable's memory, so it too has the value of the moment at which it is read. Nothing prints. */
static int inputs_passed_on(const run *r, int index)
{
    static const char *const ops[] = {"Identity", "RefIdentity", "LoopCond", "Print",
                                      "PlaceholderWithDefault"};
    const tf_node *node = node_at(r, index);
    bool is_first = tf_is_switch(node) || tf_is_enter(node) || tf_is_back_edge(node);

    if (tf_is(node, "IdentityN") || tf_is(node, "_Retval"))
        return node->input_count;
    if (tf_is(node, "NoOp") || tf_is(node, "_Return") || tf_is(node, "PrintV2"))
        return 0;
    for (int i = 0; i < BASE_COUNT(ops); i++)
        is_first |= tf_is(node, ops[i]);
    return is_first && node->input_count ? 1 : -1;
}

static void write_copy(run *r, tf_sheet *sheet, int index, tf_values in)
{
    const tf_node *node = node_at(r, index);
    const tf_row *row = tf_find_row(node->op, strlen(node->op));
    tf_value copy = tf_write(sheet, node->op, in.count, in.at, node->attr_count, node->attrs);

    if (row && row->repeat)
        tf_spend(r->pad, tf_int(node, row->repeat, 0));
    if (row && ops_table[row->op].traits & OP_EFFECT)
        tf_add_effect(sheet, copy);
    define_one(r, sheet, index, copy);
    r->entries[index].is_copy = true;
}

static void write_node(run *r, tf_sheet *sheet, int index)
{
    const tf_node *node = node_at(r, index);
    const struct tf_spot *spot = &r->frames.spots[index];
    tf_values in = {0}, outputs = {0};

    if (spot->arm && !spot->arm->is_running)
        reject(node, SW_INVALID_ARGUMENT, "it lies inside a loop or a branch, but is used outside");
    if (r->entries[index].sheet && r->entries[index].sheet->block != sheet->block &&
        (tf_changes_state(node) || tf_is(node, "StatefulPartitionedCall")))
        reject(node, SW_UNSUPPORTED, "it has state, and two branches share it");
    name_after(r, node);
    tf_spend(r->pad, (node->input_count + node->control_count) / 4);
    if (spot->unit) {
        write_unit(r, sheet, node, spot->unit);
        return;
    }
    for (int i = 0; i < node->control_count; i++)
        await(r, sheet, node->in[node->input_count + i].node);
    for (int i = 0; i < node->input_count; i++) {
        tf_value value = value_of(r, node, node->in[i]);
        VEC_PUSH(r->pad->arena, &in, value);
    }

    int passed = inputs_passed_on(r, index);
    if (passed >= 0)
        define(r, sheet, index, (tf_values){in.at, passed, passed});
    else if (!tf_find_mapping(r->graph, node) &&
             (write_functional(r, sheet, node, in, &outputs) ||
              tf_write_stateful(r->store, sheet, node, in.at, &outputs)))
        define(r, sheet, index, outputs);
    else
        write_copy(r, sheet, index, in);
}

/* Depth first, with a stack of its own. A loop or a branch starts once all its inputs are there. */
static void need(run *r, tf_sheet *sheet, int root)
{
    int base = r->stack.count;

    for (int next = root; next >= 0 || r->stack.count > base;) {
        if (next >= 0 && !is_done(r, next)) {
            tf_unit *unit = r->frames.spots[next].unit;
            if (r->entries[next].is_open)
                reject(node_at(r, next), SW_INVALID_ARGUMENT, "it lies on a cycle");
            if (unit && !unit->inputs.count)
                tf_spend(r->pad, tf_trace_unit(&r->frames, unit) / 16);
            r->entries[next].is_open = true;
            r->entries[next].inputs_seen = 0;
            VEC_PUSH(r->pad->arena, &r->stack, next);
        }
        next = -1;
        if (r->stack.count == base)
            return;

        int index = r->stack.at[r->stack.count - 1];
        const tf_node *node = node_at(r, index);
        const tf_unit *unit = r->frames.spots[index].unit;
        tf_edges edges =
            unit ? unit->inputs : (tf_edges){node->in, node->input_count + node->control_count};
        if (r->entries[index].inputs_seen < edges.count) {
            next = edges.at[r->entries[index].inputs_seen++].node;
            continue;
        }
        tf_spend(r->pad, 1);
        write_node(r, sheet, index);
        r->entries[index].is_open = false;
        r->stack.count--;
    }
}

/* Functions. */

/* In a function TensorFlow runs these even if nothing waits for them. */
static bool always_runs(const tf_node *node)
{
    static const char *const ops[] = {"Assert", "StatefulPartitionedCall", "While", "If", "Case"};

    for (int i = 0; i < BASE_COUNT(ops); i++)
        if (tf_is(node, ops[i]))
            return true;
    return tf_changes_state(node) && !strstr(node->op, "Random");
}

/* r has the fields up to `graph`, and those from `depth` on. */
static tf_values run_function(run *r, tf_sheet *sheet, tf_values arguments, bool is_called)
{
    mem_arena *arena = r->pad->arena;
    tf_values results = {0};
    tf_edges roots = {0};
    int given = 0;

    tf_spend(r->pad, 1 + r->graph->nodes.count / 4);
    r->entries = MEM_NEW(arena, entry, r->graph->nodes.count);
    for (int i = 0; i < r->graph->nodes.count; i++) {
        const tf_node *node = node_at(r, i);
        bool is_added = !node->raw.data;
        if (is_added && tf_is(node, "_Arg") && given++ < arguments.count)
            define_one(r, sheet, i, arguments.at[given - 1]);
        else if (is_added ? !tf_is(node, "_Arg") : is_called && always_runs(node))
            VEC_PUSH(arena, &roots, (tf_edge){i});
        else if (!is_added && (tf_is(node, "_Arg") || tf_is(node, "_Retval")))
            reject(node, SW_INVALID_ARGUMENT, "a saved graph cannot have this op");
    }
    if (given != arguments.count)
        error_raise(SW_INVALID_ARGUMENT, "%.200s: its function takes %d arguments, not %d",
                    r->pad->name, given, arguments.count);
    r->frames = tf_find_frames(arena, r->graph, roots);
    for (int i = 0; i < roots.count; i++) {
        const tf_node *node = node_at(r, roots.at[i].node);
        if (!node->raw.data || !r->frames.spots[roots.at[i].node].arm)
            need(r, sheet, roots.at[i].node);
        if (tf_is(node, "_Retval"))
            VEC_PUSH(arena, &results, r->entries[roots.at[i].node].outputs.at[0]);
    }
    return results;
}

static tf_values call(run *caller, tf_sheet *sheet, const tf_node *node, wire_bytes name,
                      tf_values arguments)
{
    run r = {caller->store,
             caller->pad,
             tf_find_function(caller->graph, name),
             .depth = caller->depth,
             .prefix = caller->prefix,
             .marked = caller->marked};

    if (!r.graph)
        reject(node, SW_INVALID_ARGUMENT, "its function is not in the library");
    go_deeper(&r, node);
    if (tf_marks(node)) {
        r.prefix = caller->pad->name;
        r.marked = node;
    }
    return run_function(&r, sheet, arguments, true);
}

/* The graph with an `_Arg` in place of each feed, and nodes that end it as a function's do. */
static const tf_graph *as_function(mem_arena *arena, const tf_graph *graph,
                                   const tf_request *request)
{
    tf_graph *function = mem_copy(arena, graph, sizeof *graph);
    int count = graph->nodes.count, *places = MEM_NEW(arena, int, request->feeds.count);
    map fed = {arena};

    function->nodes.at = mem_copy(arena, graph->nodes.at, (size_t)count * sizeof(tf_node));
    function->nodes.capacity = count;
    for (int i = 0; i < request->feeds.count; i++) {
        tf_edge edge = request->feeds.at[i], awaited = {edge.node, TF_CONTROL};
        const tf_node *node = &graph->nodes.at[edge.node];
        places[i] = count + i;
        *map_slot(&fed, &edge, sizeof edge) = &places[i];
        if (!strncmp(node->op, "Placeholder", strlen("Placeholder")))
            *map_slot(&fed, &awaited, sizeof awaited) = &places[i];
        VEC_PUSH(arena, &function->nodes, tf_argument(arena, node->name, i));
    }
    for (int i = 0; i < request->fetches.count; i++) {
        tf_edge edge = request->fetches.at[i];
        VEC_PUSH(arena, &function->nodes,
                 tf_result(arena, graph->nodes.at[edge.node].name, i, edge));
    }
    VEC_PUSH(arena, &function->nodes,
             (tf_node){"return", "_Return", "", .control_count = request->targets.count,
                       .in = request->targets.at});
    for (tf_node *n = function->nodes.at; n < function->nodes.at + function->nodes.count; n++) {
        n->in = mem_copy(arena, n->in, (size_t)(n->input_count + n->control_count) * sizeof *n->in);
        for (tf_edge *edge = n->in; edge < n->in + n->input_count + n->control_count; edge++) {
            const int *place = map_get(&fed, edge, sizeof *edge);
            if (place)
                *edge = (tf_edge){*place, edge->port < 0 ? TF_CONTROL : 0};
        }
    }
    return function;
}

tf_sheet *tf_start_graph(mem_arena *arena, const import_source *source, int feed_count)
{
    tf_pad pad = {arena, .library.source = source, .name = "the graph",
                  .budget = FREE_NODES + (int64_t)(source->bytes.length / BYTES_PER_NODE)};
    tf_block *block = tf_block_new(mem_copy(arena, &pad, sizeof pad), NULL);

    for (int i = 0; i < feed_count; i++)
        tf_add_argument(block, (tf_value){0});
    return tf_sheet_new(block);
}

void tf_flatten(tf_store *store, tf_sheet *sheet, const tf_graph *graph, const tf_request *request)
{
    tf_pad *pad = sheet->block->pad;
    run r = {store, pad, as_function(pad->arena, graph, request)};
    tf_values feeds = {0};

    for (int i = 0; i < request->feeds.count; i++) {
        tf_value feed = tf_get_argument(sheet, i);
        VEC_PUSH(pad->arena, &feeds, feed);
    }

    tf_values results = run_function(&r, sheet, feeds, false);
    for (int i = 0; i < results.count; i++) {
        if (results.at[i].array || (results.at[i].variable && !results.at[i].variable->is_ref))
            reject(&graph->nodes.at[request->fetches.at[i].node], SW_UNSUPPORTED,
                   "it is an output, but no tensor");
        tf_add_result(sheet, results.at[i]);
    }
}
