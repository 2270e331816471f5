/* A GraphDef's functions, each read as a graph when it is first asked for. */
#include "import/tensorflow/graphdef.h"

#include <string.h>

typedef struct {
    wire_bytes raw;
    const tf_graph *graph;
} function;

typedef struct tf_library {
    map by_name;
    map ops; /* Their OpDefs. */
} tf_library;

/* A FunctionDef names a node's outputs as the op's definition does, and a GraphDef has no such
 * definitions. Each of these outputs is one tensor. */
static const struct {
    const char *ops, *outputs;
} output_names[] = {
    {"BroadcastGradientArgs", "r0 r1"},
    {"TopK TopKV2", "values indices"},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "loss backprop"},
    {"TensorListPopBack", "output_handle tensor"},
    {"TensorListConcat TensorListConcatV2", "tensor lengths"},
    {"Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2", "y idx count"},
    {"SparseSegmentSumGradV2 SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2",
     "output sorted_unique_indices"},
    {"ListDiff", "out idx"},
    {"MaxPoolWithArgmax", "output argmax"},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
     "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"FusedBatchNormGrad FusedBatchNormGradV2",
     "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4"},
    {"FusedBatchNormGradV3",
     "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5"},
    {"StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", "key counter alg"},
    {"LSTMBlockCell BlockLSTM BlockLSTMV2", "i cs f o ci co h"},
    {"LSTMBlockCellGrad", "cs_prev_grad dicfo wci_grad wcf_grad wco_grad"},
    {"BlockLSTMGrad BlockLSTMGradV2",
     "x_grad cs_prev_grad h_prev_grad w_grad wci_grad wcf_grad wco_grad b_grad"},
    {"GRUBlockCell", "r u c h"},
    {"GRUBlockCellGrad", "d_x d_h_prev d_c_bar d_r_bar_u_bar"},
    {"BasicLSTMCell", "ct ht it jt ft ot tanhct"},
    {"BasicLSTMCellCStateGrad", "dgate dct_1"},
    {"BasicLSTMCellWeightGrad", "dw db"},
    {"BasicLSTMCellInputGrad", "dxt dht"},
    {"TensorArrayV3", "handle flow"},
    {"Switch", "output_false output_true"},
    {"Merge", "output value_index"},
};

/* The word's place among the words, or -1. */
static int place_among(const char *words, wire_bytes word)
{
    for (int place = 0; *words; place++) {
        size_t length = strcspn(words, " ");
        if (length == word.length && !memcmp(words, word.data, length))
            return place;
        words += length + (words[length] == ' ');
    }
    return -1;
}

static const char *outputs_of(const char *op)
{
    for (int i = 0; i < BASE_COUNT(output_names); i++)
        if (place_among(output_names[i].ops, (wire_bytes){op, strlen(op)}) >= 0)
            return output_names[i].outputs;
    return NULL;
}

bool tf_names_outputs(const char *op)
{
    return outputs_of(op);
}

/* The OpDef of a function or of a listed op; empty if there is none. */
static wire_bytes definition_of(const tf_graph *graph, const char *op)
{
    wire_bytes name = {op, strlen(op)};
    const wire_bytes *listed =
        graph->library ? map_get(&graph->library->ops, op, name.length) : NULL;

    return listed ? *listed
                  : wire_find(tf_function_bytes(graph, name), TF_FUNCTION_SIGNATURE).bytes;
}

/* -1 if the op has no such output. An output may be a list, whose length an attribute gives. */
static int defined_port(const tf_graph *graph, const tf_node *node, wire_bytes definition,
                        wire_bytes output)
{
    enum { NUMBER_ATTR = 5, TYPES_ATTR, MOST_PORTS = 1 << 24 };
    mem_arena *arena = graph->library->ops.arena;
    int64_t port = 0;

    for (wire_field field; port < MOST_PORTS && wire_next(&definition, &field);) {
        if (field.number != TF_SIGNATURE_OUTPUT)
            continue;

        wire_bytes name = wire_find(field.bytes, TF_ARGUMENT_NAME).bytes;
        if (name.length == output.length &&
            (!name.length || !memcmp(name.data, output.data, name.length)))
            return (int)port;

        wire_bytes number = wire_find(field.bytes, NUMBER_ATTR).bytes;
        name = number.length ? number : wire_find(field.bytes, TYPES_ATTR).bytes;
        const tf_attr *attr =
            name.length ? tf_find_attr(node, mem_string(arena, name.data, name.length)) : NULL;
        int64_t count = !attr ? 1 : number.length && attr->ints ? *attr->ints : attr->count;
        port += count < 0 || count > MOST_PORTS ? MOST_PORTS : count;
    }
    return -1;
}

int tf_first_port(const tf_graph *graph, const tf_node *node, wire_bytes output)
{
    const char *op = node->op, *names = outputs_of(op);
    wire_bytes definition = names ? (wire_bytes){0} : definition_of(graph, op);
    int port = names               ? place_among(names, output)
               : definition.length ? defined_port(graph, node, definition, output)
                                   : 0;

    if (port < 0)
        error_raise(SW_INVALID_ARGUMENT, "%s has no output '%.*s'", op, (int)output.length,
                    output.data);
    return port;
}

tf_library *tf_library_of(mem_arena *arena, tf_graph *graph)
{
    if (!graph->library)
        graph->library = mem_copy(arena, &(tf_library){{arena}, {arena}}, sizeof(tf_library));
    return graph->library;
}

void tf_add_graph(mem_arena *arena, tf_graph *graph, const char *name, const tf_graph *made)
{
    function *f = mem_copy(arena, &(function){.graph = made}, sizeof *f);

    *map_slot(&tf_library_of(arena, graph)->by_name, name, strlen(name)) = f;
}

void tf_add_op_list(mem_arena *arena, tf_graph *graph, wire_bytes list)
{
    for (wire_field field; wire_next(&list, &field);) {
        wire_bytes name = wire_find(field.bytes, TF_SIGNATURE_NAME).bytes;
        void *kept = mem_copy(arena, &field.bytes, sizeof field.bytes);
        if (name.length)
            *map_slot(&tf_library_of(arena, graph)->ops, name.data, name.length) = kept;
    }
}

void tf_add_function(mem_arena *arena, tf_graph *graph, wire_bytes raw)
{
    wire_bytes signature = wire_find(raw, TF_FUNCTION_SIGNATURE).bytes;
    wire_bytes name = wire_find(signature, TF_SIGNATURE_NAME).bytes;

    tf_library_of(arena, graph);
    if (name.length && !map_get(&graph->library->by_name, name.data, name.length)) {
        function *f = mem_copy(arena, &(function){raw}, sizeof *f);
        *map_slot(&graph->library->by_name, name.data, name.length) = f;
    }
}

wire_bytes tf_function_bytes(const tf_graph *graph, wire_bytes name)
{
    const function *f = graph->library && name.length
                            ? map_get(&graph->library->by_name, name.data, name.length)
                            : NULL;

    return f ? f->raw : (wire_bytes){0};
}

wire_bytes tf_function_name(const tf_node *node, const char *attr, int i)
{
    const tf_attr *found = tf_find_attr(node, attr);

    if (!found || found->kind != TF_ATTR_FUNCTION || i >= found->count)
        return (wire_bytes){0};
    return wire_find(found->bytes[i], TF_CALLED_NAME).bytes;
}

static tf_node boundary_node(mem_arena *arena, const char *op, const char *name, int index,
                             wire_bytes argument)
{
    int64_t *values = MEM_NEW(arena, int64_t, 2);
    tf_attr *attrs = MEM_NEW(arena, tf_attr, 2);

    values[0] = index;
    values[1] = (int64_t)wire_find(argument, TF_ARGUMENT_TYPE).value;
    attrs[0] = (tf_attr){"index", TF_ATTR_INT, .count = 1, .ints = values};
    attrs[1] = (tf_attr){"T", TF_ATTR_TYPE, .count = 1, .ints = values + 1};
    return (tf_node){name,          op, "", .attr_count = 2, .in = MEM_NEW(arena, tf_edge, 1),
                     .attrs = attrs};
}

static void add_arguments(mem_arena *arena, tf_graph *graph, wire_bytes signature)
{
    for (wire_field field; wire_next(&signature, &field);) {
        if (field.number != TF_SIGNATURE_INPUT)
            continue;

        wire_bytes name = wire_find(field.bytes, TF_ARGUMENT_NAME).bytes;
        tf_node node = boundary_node(arena, "_Arg", mem_string(arena, name.data, name.length),
                                     graph->nodes.count, field.bytes);
        VEC_PUSH(arena, &graph->nodes, node);
    }
}

static void add_results(mem_arena *arena, tf_graph *graph, wire_bytes signature)
{
    map sources = {arena};
    wire_bytes rest = graph->raw;
    wire_field field;

    while (wire_next(&rest, &field)) {
        if (field.number != TF_FUNCTION_RET)
            continue;

        wire_bytes key = wire_find(field.bytes, TF_ENTRY_KEY).bytes;
        wire_bytes value = wire_find(field.bytes, TF_ENTRY_VALUE).bytes;
        void *kept = mem_copy(arena, &value, sizeof value);
        if (key.length)
            *map_slot(&sources, key.data, key.length) = kept;
    }
    for (int index = 0; wire_next(&signature, &field);) {
        if (field.number != TF_SIGNATURE_OUTPUT)
            continue;

        wire_bytes name = wire_find(field.bytes, TF_ARGUMENT_NAME).bytes;
        const wire_bytes *source = name.length ? map_get(&sources, name.data, name.length) : NULL;
        tf_node node = boundary_node(arena, "_Retval", mem_string(arena, name.data, name.length),
                                     index++, field.bytes);
        if (!source)
            error_raise(SW_INVALID_ARGUMENT, "a function does not return its '%s'", node.name);
        node.in[node.input_count++] = tf_read_edge(graph, &node, *source);
        VEC_PUSH(arena, &graph->nodes, node);
    }
}

static void add_return(mem_arena *arena, tf_graph *graph)
{
    tf_node node = {"return", "_Return", "", .attrs = MEM_NEW(arena, tf_attr, 0)};
    VEC(tf_edge) edges = {0};
    wire_bytes rest = graph->raw;

    for (wire_field field; wire_next(&rest, &field);) {
        if (field.number != TF_FUNCTION_CONTROL_RET)
            continue;

        tf_edge edge = tf_read_edge(graph, &node, wire_find(field.bytes, TF_ENTRY_VALUE).bytes);
        VEC_PUSH(arena, &edges, (tf_edge){edge.node, TF_CONTROL});
    }
    node.in = edges.at;
    node.control_count = edges.count;
    VEC_PUSH(arena, &graph->nodes, node);
}

static const tf_graph *read_function(const tf_graph *caller, wire_bytes raw)
{
    mem_arena *arena = caller->library->by_name.arena;
    tf_graph *graph = MEM_NEW(arena, tf_graph, 1);
    wire_bytes signature = wire_find(raw, TF_FUNCTION_SIGNATURE).bytes;

    graph->raw = raw;
    graph->library = caller->library;
    graph->source = caller->source;
    add_arguments(arena, graph, signature);
    for (wire_field field; wire_next(&raw, &field);)
        if (field.number == TF_FUNCTION_NODE)
            VEC_PUSH(arena, &graph->nodes, tf_read_node(arena, field.bytes));
    tf_graph_link(arena, graph);
    add_results(arena, graph, signature);
    add_return(arena, graph);
    return graph;
}

const tf_graph *tf_find_function(const tf_graph *graph, wire_bytes name)
{
    function *f = graph->library && name.length
                      ? map_get(&graph->library->by_name, name.data, name.length)
                      : NULL;

    if (f && !f->graph)
        f->graph = read_function(graph, f->raw);
    return f ? f->graph : NULL;
}
