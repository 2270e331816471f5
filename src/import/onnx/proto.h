/* ONNX's messages, as far as running a model needs them. Malformed input raises. */
#ifndef IMPORT_ONNX_PROTO_H
#define IMPORT_ONNX_PROTO_H

#include "import/model.h"

enum {
    ONNX_DEEPEST = 32,         /* Of graphs, calls and types that nest. */
    ONNX_MOST_NODES = 1 << 20, /* With every call inlined. */
    ONNX_MOST_BYTES = 1 << 29, /* That a model takes in memory, apart from its tensors. */
};

/* These refuse what is over those limits. */
void onnx_check_depth(int depth);
void onnx_check_nodes(int nodes);
void onnx_check_bytes(size_t bytes, size_t most);

typedef VEC(const char *) onnx_names;

typedef struct {
    const char *name;
    int64_t type; /* A TensorProto.DataType. */
    wire_bytes message;
    const ir_tensor *loaded; /* The memory of onnx_load_tensor. */
} onnx_tensor;

typedef struct {
    const char *name;
    bool is_optional, is_sequence; /* In that order, around a tensor. */
    const char *foreign;           /* What it is instead, such as "a map"; or NULL. */
    int64_t element;               /* A TensorProto.DataType; 0 if none is declared. */
    int rank;                      /* These three as in import_port. */
    const int64_t *dim;
    const char *const *dim_name;
} onnx_type;

/* With the numbers of AttributeProto.AttributeType. */
typedef enum {
    ONNX_FLOAT = 1,
    ONNX_INT,
    ONNX_STRING,
    ONNX_TENSOR,
    ONNX_GRAPH,
    ONNX_FLOATS,
    ONNX_INTS,
    ONNX_STRINGS,
    ONNX_TYPE = 13,
} onnx_attr_kind;

typedef struct onnx_graph onnx_graph;

typedef struct {
    const char *name;
    const char *reference; /* The attribute of the enclosing function that it stands for. */
    onnx_attr_kind kind;
    double f;
    int64_t i;
    const char *string;
    onnx_tensor *tensor;
    const onnx_graph *graph;
    const onnx_type *type;
    VEC(double) floats;
    VEC(int64_t) ints;
    onnx_names strings;
} onnx_attr;

typedef VEC(onnx_attr) onnx_attrs;

typedef struct {
    const char *name, *op, *domain, *overload; /* The default domain is "". */
    onnx_names inputs, outputs;                /* "" for one that is left out. */
    onnx_attrs attrs;
} onnx_node;

struct onnx_graph {
    VEC(onnx_node) nodes;
    VEC(onnx_tensor) initializers;
    VEC(onnx_type) inputs, outputs;
    bool has_sparse_tensors;
    onnx_names outer_names; /* That it reads, and that nothing in it gives. */
};

typedef struct {
    onnx_node signature; /* Its attributes are the defaults. */
    onnx_graph body;     /* Only nodes. */
    int64_t opset;       /* Of the default domain; 0 if it names none. */
} onnx_function;

typedef struct {
    int64_t ir_version, opset;
    const onnx_graph *graph;
    map functions;
} onnx_model;

/* Borrows the bytes of tensors. */
onnx_model onnx_parse(mem_arena *arena, wire_bytes bytes);

/* Whether the bytes start as a ModelProto does. */
bool onnx_recognizes(wire_bytes bytes);

/* "Op", or "domain::Op". */
const char *onnx_full_name(mem_arena *arena, const onnx_node *node);

/* These give NULL if there is none. */
const onnx_function *onnx_find_function(const onnx_model *model, const onnx_node *call);
const onnx_attr *onnx_find_attr(const onnx_attrs *attrs, const char *name);

/* order.c */

/* The node's inputs, and the outer names of its graphs. */
onnx_names onnx_reads(mem_arena *arena, const onnx_node *node);

/* Puts each node after those that it reads, unless they form a cycle, and finds the outer names. */
void onnx_sort_nodes(mem_arena *arena, onnx_graph *graph);

/* tensors.c */

/* The dtype that holds a TensorProto.DataType, or IR_NONE. */
ir_dtype onnx_dtype(int64_t type);

/* 2 or 4 for the integers that are narrower than their dtype; otherwise 0. */
int onnx_narrow_bits(int64_t type);

const char *onnx_type_name(int64_t type);

/* The result lasts as long as the source's context. */
const ir_tensor *onnx_load_tensor(const import_source *source, onnx_tensor *tensor);

#endif
