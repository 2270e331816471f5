/* A row of the import table, and what its functions work with. */
#ifndef IMPORT_TENSORFLOW_TABLE_H
#define IMPORT_TENSORFLOW_TABLE_H

#include "import/tensorflow/import.h"
#include "ops/build.h"

typedef struct tf_row tf_row;
typedef VEC(ir_attr) tf_ir_attrs;

/* One output of a node that is being imported. */
typedef struct {
    ir_graph *g;
    const tf_graph *graph;
    const tf_node *node;
    const tf_row *row;
    int result;
    ir_dtype dtype;
    ir_nodes in;           /* Without the strings. */
    ir_nodes control;      /* Of every node that tf_emit makes. */
    tf_ir_attrs attrs;     /* Mapped already; with `dtype` and `result` where they apply. */
    bool is_only_reshaped; /* Whatever reads the node is a Reshape. */
} tf_site;

struct tf_row {
    const char *name;
    ops_id op;
    tf_work work;
    uint64_t dtypes; /* Bit t for each ir_dtype t that the attribute `type` may have. */

    /* Words. `a` copies the attribute a if the node has it; `a:b` copies its b as our a; `a=v` sets
     * ours to a number or a string; `-a` accepts an attribute that is not copied. A node with any
     * other attribute, but for types and those that start with an underscore, is not taken. */
    const char *attrs;

    const char *type;    /* NULL for "T". */
    const char *outputs; /* Words: a dtype, or an attribute with one or a list. NULL for `type`. */
    const char *repeat;  /* An attribute that says how often the output is repeated. */
    const char *format;  /* An attribute that is NHWC or NCHW. It gives the channels' `axis`. */
    int64_t variables;   /* As in tf_support. */

    /* Words that give tensors their formats. `in1=HWCN` names that of input 1; `out0:a` takes that
     * of output 0 from the attribute a, or else NHWC. */
    const char *tags;

    /* Why a node with these attributes is not taken, or NULL. */
    const char *(*refuse)(const tf_node *node);

    /* NULL to emit `op` with the site's inputs and attributes. */
    const ir_node *(*import)(tf_site *s);
};

/* NULL if the table lacks the op. */
const tf_row *tf_find_row(const char *op, size_t length);

/* For the Python package and the tests: row i's op and dtypes, and then NULL. It is no public
 * interface. */
SW_API const char *sw_internal_import_row(int i, unsigned *dtypes);

/* attributes.c */

/* Why the row does not take the node's attributes, or NULL. */
const char *tf_refuse_attrs(mem_arena *arena, const tf_row *row, const tf_node *node);

/* The dtype that the row's type attribute has. */
ir_dtype tf_node_dtype(const tf_row *row, const tf_node *node);
int tf_output_dtypes(mem_arena *arena, const tf_row *row, const tf_node *node,
                     const ir_dtype **dtypes);

/* Returns false for a value that says nothing: a shape of unknown rank. */
bool tf_convert_attr(mem_arena *arena, const tf_attr *from, const char *name, ir_attr *to);
tf_ir_attrs tf_map_attrs(mem_arena *arena, const tf_row *row, const tf_node *node);

/* x, tagged if the row has a format for that "in" or "out". */
const ir_node *tf_tag(const tf_site *s, const char *side, int number, const ir_node *x);

/* Whether the attribute is that string. */
bool tf_is_text(const tf_attr *attr, int i, const char *text);

/* import.c */

bool tf_is_string_const(const tf_node *node);

/* Emits the row's op with the site's inputs, control edges and attributes. */
const ir_node *tf_emit(tf_site *s);

/* convolutions.c */

const char *tf_refuse_convolution(const tf_node *node);
const char *tf_refuse_fused_convolution(const tf_node *node);
/* sparse.c: the functions of the rows with sizes that depend on data. */

const char *tf_refuse_many_partitions(const tf_node *node);

const ir_node *tf_import_where(tf_site *s);
const ir_node *tf_import_partition(tf_site *s);
const ir_node *tf_import_difference(tf_site *s);
const ir_node *tf_import_filter(tf_site *s);
const ir_node *tf_import_unique(tf_site *s);
const ir_node *tf_import_sparse_segments(tf_site *s);
const ir_node *tf_import_sparse_segments_rows(tf_site *s);

/* ragged.c */

const char *tf_refuse_ragged(const tf_node *node);
const ir_node *tf_import_ragged(tf_site *s);

/* images.c */

bool tf_is_channels_first(const tf_node *node);
const char *tf_refuse_image(const tf_node *node);

/* adapters.c: the rows' functions. */

const char *tf_refuse_const(const tf_node *node);
const char *tf_refuse_truncation(const tf_node *node);
const char *tf_refuse_unsorted(const tf_node *node);
const char *tf_refuse_index_policy(const tf_node *node);
const char *tf_refuse_mirror_mode(const tf_node *node);
const char *tf_refuse_chain(const tf_node *node);

const ir_node *tf_import_const(tf_site *s);
const ir_node *tf_import_each(tf_site *s);
const ir_node *tf_import_cast(tf_site *s);
const ir_node *tf_import_axis_first(tf_site *s);
const ir_node *tf_import_sum(tf_site *s);
const ir_node *tf_import_range(tf_site *s);
const ir_node *tf_import_stitch(tf_site *s);
const ir_node *tf_import_segments(tf_site *s);
const ir_node *tf_import_in_top_k(tf_site *s);
const ir_node *tf_import_assert(tf_site *s);
const ir_node *tf_import_check_numerics(tf_site *s);
const ir_node *tf_import_fused_matmul(tf_site *s);
const ir_node *tf_import_composition(tf_site *s);

#endif
