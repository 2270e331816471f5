#include "import/tensorflow/flow.h"

#include "import/tensorflow/calls.h"

#include <string.h>

enum { DEEPEST_FUNCTION = 32 };

typedef struct {
    const tf_flow_row *row;
    tf_site *site;
    const tf_support *support;
    bool is_xla;
    ir_graph *g;
    mem_arena *arena;
    ir_nodes in, results;
} job;

struct tf_flow_row {
    const char *name;
    ops_id op;
    void (*import)(job *j);
    const char *outputs[2];   /* A dtype's name, or an attribute with a type or a list of them. */
    const char *functions[2]; /* Attributes. */
    const char *variants;     /* If this attribute has none, the op has a row in the main table. */
    int64_t copies;           /* Of its one type of output, if it is a loop of products. */
};

static ir_dtype dtype_of(int64_t type)
{
    return type == TF_TYPE_VARIANT ? IR_LIST : tf_to_dtype(type);
}

static _Noreturn void reject(const job *j, const char *why)
{
    error_raise(SW_INVALID_ARGUMENT, "%s (%s): %s", j->site->node->name, j->site->node->op, why);
}

static const ir_node *input(const job *j, int i)
{
    if (i >= j->in.count)
        reject(j, "it has too few inputs");
    return j->in.at[i];
}

static void add_result(job *j, const ir_node *value)
{
    VEC_PUSH(j->arena, &j->results, value);
}

static const ir_node *number(const job *j, int64_t value)
{
    return ops_integer(j->g, IR_I32, value);
}

/* Functions. */

static const tf_graph *function_of(const job *j, int attr, int i)
{
    const tf_site *s = j->site;

    return tf_find_function(s->graph, tf_function_name(s->node, j->row->functions[attr], i));
}

static ir_nodes without_first(const ir_nodes *nodes)
{
    return (ir_nodes){nodes->at + 1, nodes->count - 1};
}

/* With inputs like the node's. */
static ir_graph *start_graph(const job *j)
{
    ir_graph *g = ir_graph_new(j->g->context, false);

    g->origin = j->g->origin;
    for (int i = 0; i < j->in.count; i++)
        ops_input(g, j->in.at[i]->dtype, IR_UNKNOWN, NULL, false);
    return g;
}

static void add_results_of(job *j, int first, int count, const ir_attr *graphs)
{
    const ir_node *n = ops_emit(j->g, j->row->op, j->in.count, j->in.at, count, graphs);

    if (j->support->has_effect)
        VEC_PUSH(j->arena, &j->g->effects, n);
    for (int i = first; i < graphs->graph->outputs.count; i++)
        add_result(j, ops_emit(j->g, OP_RESULT, 1, &n, 1, &IR_INT("index", i)));
}

static void import_inline(job *j)
{
    bool is_xla = j->is_xla || tf_int(j->site->node, "_spotweld_xla", 0);

    j->results = tf_import_function(j->g, function_of(j, 0, 0), &j->in, is_xla);
}

/* The condition's result, and then the states. */
static ir_nodes with_condition(const job *j, ir_graph *g, const ir_nodes *states)
{
    ir_nodes all = tf_import_function(g, function_of(j, 0, 0), states, j->is_xla);

    if (all.count != 1)
        reject(j, "its condition must have one result");
    for (int i = 0; i < states->count; i++)
        VEC_PUSH(j->arena, &all, states->at[i]);
    return all;
}

/* The condition is computed before the loop, and again at the end of its body. */
static void import_while(job *j)
{
    j->in = with_condition(j, j->g, &j->site->in);

    ir_graph *body = start_graph(j);
    ir_nodes states = without_first(&body->inputs);
    states = tf_import_function(body, function_of(j, 1, 0), &states, j->is_xla);
    body->outputs = with_condition(j, body, &states);
    add_results_of(j, 1, 1, &(ir_attr){"body", IR_ATTR_GRAPH, .graph = body});
}

static ir_attr import_branch(const job *j, const char *name, const tf_graph *function)
{
    input(j, 0);

    ir_graph *g = start_graph(j);
    ir_nodes arguments = without_first(&g->inputs);
    g->outputs = tf_import_function(g, function, &arguments, j->is_xla);
    return (ir_attr){name, IR_ATTR_GRAPH, .graph = g};
}

static void import_if(job *j)
{
    ir_attr branches[2];

    for (int i = 0; i < 2; i++)
        branches[i] = import_branch(j, i ? "else" : "body", function_of(j, i, 0));
    add_results_of(j, 0, 2, branches);
}

static void import_case(job *j)
{
    int count = tf_find_attr(j->site->node, "branches")->count;
    ir_attr *branches = MEM_NEW(j->arena, ir_attr, count);

    for (int i = 0; i < count; i++)
        branches[i] =
            import_branch(j, i ? mem_format(j->arena, "body%d", i) : "body", function_of(j, 0, i));
    add_results_of(j, 0, count, branches);
}

static void import_lstm(job *j)
{
    j->results = tf_import_lstm(j->site);
}

static void import_lstm_grad(job *j)
{
    j->results = tf_import_lstm_grad(j->site);
}

/* Lists. */

static const ir_node *emit(const job *j, int attr_count, const ir_attr *attrs)
{
    return ops_emit(j->g, j->row->op, j->in.count, j->in.at, attr_count, attrs);
}

static ir_attr dtype_attr(const job *j, int result)
{
    if (result >= j->support->output_count)
        reject(j, "it has too few outputs");
    return IR_DTYPE("dtype", j->support->outputs[result]);
}

static ir_attr element_attr(const job *j)
{
    return IR_DTYPE("element", dtype_of(tf_int(j->site->node, "element_dtype", 0)));
}

static void import_plain(job *j)
{
    add_result(j, emit(j, 0, NULL));
}

static void import_identity(job *j)
{
    j->results = j->in;
}

static void import_new(job *j)
{
    ir_attr element = element_attr(j);

    add_result(j, emit(j, 1, &element));
}

static void import_query(job *j)
{
    int64_t length = tf_int(j->site->node, "num_elements", -1);
    ir_attr attrs[] = {dtype_attr(j, 0), IR_INT("length", length)};

    add_result(j, emit(j, length == -1 ? 1 : 2, attrs));
}

static void import_set(job *j)
{
    bool grows = tf_int(j->site->node, "resize_if_index_out_of_bounds", 0);

    add_result(j, emit(j, grows, &IR_INT("grows", 1)));
}

/* The read comes first, so that the drop finds no other holder of the list. */
static void import_pop(job *j)
{
    ir_attr dtype = dtype_attr(j, 1);
    const ir_node *last = emit(j, 1, &dtype);

    add_result(j, ops_emit(j->g, OP_LIST_DROP, 1, j->in.at, 0, NULL));
    add_result(j, last);
}

static void import_concat(job *j)
{
    for (int i = 0; i < 2; i++)
        add_result(j, emit(j, 2, (ir_attr[]){dtype_attr(j, i), IR_INT("result", i)}));
}

static void import_scatter_into(job *j)
{
    const ir_node *any_length = number(j, -1);

    VEC_PUSH(j->arena, &j->in, any_length);
    import_plain(j);
}

static void import_scatter(job *j)
{
    ir_attr element = element_attr(j);
    const ir_node *none = number(j, -1), *shape[] = {input(j, 2), none};
    const ir_node *in[] = {ops_emit(j->g, OP_LIST_NEW, 2, shape, 1, &element), input(j, 0),
                           input(j, 1), j->in.count > 3 ? input(j, 3) : none};

    add_result(j, ops_emit(j->g, OP_LIST_SCATTER, 4, in, 0, NULL));
}

static void import_sum(job *j)
{
    const ir_node *sum = input(j, 0);

    for (int i = 1; i < j->in.count; i++)
        sum = ops_emit(j->g, OP_LIST_ADD, 2, (const ir_node *[]){sum, j->in.at[i]}, 0, NULL);
    add_result(j, sum);
}

/* An optional is a list of its components, and empty if it has none. */
static void import_components(job *j)
{
    for (int i = 0; i < j->support->output_count; i++) {
        const ir_node *in[] = {input(j, 0), number(j, i), NULL};
        ir_attr dtype = dtype_attr(j, i);
        in[2] = number(j, -1);
        add_result(j, ops_emit(j->g, OP_LIST_GET, 3, in, 1, &dtype));
    }
}

static void import_has_value(job *j)
{
    const ir_node *length = emit(j, 1, &IR_DTYPE("dtype", IR_I32));

    add_result(j, ops_unary(j->g, OP_TRUTH, length));
}

/* clang-format off */
static const tf_flow_row rows[] = {
    {"While",                   OP_WHILE,    import_while, {"T"},    {"cond", "body"}},
    {"StatelessWhile",          OP_WHILE,    import_while, {"T"},    {"cond", "body"}},
    {"If",                      OP_IF,       import_if,    {"Tout"}, {"then_branch", "else_branch"}},
    {"StatelessIf",             OP_IF,       import_if,    {"Tout"}, {"then_branch", "else_branch"}},
    {"Case",                    OP_CASE,     import_case,  {"Tout"}, {"branches"}},
    {"StatelessCase",           OP_CASE,     import_case,  {"Tout"}, {"branches"}},
    {"PartitionedCall",         OP_IDENTITY, import_inline, {"Tout"}, {"f"}},
    {"StatefulPartitionedCall", OP_IDENTITY, import_inline, {"Tout"}, {"f"}},

    {"BlockLSTM",       OP_WHILE, import_lstm,      {"T"}, .copies = 7},
    {"BlockLSTMV2",     OP_WHILE, import_lstm,      {"T"}, .copies = 7},
    {"BlockLSTMGrad",   OP_WHILE, import_lstm_grad, {"T"}, .copies = 8},
    {"BlockLSTMGradV2", OP_WHILE, import_lstm_grad, {"T"}, .copies = 8},

    {"EmptyTensorList",        OP_LIST_NEW,     import_new,     {"list"}},
    {"TensorListReserve",      OP_LIST_RESERVE, import_new,     {"list"}},
    {"TensorListFromTensor",   OP_LIST_UNSTACK, import_plain,   {"list"}},
    {"TensorListSplit",        OP_LIST_SPLIT,   import_plain,   {"list"}},
    {"TensorListScatter",      OP_LIST_SCATTER, import_scatter, {"list"}},
    {"TensorListScatterV2",    OP_LIST_SCATTER, import_scatter, {"list"}},
    {"TensorListScatterIntoExistingList", OP_LIST_SCATTER, import_scatter_into, {"list"}},
    {"TensorListPushBack",     OP_LIST_PUSH,    import_plain,   {"list"}},
    {"TensorListSetItem",      OP_LIST_SET,     import_set,     {"list"}},
    {"TensorListResize",       OP_LIST_RESIZE,  import_plain,   {"list"}},
    {"TensorListPopBack",      OP_LIST_LAST,    import_pop,     {"list", "element_dtype"}},
    {"TensorListGetItem",      OP_LIST_GET,     import_query,   {"element_dtype"}},
    {"TensorListStack",        OP_LIST_STACK,   import_query,   {"element_dtype"}},
    {"TensorListGather",       OP_LIST_GATHER,  import_query,   {"element_dtype"}},
    {"TensorListConcatV2",     OP_LIST_CONCAT,  import_concat,  {"element_dtype", "i64"}},
    {"TensorListLength",       OP_LIST_LENGTH,  import_query,   {"i32"}},
    {"TensorListElementShape", OP_LIST_SHAPE,   import_query,   {"shape_type"}},

    {"OptionalNone",      OP_LIST_OF,     import_plain,      {"list"}},
    {"OptionalFromValue", OP_LIST_OF,     import_plain,      {"list"}},
    {"OptionalGetValue",  OP_LIST_GET,    import_components, {"output_types"}},
    {"OptionalHasValue",  OP_LIST_LENGTH, import_has_value,  {"bool"}},

    {"Identity",     OP_IDENTITY,   import_identity, {"T"}, .variants = "T"},
    {"IdentityN",    OP_IDENTITY,   import_identity, {"T"}, .variants = "T"},
    {"StopGradient", OP_IDENTITY,   import_identity, {"T"}, .variants = "T"},
    {"ZerosLike",    OP_LIST_ZEROS, import_plain,    {"T"}, .variants = "T"},
    {"AddN",         OP_LIST_ADD,   import_sum,      {"T"}, .variants = "T"},

    {"XlaDynamicSlice",       OP_DYNAMIC_SLICE, import_plain, {"T"}},
    {"XlaDynamicUpdateSlice", OP_UPDATE_SLICE,  import_plain, {"T"}},
};
/* clang-format on */

const char *sw_internal_flow_row(int i)
{
    return i >= 0 && i < BASE_COUNT(rows) ? rows[i].name : NULL;
}

static bool has_variants(const tf_attr *types)
{
    for (int i = 0; types && types->kind == TF_ATTR_TYPE && i < types->count; i++)
        if (types->ints[i] == TF_TYPE_VARIANT)
            return true;
    return false;
}

const tf_flow_row *tf_find_flow_row(const tf_node *node)
{
    for (const tf_flow_row *row = rows; row < rows + BASE_COUNT(rows); row++)
        if (row->name[0] == node->op[0] && !strcmp(row->name, node->op))
            return !row->variants || has_variants(tf_find_attr(node, row->variants)) ? row : NULL;
    return NULL;
}

static const char *refuse_types(mem_arena *arena, const tf_node *node)
{
    for (const tf_attr *attr = node->attrs; attr && attr < node->attrs + node->attr_count; attr++)
        for (int i = 0; attr->kind == TF_ATTR_TYPE && attr->name[0] != '_' && i < attr->count; i++)
            if (dtype_of(attr->ints[i]) == IR_NONE)
                return mem_format(arena, "the engine lacks its %s, DataType %lld", attr->name,
                                  (long long)attr->ints[i]);
    return NULL;
}

/* An attribute that a later TensorFlow adds may change what its op does. */
static const char *refuse_attrs(mem_arena *arena, const tf_node *node)
{
    static const char known[] = " parallel_iterations config config_proto executor_type"
                                " output_shapes N num_elements resize_if_index_out_of_bounds"
                                " forget_bias cell_clip use_peephole ";

    for (const tf_attr *attr = node->attrs; attr < node->attrs + node->attr_count; attr++)
        if (attr->name[0] != '_' && attr->kind != TF_ATTR_TYPE && attr->kind != TF_ATTR_FUNCTION &&
            attr->count && !strstr(known, mem_format(arena, " %s ", attr->name)))
            return mem_format(arena, "its attribute %s is unknown", attr->name);
    return refuse_types(arena, node);
}

static void find_outputs(mem_arena *arena, const tf_flow_row *row, const tf_node *node,
                         tf_support *support)
{
    VEC(ir_dtype) dtypes = {0};

    for (int k = 0; k < BASE_COUNT(row->outputs) && row->outputs[k]; k++) {
        const tf_attr *attr = tf_find_attr(node, row->outputs[k]);
        for (int i = 0; attr && attr->kind == TF_ATTR_TYPE && i < attr->count; i++)
            VEC_PUSH(arena, &dtypes, dtype_of(attr->ints[i]));
        for (ir_dtype t = IR_BOOL; t <= IR_LIST; t++)
            if (!strcmp(row->outputs[k], ir_dtype_name(t)))
                VEC_PUSH(arena, &dtypes, t);
    }
    while (dtypes.count && dtypes.count < row->copies) {
        ir_dtype first = dtypes.at[0];
        VEC_PUSH(arena, &dtypes, first);
    }
    support->outputs = dtypes.at;
    support->output_count = dtypes.count;
}

static bool is_boundary(const tf_node *node)
{
    return !strcmp(node->op, "_Arg") || !strcmp(node->op, "_Retval") ||
           !strcmp(node->op, "_Return");
}

static const char *refuse_inside(mem_arena *arena, const tf_graph *function, const tf_node *node,
                                 int depth, tf_support *support)
{
    const tf_flow_row *flow = tf_find_flow_row(node);
    const char *reason;

    if (is_boundary(node))
        return refuse_types(arena, node);
    if (tf_is_string_const(node) || tf_find_mapping(function, node))
        return NULL;
    if (flow)
        return tf_refuse_flow(arena, flow, function, node, depth, support);
    if (!tf_supports(arena, function, node, support, &reason))
        return reason;
    if (tf_takes_handles(node, support))
        return "it updates a variable";

    const char *outputs = tf_find_row(node->op, strlen(node->op))->outputs;
    bool has_several = outputs && strchr(outputs, ' ');
    return has_several && !tf_names_outputs(node->op) ? "its outputs' names are unknown" : NULL;
}

static const char *refuse_function(mem_arena *arena, const tf_graph *function, int depth,
                                   tf_support *whole)
{
    if (!function)
        return "its function is not in the library";
    if (depth > DEEPEST_FUNCTION)
        return "its functions nest too deeply";
    for (int i = 0; i < function->nodes.count; i++) {
        const tf_node *node = &function->nodes.at[i];
        tf_support support = {0};
        const char *reason = refuse_inside(arena, function, node, depth, &support);
        if (reason && tf_find_flow_row(node) && tf_find_flow_row(node)->functions[0])
            return reason;
        if (reason)
            return mem_format(arena, "it holds %s (%s), and %s", node->name, node->op, reason);
        whole->work = support.work > whole->work ? support.work : whole->work;
        whole->has_effect |= support.has_effect;
    }
    return NULL;
}

const char *tf_refuse_flow(mem_arena *arena, const tf_flow_row *row, const tf_graph *graph,
                           const tf_node *node, int depth, tf_support *support)
{
    const char *reason = refuse_attrs(arena, node);

    *support = (tf_support){row->op == OP_IDENTITY ? TF_WORK_NONE
                            : row->copies          ? TF_WORK_HEAVY
                                                   : TF_WORK_MAP};
    find_outputs(arena, row, node, support);
    for (int k = 0; !reason && k < BASE_COUNT(row->functions) && row->functions[k]; k++) {
        const tf_attr *attr = tf_find_attr(node, row->functions[k]);
        for (int i = 0; !reason && (i == 0 || i < attr->count); i++) {
            wire_bytes name = tf_function_name(node, row->functions[k], i);
            reason = attr
                         ? refuse_function(arena, tf_find_function(graph, name), depth + 1, support)
                         : "it names no function";
        }
    }
    return reason;
}

ir_nodes tf_import_flow(const tf_flow_row *row, tf_site *s, const tf_support *support, bool is_xla)
{
    job j = {row, s, support, is_xla, s->g, s->g->context->scratch, s->in};

    /* A control edge only asks that its source runs, and may fail, too. */
    for (int i = 0; i < s->control.count; i++)
        VEC_PUSH(j.arena, &j.g->effects, s->control.at[i]);
    row->import(&j);

    /* Those that flatten.c writes declare no types. */
    if (row->functions[0] && !tf_find_attr(s->node, row->outputs[0]))
        return j.results;

    bool fits = j.results.count == support->output_count;
    for (int i = 0; fits && i < j.results.count; i++)
        fits = j.results.at[i]->dtype == support->outputs[i];
    if (!fits)
        reject(&j, "its outputs do not have the types that it declares");
    return j.results;
}
