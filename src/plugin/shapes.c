/* Shapes of a cluster's inputs. The engine bakes declared dimensions into code, under a guard. Most
 * inputs state their shape in an attribute; TensorFlow's inference, which takes as long as a
 * compilation, runs only if one does not. */
#include "plugin/survey.h"

enum { PROPERTIES_SHAPE = 2 };

static const plugin_shape unknown = {.rank = IR_UNKNOWN};

static plugin_shape read_shape(wire_bytes proto)
{
    plugin_shape shape = {0};

    shape.rank = tf_read_shape(proto, shape.dim);
    return shape.rank > IR_MAX_RANK ? unknown : shape;
}

plugin_shape plugin_shape_attr(const tf_node *node, const char *name, int index)
{
    const tf_attr *attr = tf_find_attr(node, name);
    bool found = attr && attr->kind == TF_ATTR_SHAPE && index < attr->count;

    return found ? read_shape(attr->bytes[index]) : unknown;
}

int64_t plugin_element_count(const plugin_shape *shape)
{
    int64_t count = 1;

    for (int i = 0; i < shape->rank; i++)
        if (shape->dim[i] < 0 || __builtin_mul_overflow(count, shape->dim[i], &count))
            return IR_UNKNOWN;
    return shape->rank < 0 ? IR_UNKNOWN : count;
}

static void delete_properties(void *properties)
{
    tf.DeleteGraphProperties(properties);
}

/* If inference fails, no node has properties. */
static plugin_shape infer(plugin_survey *s, tf_edge output)
{
    TF_Status *status = plugin_new_status(s->arena);
    const char *name = s->nodes[output.node].def->name;
    int count = 0;

    if (!s->properties) {
        s->properties = tf.NewGraphProperties(s->item);
        mem_on_free(s->arena, delete_properties, s->properties);
        tf.InferStatically(s->properties, true, false, false, false, status);
    }
    tf.GetOutputPropertiesListSize(s->properties, name, &count, status);
    if (output.port >= count)
        return unknown;

    TF_Buffer **buffers = MEM_NEW(s->arena, TF_Buffer *, output.port + 1);
    for (int i = 0; i <= output.port; i++)
        buffers[i] = plugin_new_buffer(s->arena);
    tf.GetOutputPropertiesList(s->properties, name, buffers, output.port + 1, status);

    wire_bytes properties = {buffers[output.port]->data, buffers[output.port]->length};
    wire_field shape = wire_find(properties, PROPERTIES_SHAPE);
    return shape.number ? read_shape(shape.bytes) : unknown;
}

plugin_shape plugin_shape_of(plugin_survey *s, tf_edge output)
{
    const plugin_variable *variable = plugin_variable_read(s, output);
    tf_edge origin = plugin_origin(s, output);
    const tf_node *def = s->nodes[origin.node].def;

    if (!variable)
        variable = plugin_variable_of(s, output);
    if (variable)
        return variable->shape;
    if (plugin_is(def, "_Arg"))
        return plugin_shape_attr(def, "_output_shapes", 0);
    if (plugin_is(def, "Placeholder") || plugin_is(def, "PlaceholderWithDefault"))
        return plugin_shape_attr(def, "shape", 0);
    if (plugin_is(def, "IteratorGetNext") || plugin_is(def, "OptionalGetValue"))
        return plugin_shape_attr(def, "output_shapes", origin.port);

    const tf_attr *value = plugin_is(def, "Const") ? tf_find_attr(def, "value") : NULL;
    if (value && value->kind == TF_ATTR_TENSOR)
        return read_shape(wire_find(value->bytes[0], TF_TENSOR_SHAPE).bytes);
    return infer(s, output);
}
