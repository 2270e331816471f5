#include "import/tensorflow/calls.h"
#include "import/tensorflow/flow.h"
#include "import/tensorflow/marks.h"

#include <string.h>

/* What is known about one of TensorFlow's nodes. */
typedef struct {
    ir_nodes results; /* A node without outputs has one, for control edges to name. */
    int inputs_seen;
    bool is_open, is_done;
    bool is_needed;        /* By a data or a control edge. */
    bool has_other_reader; /* Than a Reshape that takes it as its tensor. */
} entry;

typedef struct {
    ir_graph *g;
    mem_arena *arena;
    const tf_graph *graph;
    entry *entries;
    const ir_origin *origins;
    bool is_function; /* It runs only what its results, its control outputs and its effects need. */
    bool is_xla;
} importer;

static bool is_op(const tf_node *node, const char *op)
{
    return strcmp(node->op, op) == 0;
}

bool tf_is_string_const(const tf_node *node)
{
    return is_op(node, "Const") && tf_int(node, "dtype", 0) == TF_TYPE_STRING;
}

static const tf_row *row_of(const tf_node *node)
{
    return tf_find_row(node->op, strlen(node->op));
}

/* Only Assert takes strings: its attribute T has the types of all inputs but the first. */
static bool has_computed_string(const tf_graph *graph, const tf_node *node)
{
    const tf_attr *types = tf_find_attr(node, "T");
    for (int i = 1; types && types->kind == TF_ATTR_TYPE && i <= types->count; i++)
        if (i < node->input_count && types->ints[i - 1] == TF_TYPE_STRING &&
            !tf_is_string_const(&graph->nodes.at[node->in[i].node]))
            return true;
    return false;
}

bool tf_supports(mem_arena *arena, const tf_graph *graph, const tf_node *node, tf_support *support,
                 const char **reason)
{
    const tf_flow_row *flow = tf_find_flow_row(node);
    if (flow) {
        *reason = tf_refuse_flow(arena, flow, graph, node, 0, support);
        return !*reason;
    }

    const tf_row *row = row_of(node);
    *reason = row ? tf_refuse_attrs(arena, row, node) : "the engine lacks this op";
    if (!*reason && has_computed_string(graph, node))
        *reason = "it reads a string that is not a constant";
    if (!row || *reason)
        return false;
    tf_work work = row->tags && tf_is_channels_first(node) ? TF_WORK_HEAVY : row->work;
    *support = (tf_support){work, ops_table[row->op].traits & OP_EFFECT, (int)row->variables};
    support->output_count = tf_output_dtypes(arena, row, node, &support->outputs);
    return true;
}

const ir_node *tf_emit(tf_site *s)
{
    if (s->row->op == OP_IDENTITY && s->in.count == 1 && s->control.count == 0)
        return s->in.at[0];
    return ir_emit(s->g, &(ir_node){.op = &ops_table[s->row->op],
                                    .input_count = s->in.count,
                                    .control_count = s->control.count,
                                    .attr_count = s->attrs.count,
                                    .in = s->in.at,
                                    .control = s->control.at,
                                    .attrs = s->attrs.at});
}

static _Noreturn void reject(const tf_node *node, sw_status status, const char *why)
{
    error_raise(status, "%s (%s): %s", node->name, node->op, why);
}

static const ir_node *value_of(const importer *im, const tf_node *reader, tf_edge edge)
{
    const ir_nodes *results = &im->entries[edge.node].results;
    if (edge.port < 0 || edge.port >= results->count || results->at[edge.port]->dtype == IR_NONE)
        reject(reader, SW_INVALID_ARGUMENT, "it reads an output that does not exist");
    return results->at[edge.port];
}

/* A string has no value here, but what it waits for, its reader waits for. */
static tf_site site_of(importer *im, const tf_node *node)
{
    tf_site s = {im->g, im->graph, node};
    for (int i = 0; i < node->input_count + node->control_count; i++) {
        tf_edge edge = node->in[i];
        const ir_nodes *results = &im->entries[edge.node].results;
        if (i < node->input_count && !tf_is_string_const(&im->graph->nodes.at[edge.node]))
            VEC_PUSH(im->arena, &s.in, value_of(im, node, edge));
        else if (results->count > 0)
            VEC_PUSH(im->arena, &s.control, results->at[0]);
    }
    return s;
}

/* Grappler's fused ops count as the op with which they start. */
static const char *plain_name(const tf_row *row)
{
    static const char prefix[] = "_Fused";

    return row->name + (strncmp(row->name, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0);
}

static const ir_node *import_output(importer *im, const tf_site *whole, const tf_support *support,
                                    int result)
{
    tf_site s = *whole;
    im->g->origin.op = plain_name(s.row);
    s.result = result;
    s.dtype = support->output_count ? support->outputs[result] : IR_NONE;
    s.in = (ir_nodes){0};
    for (int i = 0; i < whole->in.count; i++)
        VEC_PUSH(im->arena, &s.in, tf_tag(whole, "in", i, whole->in.at[i]));
    s.attrs = tf_map_attrs(im->arena, s.row, s.node);
    if (ops_table[s.row->op].dtype == ops_dtype_attr)
        VEC_PUSH(im->arena, &s.attrs, IR_DTYPE("dtype", s.dtype));
    if (support->output_count > 1 && s.row->import != tf_import_each)
        VEC_PUSH(im->arena, &s.attrs, IR_INT("result", result));
    if (im->is_xla && (s.row->op == OP_MEAN || s.row->op == OP_NORM))
        VEC_PUSH(im->arena, &s.attrs, IR_INT("wide", 1));

    const ir_node *value = s.row->import ? s.row->import(&s) : tf_emit(&s);
    if (value->dtype != s.dtype)
        reject(s.node, SW_INVALID_ARGUMENT, "its inputs do not have the types that it declares");
    return tf_tag(&s, "out", result, value);
}

static void import_node(importer *im, int index)
{
    const tf_node *node = &im->graph->nodes.at[index];
    entry *e = &im->entries[index];
    if (is_op(node, "_Arg"))
        return;
    im->g->origin = im->origins[index];
    tf_site s = site_of(im, node);
    if (is_op(node, "_Retval") || is_op(node, "_Return") || tf_is_string_const(node)) {
        s.row = tf_find_row("NoOp", strlen("NoOp"));
        s.in.count = 0;
        if (s.control.count > 0)
            VEC_PUSH(im->arena, &e->results, tf_emit(&s));
        if (s.control.count > 0 && !e->is_needed)
            VEC_PUSH(im->arena, &im->g->effects, e->results.at[0]);
        return;
    }

    const import_mapping *mapping = tf_find_mapping(im->graph, node);
    if (mapping) {
        e->results = tf_import_mapped(mapping, &s);
        return;
    }

    tf_support support;
    const char *reason;
    if (!tf_supports(im->arena, im->graph, node, &support, &reason))
        reject(node, SW_UNSUPPORTED, reason);

    const tf_flow_row *flow = tf_find_flow_row(node);
    bool is_root = !e->is_needed && !im->is_function;
    if (flow) {
        e->results = tf_import_flow(flow, &s, &support, im->is_xla);
        if (is_root && e->results.count > 0)
            VEC_PUSH(im->arena, &im->g->effects, e->results.at[0]);
        return;
    }
    s.row = row_of(node);
    s.is_only_reshaped = !e->has_other_reader;
    for (int i = 0; i == 0 || i < support.output_count; i++)
        VEC_PUSH(im->arena, &e->results, import_output(im, &s, &support, i));

    /* TensorFlow computes all inputs of an IdentityN, whichever of its outputs are read. */
    bool runs_whole = s.row->import == tf_import_each && e->results.count > 1 && !im->is_function;
    for (int i = 0; i < e->results.count; i++)
        if (runs_whole || (i == 0 && (support.has_effect || is_root)))
            VEC_PUSH(im->arena, &im->g->effects, e->results.at[i]);
}

/* Depth first, with a stack of its own: a training step is thousands of nodes deep. */
static void import_with_inputs(importer *im, int *stack, int root)
{
    int depth = 0;
    stack[depth++] = root;
    while (depth > 0) {
        int index = stack[depth - 1];
        const tf_node *node = &im->graph->nodes.at[index];
        entry *e = &im->entries[index];
        e->is_open = true;
        if (e->inputs_seen == node->input_count + node->control_count) {
            import_node(im, index);
            e->is_done = true;
            depth--;
            continue;
        }
        int input = node->in[e->inputs_seen++].node;
        if (!im->entries[input].is_open)
            stack[depth++] = input;
        else if (!im->entries[input].is_done)
            reject(node, SW_INVALID_ARGUMENT, "it lies on a cycle");
    }
}

/* The places of the nodes with that op, by their attribute `index`. Returns their number. */
static int by_index(importer *im, const char *op, const int **places)
{
    int count = 0;
    for (int i = 0; i < im->graph->nodes.count; i++)
        count += is_op(&im->graph->nodes.at[i], op);
    int *found = MEM_NEW(im->arena, int, count);
    bool *is_taken = MEM_NEW(im->arena, bool, count);
    for (int i = 0; i < im->graph->nodes.count; i++) {
        const tf_node *node = &im->graph->nodes.at[i];
        if (!is_op(node, op))
            continue;
        int64_t index = tf_int(node, "index", 0);
        if (index < 0 || index >= count || is_taken[index])
            reject(node, SW_INVALID_ARGUMENT, "its index is out of range or repeated");
        is_taken[index] = true;
        found[index] = i;
    }
    *places = found;
    return count;
}

static void import_argument(importer *im, int index)
{
    const tf_node *node = &im->graph->nodes.at[index];
    ir_dtype dtype = tf_to_dtype(tf_int(node, "T", 0));
    if (dtype == IR_NONE)
        reject(node, SW_UNSUPPORTED, "the engine lacks its type");
    int64_t dims[IR_MAX_RANK] = {0};
    int rank = IR_UNKNOWN;
    const tf_attr *shapes = tf_find_attr(node, "_output_shapes");
    if (shapes && shapes->kind == TF_ATTR_SHAPE && shapes->count == 1)
        rank = tf_read_shape(shapes->bytes[0], dims);
    im->g->origin = im->origins[index];
    const ir_node *input = ops_input(im->g, dtype, rank > IR_MAX_RANK ? IR_UNKNOWN : rank, dims,
                                     tf_int(node, "_spotweld_stable", 0));
    VEC_PUSH(im->arena, &im->entries[index].results, input);
}

static void note_readers(importer *im)
{
    for (int i = 0; i < im->graph->nodes.count; i++) {
        const tf_node *node = &im->graph->nodes.at[i];
        for (int k = 0; k < node->input_count + node->control_count; k++) {
            entry *source = &im->entries[node->in[k].node];
            source->is_needed = true;
            source->has_other_reader |= k < node->input_count && (k > 0 || !is_op(node, "Reshape"));
        }
    }
}

/* Once the arguments have their values. Returns the results. */
static ir_nodes import_nodes(importer *im)
{
    const tf_graph *graph = im->graph;
    int *stack = MEM_NEW(im->arena, int, graph->nodes.count);
    note_readers(im);
    for (int i = 0; i < graph->nodes.count; i++)
        if (!im->entries[i].is_done)
            import_with_inputs(im, stack, i);

    ir_nodes results = {0};
    const int *places;
    int count = by_index(im, "_Retval", &places);
    for (int i = 0; i < count; i++) {
        const tf_node *node = &graph->nodes.at[places[i]];
        if (node->input_count != 1)
            reject(node, SW_INVALID_ARGUMENT, "it must have one input");
        VEC_PUSH(im->arena, &results, value_of(im, node, node->in[0]));
    }
    return results;
}

ir_nodes tf_import_function(ir_graph *g, const tf_graph *function, const ir_nodes *arguments,
                            bool is_xla)
{
    importer im = {g, g->context->scratch, function, .is_function = true, .is_xla = is_xla};
    ir_origin caller = g->origin;
    im.entries = MEM_NEW(im.arena, entry, function->nodes.count);
    im.origins = tf_find_origins(im.arena, function, caller);

    const int *places;
    int count = by_index(&im, "_Arg", &places);
    if (count != arguments->count)
        error_raise(SW_INVALID_ARGUMENT, "%s: its function takes %d arguments, not %d", caller.name,
                    count, arguments->count);
    for (int i = 0; i < count; i++)
        VEC_PUSH(im.arena, &im.entries[places[i]].results, arguments->at[i]);

    ir_nodes results = import_nodes(&im);
    g->origin = caller;
    return results;
}

ir_graph *tf_import(ir_context *context, const tf_graph *graph)
{
    importer im = {ir_graph_new(context, false), context->scratch, graph};
    im.entries = MEM_NEW(im.arena, entry, graph->nodes.count);
    im.origins = tf_find_origins(im.arena, graph, (ir_origin){0});

    const int *places;
    int count = by_index(&im, "_Arg", &places);
    for (int i = 0; i < count; i++)
        import_argument(&im, places[i]);
    im.g->outputs = import_nodes(&im);
    return im.g;
}
