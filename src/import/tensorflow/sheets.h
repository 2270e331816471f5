/* Writes pure functions: graphs for tf_import_function, with values where the file has variables.
 * A sheet is one in the making. What it uses from a sheet around it becomes an argument. */
#ifndef IMPORT_TENSORFLOW_SHEETS_H
#define IMPORT_TENSORFLOW_SHEETS_H

#include "import/tensorflow/topology.h"

typedef struct tf_sheet tf_sheet;

/* One of the file's, or the counter of a random op. */
typedef struct {
    const char *name;
    const tf_node *node;
    ir_dtype dtype;
    bool is_ref;       /* TensorFlow 1's kind, which stands for its value wherever that is read. */
    bool is_constant;  /* It has a first value, and no signature writes it. */
    ir_tensor initial; /* Filled in between writing a function and importing it. */

    /* The output that gives it its first value; NULL if there is none. */
    const tf_graph *origin_graph;
    tf_edge origin;
} tf_variable;

typedef VEC(tf_variable *) tf_variables;

/* An output on a sheet; or else a handle, which exists only while the file is read. */
typedef struct {
    tf_sheet *sheet;
    tf_edge edge;
    tf_variable *variable;
    const tf_node *array; /* A TensorArrayV3. */
} tf_value;

typedef VEC(tf_value) tf_values;

/* What the sheets of one graph share. */
typedef struct {
    mem_arena *arena;
    tf_graph library;      /* Has no nodes. */
    int64_t budget;        /* Of nodes and edges. */
    const char *name;      /* Given to new nodes, */
    const tf_node *marked; /* and so are the marks of this one, if any. */
    tf_variables used;     /* That were read before any write, perhaps more than once. */
    int functions, draws;
} tf_pad;

/* A loop, a branch or the whole graph. Its sheets share their arguments. */
typedef struct {
    tf_pad *pad;
    tf_sheet *around;    /* NULL for the whole graph. */
    tf_values arguments; /* As they are around it, with the variable whose value each is. */
    tf_variables written;
    map places;
    bool has_effect;
} tf_block;

struct tf_sheet {
    tf_block *block;
    tf_graph graph;
    tf_ints arguments; /* Their nodes. */
    tf_edges results, effects;
    map known; /* Variables' values, and copies of constants. */
    bool is_closed;
};

/* Raises once the graph has grown out of proportion to its file. */
void tf_spend(tf_pad *pad, int64_t count);

tf_block *tf_block_new(tf_pad *pad, tf_sheet *around);
tf_sheet *tf_sheet_new(tf_block *block);

/* Adds an argument that has this value around the block, and returns its place. */
int tf_add_argument(tf_block *block, tf_value given);
tf_value tf_get_argument(tf_sheet *sheet, int place);

/* Makes the variable's value an argument, unless it is one. */
void tf_carry(tf_block *block, tf_variable *variable);

/* The tensor on this sheet; of a variable, its value at this point. */
tf_value tf_use(tf_sheet *sheet, tf_value value);
void tf_assign(tf_sheet *sheet, tf_variable *variable, tf_value value);
bool tf_writes(const tf_block *block, const tf_variable *variable);

/* The variable's value if the sheet has read or written it, or NULL. */
const tf_value *tf_known_value(const tf_sheet *sheet, const tf_variable *variable);

/* The Const that makes the value, or NULL. */
const tf_node *tf_constant_of(tf_value value);

/* These add a node and return its first output. tf_write copies the attributes. */
tf_value tf_write(tf_sheet *sheet, const char *op, int input_count, const tf_value *inputs,
                  int attr_count, const tf_attr *attrs);
tf_value tf_write_constant(tf_sheet *sheet, ir_dtype dtype, int rank, int count, const void *data);

void tf_add_result(tf_sheet *sheet, tf_value value);
void tf_add_effect(tf_sheet *sheet, tf_value value);

/* The function, with only the nodes that its results and effects need. */
const tf_graph *tf_finish_sheet(tf_sheet *sheet);

/* Finishes the sheets, and returns an attribute that names their functions. */
tf_attr tf_functions_attr(const char *name, int count, tf_sheet *const *sheets);

#endif
