/* TensorFlow's GraphDef, read into an arena. It borrows the serialized bytes. Bad input raises
 * SW_INVALID_ARGUMENT. */
#ifndef IMPORT_TENSORFLOW_GRAPHDEF_H
#define IMPORT_TENSORFLOW_GRAPHDEF_H

#include "import/model.h"

/* Field numbers. A ListValue numbers its fields as an AttrValue does. */
enum { TF_GRAPH_NODE = 1, TF_GRAPH_LIBRARY, TF_GRAPH_VERSIONS = 4 };
enum { TF_NODE_NAME = 1, TF_NODE_OP, TF_NODE_INPUT, TF_NODE_DEVICE, TF_NODE_ATTR };
enum { TF_ENTRY_KEY = 1, TF_ENTRY_VALUE };
enum {
    TF_VALUE_LIST = 1,
    TF_VALUE_STRING,
    TF_VALUE_INT,
    TF_VALUE_FLOAT,
    TF_VALUE_BOOL,
    TF_VALUE_TYPE,
    TF_VALUE_SHAPE,
    TF_VALUE_TENSOR,
    TF_LIST_FUNCTION, /* The one field that a ListValue numbers differently. */
    TF_VALUE_FUNCTION,
};
enum { TF_LIBRARY_FUNCTION = 1, TF_CALLED_NAME = 1 }; /* The second is of a NameAttrList. */
enum { TF_FUNCTION_SIGNATURE = 1, TF_FUNCTION_NODE = 3, TF_FUNCTION_RET, TF_FUNCTION_ATTR };
enum { TF_FUNCTION_CONTROL_RET = 6 };
enum { TF_SIGNATURE_NAME = 1, TF_SIGNATURE_INPUT, TF_SIGNATURE_OUTPUT };
enum { TF_ARGUMENT_NAME = 1, TF_ARGUMENT_TYPE = 3 };
enum { TF_SHAPE_DIM = 2, TF_SHAPE_UNKNOWN_RANK, TF_DIM_SIZE = 1 };
enum { TF_TENSOR_DTYPE = 1, TF_TENSOR_SHAPE, TF_TENSOR_CONTENT = 4, TF_TENSOR_STRINGS = 8 };

/* DataType numbers that have no ir_dtype. */
enum { TF_TYPE_STRING = 7, TF_TYPE_RESOURCE = 20, TF_TYPE_VARIANT };
enum { TF_TYPE_REF = 100 }; /* A ref's number is its base type's plus this. */

typedef enum {
    TF_ATTR_OTHER, /* A placeholder, or nothing. */
    TF_ATTR_STRING,
    TF_ATTR_INT,
    TF_ATTR_FLOAT,
    TF_ATTR_BOOL,
    TF_ATTR_TYPE,
    TF_ATTR_SHAPE,
    TF_ATTR_TENSOR,
    TF_ATTR_FUNCTION,
} tf_attr_kind;

/* One value is a list of one. An empty list has the kind TF_ATTR_OTHER. */
typedef struct {
    const char *name;
    tf_attr_kind kind;
    bool is_list;
    int count;
    const int64_t *ints; /* Ints, bools and DataType numbers. */
    const double *floats;
    const wire_bytes *bytes; /* Strings; serialized shapes, tensors and NameAttrLists. */
    wire_bytes raw;          /* The serialized AttrValue. */
    const ir_tensor *tensor; /* If not NULL, the value of a Const that stands for a variable. */
} tf_attr;

enum { TF_CONTROL = -1 };

typedef struct {
    int node; /* Its place in the graph. */
    int port; /* An output's number, or TF_CONTROL. */
} tf_edge;

typedef struct {
    const char *name, *op, *device;
    int input_count, control_count, attr_count;
    tf_edge *in; /* Data inputs, then control inputs. */
    const tf_attr *attrs;
    wire_bytes raw; /* The serialized NodeDef. */
} tf_node;

typedef struct {
    VEC(tf_node) nodes; /* As stored: in any order, and with cycles if there are loops. */
    map by_name;
    wire_bytes raw;              /* The GraphDef, or the FunctionDef. */
    struct tf_library *library;  /* Shared with the graphs of its functions. May be NULL. */
    const import_source *source; /* If it is part of a model's file; its functions inherit it. */
} tf_graph;

tf_graph *tf_graph_read(mem_arena *arena, wire_bytes bytes);

/* A NodeDef by itself: its edges are counted, but not filled in. */
tf_node tf_read_node(mem_arena *arena, wire_bytes raw);

/* The node's place, or -1. */
int tf_graph_find(const tf_graph *graph, const char *name, size_t length);

/* NULL if absent. TensorFlow may leave out an attribute that has its default value. */
const tf_attr *tf_find_attr(const tf_node *node, const char *name);
int64_t tf_int(const tf_node *node, const char *name, int64_t fallback); /* Bools and types too. */

/* IR_NONE for a DataType that the engine lacks, and for refs. */
ir_dtype tf_to_dtype(int64_t type);
int tf_from_dtype(ir_dtype dtype);

/* Reads a TensorShapeProto, with IR_UNKNOWN for unknown dimensions, and returns its rank, or
 * IR_UNKNOWN. Only the first IR_MAX_RANK dimensions are written. */
int tf_read_shape(wire_bytes shape, int64_t *dims);

/* Copies a TensorProto into the arena. Raises SW_UNSUPPORTED for a type or rank that we lack. */
ir_tensor tf_read_tensor(mem_arena *arena, wire_bytes tensor);

/* The last element that a TensorProto lists stands for all that follow. If those are many, this
 * gives the tensor's dimensions, and the listed elements as a vector of at least one. */
bool tf_read_shortened(mem_arena *arena, wire_bytes tensor, ir_tensor *header, ir_tensor *listed);

/* A TensorProto of the graph, or the value of a Const node, in the arena. But if the graph has a
 * source it may stay there, and one that is far larger than its bytes is refused. */
ir_tensor tf_tensor_value(mem_arena *arena, const tf_graph *graph, const char *name,
                          wire_bytes tensor);
ir_tensor tf_const_value(mem_arena *arena, const tf_graph *graph, const tf_node *node);

/* The elements of a TensorProto of strings. Returns their number. */
int tf_read_strings(mem_arena *arena, wire_bytes tensor, const wire_bytes **strings);

/* library.c */

/* Adds a serialized FunctionDef, which is borrowed, unless the library has one of that name.
 * tf_graph_read adds those of the GraphDef. */
void tf_add_function(mem_arena *arena, tf_graph *graph, wire_bytes function);

/* Adds a function that has no FunctionDef. */
void tf_add_graph(mem_arena *arena, tf_graph *graph, const char *name, const tf_graph *function);

/* Adds the OpDefs of a serialized OpList, which is borrowed, for the names of their outputs. */
void tf_add_op_list(mem_arena *arena, tf_graph *graph, wire_bytes list);

/* The graph's library, which is made if it has none. */
struct tf_library *tf_library_of(mem_arena *arena, tf_graph *graph);

/* The library's FunctionDef of that name, unread; empty if there is none. */
wire_bytes tf_function_bytes(const tf_graph *graph, wire_bytes name);

/* The name of function i of the node's attribute; empty if there is none. */
wire_bytes tf_function_name(const tf_node *node, const char *attr, int i);

/* A function of the library as a graph, read on first use; NULL if it is absent. Its nodes are: an
 * `_Arg` for each argument, in order; those of the body; a `_Retval` for each result, in order; and
 * one more, `_Return`, with a control edge from each control output. An `_Arg` and a `_Retval` have
 * `index` and `T`. None of the added nodes has `raw`.
 *
 * An input of the body is "argument", "node:output:i", or as in a GraphDef. The names of outputs
 * are known for the ops that tf_names_outputs accepts or that the library defines; any other is
 * taken to be the op's first. */
const tf_graph *tf_find_function(const tf_graph *graph, wire_bytes name);
bool tf_names_outputs(const char *op);

/* For library.c: enters the nodes by name, and fills in the edges of those that have `raw`. */
void tf_graph_link(mem_arena *arena, tf_graph *graph);
tf_edge tf_read_edge(const tf_graph *graph, const tf_node *reader, wire_bytes input);

/* The port at which the node's output of that name starts. */
int tf_first_port(const tf_graph *graph, const tf_node *node, wire_bytes output);

#endif
