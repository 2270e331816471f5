/* A GraphDef with its functions. One with a _Retval is a cluster's body, and goes the plug-in's
 * way. Any other is a frozen graph, whose frames become loops and branches first. */
#include "common/harness.h"
#include "import/tensorflow/import.h"
#include "import/tensorflow/topology.h"

enum { LARGEST_CONSTANT = 1 << 16 };

fuzz_mutator *const fuzz_mutate = fuzz_mutate_fields;

/* A few bytes may stand for gigabytes, and the plug-in spells them out as TensorFlow does. */
static void need_small_constants(mem_arena *arena, wire_bytes nodes, int number)
{
    ir_tensor header, listed;

    for (wire_field field; wire_next(&nodes, &field);) {
        tf_node node = field.number == number ? tf_read_node(arena, field.bytes) : (tf_node){0};
        const tf_attr *value = tf_find_attr(&node, "value");
        if (value && value->kind == TF_ATTR_TENSOR &&
            tf_read_shortened(arena, *value->bytes, &header, &listed) &&
            ir_tensor_count(&header) > LARGEST_CONSTANT)
            error_raise(SW_UNSUPPORTED, "the harness takes only small constants");
    }
}

static const ir_graph *import_body(ir_context *context, void *graph)
{
    return tf_import(context, graph);
}

void fuzz_read(mem_arena *arena, wire_bytes bytes)
{
    tf_graph *graph = tf_graph_read(arena, bytes);
    bool is_body = false;

    for (int i = 0; i < graph->nodes.count; i++)
        is_body |= tf_is(&graph->nodes.at[i], "_Retval");
    if (!is_body) {
        fuzz_compile_model(arena, NULL, bytes);
        return;
    }
    need_small_constants(arena, bytes, TF_GRAPH_NODE);
    for (wire_field part, function; wire_next(&bytes, &part);)
        while (part.number == TF_GRAPH_LIBRARY && wire_next(&part.bytes, &function))
            need_small_constants(arena, function.bytes, TF_FUNCTION_NODE);
    fuzz_compile(arena, import_body, graph);
}
