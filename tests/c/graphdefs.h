/* Writes TensorFlow's frozen graphs. */
#ifndef TESTS_GRAPHDEFS_H
#define TESTS_GRAPHDEFS_H

#include "import/tensorflow/graphdef.h"
#include "public.h"

static inline void put_text(mem_text *to, int number, const char *text)
{
    wire_put_bytes(to, number, text, strlen(text));
}

static inline void put_message(mem_text *to, int number, const mem_text *message)
{
    wire_put_bytes(to, number, message->data, message->length);
}

static inline void put_tensor(mem_text *value, const ir_tensor *t)
{
    mem_text shape = {value->arena}, tensor = shape;

    for (int d = 0; d < t->rank; d++) {
        mem_text size = {value->arena};
        wire_put_varint(&size, TF_DIM_SIZE, (uint64_t)t->dim[d]);
        put_message(&shape, TF_SHAPE_DIM, &size);
    }
    wire_put_varint(&tensor, TF_TENSOR_DTYPE, (uint64_t)tf_from_dtype(t->dtype));
    put_message(&tensor, TF_TENSOR_SHAPE, &shape);
    wire_put_bytes(&tensor, TF_TENSOR_CONTENT, t->data,
                   (size_t)ir_tensor_count(t) * (size_t)ir_dtype_size(t->dtype));
    put_message(value, TF_VALUE_TENSOR, &tensor);
}

/* A single integer stands for a bool. */
static inline void put_attr(mem_text *node, const ir_attr *attr)
{
    mem_text entry = {node->arena}, value = entry, list = entry;

    switch (attr->kind) {
    case IR_ATTR_INT: wire_put_varint(&value, TF_VALUE_BOOL, (uint64_t)attr->i); break;
    case IR_ATTR_FLOAT:
        mem_text_add(&value, &(char){TF_VALUE_FLOAT << 3 | WIRE_FIXED32}, 1);
        mem_text_add(&value, &(float){(float)attr->f}, sizeof(float));
        break;
    case IR_ATTR_DTYPE:
        wire_put_varint(&value, TF_VALUE_TYPE, (uint64_t)tf_from_dtype(attr->dtype));
        break;
    case IR_ATTR_STRING: put_text(&value, TF_VALUE_STRING, attr->string); break;
    case IR_ATTR_TENSOR: put_tensor(&value, attr->tensor); break;
    default:
        for (int i = 0; i < attr->count; i++)
            wire_put_varint(&list, TF_VALUE_INT, (uint64_t)attr->ints[i]);
        put_message(&value, TF_VALUE_LIST, &list);
    }
    put_text(&entry, TF_ENTRY_KEY, attr->name);
    put_message(&entry, TF_ENTRY_VALUE, &value);
    put_message(node, TF_NODE_ATTR, &entry);
}

/* `inputs` has their names, with blanks between. */
static inline void put_node(mem_text *graph, const char *name, const char *op, const char *inputs,
                            int attr_count, const ir_attr *attrs)
{
    mem_text node = {graph->arena};

    put_text(&node, TF_NODE_NAME, name);
    put_text(&node, TF_NODE_OP, op);
    for (size_t length; (length = strcspn(inputs, " ")); inputs += length + !!inputs[length])
        wire_put_bytes(&node, TF_NODE_INPUT, inputs, length);
    for (int i = 0; i < attr_count; i++)
        put_attr(&node, &attrs[i]);
    put_message(graph, TF_GRAPH_NODE, &node);
}

#define PUT_NODE(graph, name, op, inputs, ...)                                                     \
    put_node(graph, name, op, inputs, LIST(ir_attr, __VA_ARGS__))
#define OF_FLOATS IR_DTYPE("T", IR_F32)

static inline void put_input(mem_text *graph, const char *name)
{
    PUT_NODE(graph, name, "Placeholder", "", IR_DTYPE("dtype", IR_F32));
}

static inline void put_constant(mem_text *graph, const char *name, ir_tensor value)
{
    PUT_NODE(graph, name, "Const", "", IR_DTYPE("dtype", value.dtype),
             {"value", IR_ATTR_TENSOR, .tensor = &value});
}

#endif
