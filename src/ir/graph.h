/* The graph. Nodes are immutable once emitted, and stand in an order in which each follows its
 * inputs. A pass builds a new graph from the old one. Everything here raises on failure. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "ir/dtype.h"
#include "ir/sym.h"

enum { IR_MAX_RANK = 12, IR_UNKNOWN = -1 };

typedef struct ir_graph ir_graph;
typedef struct ir_node ir_node;

typedef struct {
    int rank; /* IR_UNKNOWN before inference. */
    const sym *dim[IR_MAX_RANK];
} ir_shape;

/* Dense and row-major. */
typedef struct {
    ir_dtype dtype;
    int rank;
    int64_t dim[IR_MAX_RANK];
    void *data;
    unsigned fixed; /* A hint between segments: bit d says that dim[d] was a constant. */
} ir_tensor;

typedef enum {
    IR_ATTR_INT, /* Bools too. */
    IR_ATTR_FLOAT,
    IR_ATTR_DTYPE,
    IR_ATTR_STRING,
    IR_ATTR_INTS,
    IR_ATTR_FLOATS,
    IR_ATTR_SIZES,
    IR_ATTR_TENSOR,
    IR_ATTR_GRAPH,
} ir_attr_kind;

/* ir_emit copies lists. It borrows names, strings, tensors and graphs, which must outlive every
 * graph made from this one; a tensor's data must outlive the compiled program too. */
typedef struct {
    const char *name;
    ir_attr_kind kind;
    int count; /* Of a list. */
    union {
        int64_t i;
        double f;
        ir_dtype dtype;
        const char *string;
        const int64_t *ints;
        const double *floats;
        const sym *const *sizes;
        const ir_tensor *tensor;
        const ir_graph *graph;
    };
} ir_attr;

#define IR_INT(key, value) ((ir_attr){key, IR_ATTR_INT, .i = (value)})
#define IR_FLOAT(key, value) ((ir_attr){key, IR_ATTR_FLOAT, .f = (value)})
#define IR_DTYPE(key, value) ((ir_attr){key, IR_ATTR_DTYPE, .dtype = (value)})
#define IR_STRING(key, value) ((ir_attr){key, IR_ATTR_STRING, .string = (value)})
#define IR_INTS(key, n, values) ((ir_attr){key, IR_ATTR_INTS, n, .ints = (values)})
#define IR_SIZES(key, n, values) ((ir_attr){key, IR_ATTR_SIZES, n, .sizes = (values)})

/* A row of the op table (ops/ops.def). */
typedef struct {
    int id;
    const char *name;
    int inputs; /* IR_UNKNOWN for any number. */
    unsigned traits;
    ir_dtype (*dtype)(ir_graph *g, const ir_node *n);
    ir_shape (*shape)(ir_graph *g, const ir_node *n);       /* NULL: that of its lowering. */
    const ir_node *(*lower)(ir_graph *g, const ir_node *n); /* NULL for a primitive. */
} ir_op;

/* What the user's scopes say of a node. */
typedef enum {
    IR_KEEP_DTYPE = 1,
    IR_RECOMPUTE = 2,
    IR_BACKWARD = 4,
    IR_OPTIMIZER = 8,
    IR_UNFUSED = 16,
    IR_MAY_ROUND = 128, /* No scope's: mixed precision may store it narrow. */
} ir_mark;

/* The user's node that a node came from. Every pass hands it on to the nodes that it makes. */
typedef struct {
    const char *name;
    unsigned marks;
    int region;     /* With IR_RECOMPUTE: which use of the scope, or 0. */
    const char *op; /* Its type as TensorFlow names it, for the precision lists; or NULL. */
} ir_origin;

/* The same for two origins if and only if one node may serve both. Being backward, or part of the
 * optimizer, makes no difference. */
static inline int64_t ir_sharing_class(ir_origin origin)
{
    return (int64_t)origin.region << 8 |
           (origin.marks & (IR_KEEP_DTYPE | IR_RECOMPUTE | IR_UNFUSED));
}

struct ir_node {
    const ir_op *op;
    int id; /* Its place in the graph's nodes. */
    int input_count, control_count, attr_count;
    const ir_node *const *in;
    const ir_node *const *control; /* Run before this node, although it does not read them. */
    const ir_attr *attrs;
    ir_origin origin;
    ir_dtype dtype;
    ir_shape shape;
    const ir_node *lowered; /* In a graph with shapes, the same value by a composite's lowering. */
};

/* What all the graphs of one import or one compilation share. */
typedef struct {
    mem_arena *scratch; /* Holds the graphs. */
    mem_arena *lasting; /* Holds new tensor data and the sizes: what a compiled program keeps. */
    sym_table *sizes;
    const ir_tensor *inputs; /* Of the run that caused the compilation, or NULL. */
    const unsigned *fixed;   /* For each of them, the dimensions to take as constants; or NULL. */
    bool is_for_run;         /* Their elements are the user's, and not made up. */
    bool broadcast_at_run_time; /* Do not guard on which operand's dimension is 1. */
    const ir_node *wanted;      /* See ops_need_sizes. */
    const ir_node *lowering;    /* The outermost composite being lowered, for messages. */
} ir_context;

typedef VEC(const ir_node *) ir_nodes;

struct ir_graph {
    ir_context *context;
    bool has_shapes; /* Otherwise only dtypes are inferred, and every rank is IR_UNKNOWN. */
    bool shares;     /* ir_emit returns an equal node that it made before, if there is one. */
    ir_nodes nodes;
    ir_nodes inputs, outputs; /* Passes keep every input, used or not. */
    ir_nodes effects;         /* Nodes that run even if nothing reads them. Checks, once lowered. */
    ir_origin origin;         /* Given to new nodes. */
    map shared;
    VEC(struct ops_known *) known; /* The memory of ops/values.h. */
};

ir_context *ir_context_new(mem_arena *scratch, mem_arena *lasting);
ir_graph *ir_graph_new(ir_context *context, bool has_shapes);

/* Adds a node with the op, inputs, control edges and attributes of draft, and infers its type.
 * In a graph with shapes a composite is lowered at once, into nodes that precede it. */
const ir_node *ir_emit(ir_graph *g, const ir_node *draft);

/* For ir_emit and the verifier. */
ir_dtype ir_infer_dtype(ir_graph *g, const ir_node *n);

/* `marked` is by node id. Adds all that those nodes read or wait for, directly or not. */
void ir_mark_ancestors(const ir_graph *g, bool *marked);

/* Raises "origin (op): message". */
_Noreturn void ir_refuse(ir_graph *g, const ir_node *n, sw_status status, const char *format, ...)
    BASE_PRINTF(4);
#define ir_reject(g, n, ...) ir_refuse(g, n, SW_INVALID_ARGUMENT, __VA_ARGS__)
#define ir_unsupported(g, n, ...) ir_refuse(g, n, SW_UNSUPPORTED, __VA_ARGS__)

/* NULL if the node has no attribute of that name. */
const ir_attr *ir_find_attr(const ir_node *n, const char *name);

/* Raises SW_INVALID_ARGUMENT unless the node has the attribute, of that kind. An empty list passes
 * for a list of any kind. */
const ir_attr *ir_need_attr(const ir_node *n, const char *name, ir_attr_kind kind);

/* These give the fallback if the attribute is absent. */
int64_t ir_int(const ir_node *n, const char *name, int64_t fallback);
double ir_float(const ir_node *n, const char *name, double fallback);
const char *ir_string(const ir_node *n, const char *name, const char *fallback);

const sym *ir_size(const ir_graph *g, int64_t value);
const sym *ir_product(const ir_graph *g, const ir_shape *shape, int from, int to); /* Of dims. */
const sym *ir_count(const ir_graph *g, const ir_node *n);                          /* Elements. */
bool ir_same_shape(const ir_shape *a, const ir_shape *b); /* By algebra alone. */
int64_t ir_tensor_count(const ir_tensor *tensor);
bool ir_same_type(const ir_tensor *a, const ir_tensor *b); /* The dtype and the dimensions. */

/* Appends a dimension; raises SW_UNSUPPORTED beyond IR_MAX_RANK. */
void ir_shape_push(ir_shape *shape, const sym *dim);

/* "[5,37]", by the hints: for messages. */
const char *ir_shape_text(const ir_graph *g, const ir_shape *shape);

#endif
