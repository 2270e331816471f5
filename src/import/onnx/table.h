/* A row of ONNX's import table, and what its functions work with. */
#ifndef IMPORT_ONNX_TABLE_H
#define IMPORT_ONNX_TABLE_H

#include "import/nest.h"
#include "import/onnx/proto.h"

enum { ONNX_NEWEST_OPSET = 29 };

/* A sequence is a list, and an optional is a list of one value or none. */
typedef struct {
    const ir_node *node; /* NULL for an input that is left out. */
    bool is_optional, is_sequence;
    ir_dtype element; /* Of the tensors in either. */
    int narrow_bits;  /* As onnx_narrow_bits. */
} onnx_value;

typedef VEC(onnx_value) onnx_values;

typedef struct {
    const import_source *source;
    onnx_model model;
    int node_count;
} onnx_reader;

/* The names of one graph, or of one call of a function. */
typedef struct onnx_scope {
    onnx_reader *reader;
    ir_graph *g;
    int64_t opset;
    int depth;
    const onnx_attrs *arguments, *defaults; /* Of the function that it is in, or NULL. */
    map values;
    struct onnx_scope *outer; /* Whose names it sees, */
    import_nest *nest;        /* through this. */
} onnx_scope;

typedef struct onnx_row onnx_row;

/* A node that is being imported. */
typedef struct {
    onnx_scope *scope;
    ir_graph *g;
    mem_arena *arena; /* The graph's. */
    onnx_node node;   /* Without references among its attributes. */
    const onnx_row *row;
    onnx_values in, out;
    VEC(ir_attr) attrs; /* Mapped already. */
    onnx_value typed;   /* By its type attribute: `element`, or IR_NONE, and `narrow_bits`. */
} onnx_site;

struct onnx_row {
    const char *name;
    ops_id op;

    /* A letter for each input. Capitals stand for one dtype: T any, N a number, F a float, I an
     * integer. The others are on their own: t, n, f and i as those, b bool, q an integer of any
     * width, c anything that casts, s a sequence, v any value. Those after ? may be left out, and *
     * repeats the last. */
    const char *inputs;

    /* Words. `a` copies the attribute a, and `a!` requires it; `a=v` sets ours to a string or a
     * digit; `a@` is a data type, which becomes `dtype`; `a>1` becomes input 1; `a$` becomes a
     * further operand, by default the next of `defaults`; `-a` is accepted and not copied. A node
     * with any other attribute is refused. */
    const char *attrs;

    /* Words: a dtype, a digit for that of an input, or @ for the type attribute's and else that of
     * input 0. A final * repeats the last. NULL stands for "@". */
    const char *outputs;

    void (*import)(onnx_site *s); /* NULL for onnx_emit_outputs. */
    const char *formula;          /* Of OP_POINTWISE. */
    float defaults[2];
    int64_t since; /* The first opset with this meaning, unless attributes tell them apart. */
};

/* table.c */

/* NULL if the table lacks the op. */
const onnx_row *onnx_find_row(const onnx_node *node);

/* For the tests and the list of ops: row i's name, and then NULL. It is no public interface. */
SW_API const char *sw_internal_onnx_row(int i);

/* rows.c */

/* What follows the attribute's name in the row's words: "@", "!", ">1", "$", or "-" or "" for the
 * rest. NULL if the row does not take it. Only the first characters count. */
const char *onnx_attr_rule(const onnx_row *row, const char *name);

/* Checks the site's inputs and attributes against its row, and gives it its outputs. */
void onnx_apply_row(onnx_site *s);

/* Gives a site the outputs of a mapping that the program registered. */
void onnx_apply_mapping(onnx_site *s, const import_mapping *mapping);

_Noreturn void onnx_reject(const onnx_site *s, const char *format, ...) BASE_PRINTF(2);

/* NULL if the node lacks it. Rejects another kind. */
const onnx_attr *onnx_attr_of(const onnx_site *s, const char *name, onnx_attr_kind kind);
int64_t onnx_int(const onnx_site *s, const char *name, int64_t fallback);
const char *onnx_string(const onnx_site *s, const char *name, const char *fallback);

/* An attribute of numbers as a constant. One float has the dtype of input 0, if there is one. */
const ir_node *onnx_as_operand(const onnx_site *s, const onnx_attr *attr);

const ir_node *onnx_input(const onnx_site *s, int i); /* NULL if it is left out. */
void onnx_set_input(onnx_site *s, int i, const ir_node *x);
void onnx_add_attr(onnx_site *s, ir_attr attr);
void onnx_give(onnx_site *s, const ir_node *output);

/* Emits an op with the site's attributes, and with inputs of which any may be NULL. It gets `dtype`
 * if it needs one, and `result` unless that is negative. */
const ir_node *onnx_emit(const onnx_site *s, ir_graph *g, ops_id op, int count,
                         const ir_node *const *inputs, ir_dtype dtype, int result);

/* The row's op, for each output. */
void onnx_emit_outputs(onnx_site *s);

/* For graphs without shapes. */
const ir_node *onnx_vector(ir_graph *g, int count, const int64_t *values);
const ir_node *onnx_scalar(ir_graph *g, const ir_node *x); /* Of one element. */
const ir_node *onnx_binary(ir_graph *g, ops_id op, const ir_node *a, const ir_node *b);
const ir_node *onnx_size_of_axis(ir_graph *g, const ir_node *x, int64_t axis);
const ir_node *onnx_move_axis(ir_graph *g, const ir_node *x, int64_t from, int64_t to);

/* graphs.c */

onnx_scope *onnx_open_scope(onnx_scope *outer, import_nest *nest, ir_graph *g);
void onnx_define(onnx_scope *scope, const char *name, onnx_value value);
onnx_value onnx_lookup(onnx_scope *scope, const char *name); /* Raises if there is none. */
onnx_value onnx_constant(const onnx_scope *scope, onnx_tensor *tensor);

/* Defines the initializers that are not inputs already, and imports the nodes. */
void onnx_import_nodes(onnx_scope *scope, const onnx_graph *graph);

/* Imports the site's attribute of that name into g, which is part of the nest. */
onnx_values onnx_import_graph(const onnx_site *s, const char *attr, import_nest *nest, ir_graph *g,
                              onnx_values arguments);

/* survey.c */

/* Refuses a model with anything that the engine lacks, and lists all of that. */
void onnx_survey(const onnx_reader *reader, const onnx_graph *graph);

/* adapters.c */

void onnx_import_identity(onnx_site *s);
void onnx_import_constant(onnx_site *s);
void onnx_import_fill(onnx_site *s);
void onnx_import_cast(onnx_site *s);
void onnx_import_log(onnx_site *s);
void onnx_import_fold(onnx_site *s);
void onnx_import_mean(onnx_site *s);
void onnx_import_clip(onnx_site *s);
void onnx_import_shape(onnx_site *s);
void onnx_import_concat(onnx_site *s);
void onnx_import_cumulate(onnx_site *s);
void onnx_import_softmax(onnx_site *s);
void onnx_import_einsum(onnx_site *s);
void onnx_import_one_hot(onnx_site *s);
void onnx_import_range(onnx_site *s);
void onnx_import_nonzero(onnx_site *s);
void onnx_import_compress(onnx_site *s);
void onnx_import_unique(onnx_site *s);
void onnx_import_resize(onnx_site *s);
void onnx_import_roi_align(onnx_site *s);
void onnx_import_quantize(onnx_site *s);
void onnx_import_reverse_sequence(onnx_site *s);
void onnx_import_versioned(onnx_site *s);

/* flow.c */

/* A loop that counts its steps, in i64 from 0. */
typedef struct {
    import_nest nest;
    const ir_node *step; /* In the body. */
    const ir_node *count;
} onnx_loop;

/* `count` and `condition` are scalars of g, or NULL. */
onnx_loop onnx_start_loop(ir_graph *g, const ir_node *count, const ir_node *condition);
void onnx_finish_loop(onnx_loop *loop, const ir_node *condition);

/* In the body: the step, counted from the end if `backwards`; and that row of an outer tensor. */
const ir_node *onnx_place(onnx_loop *loop, bool backwards);
const ir_node *onnx_row_of(onnx_loop *loop, const ir_node *x, const ir_node *place);

/* A state that collects x from each step: in turn, or if the loop has a count, at `place`. */
const ir_node *onnx_collect(onnx_loop *loop, const ir_node *x, const ir_node *place);

/* After the loop: what that state collected, stacked. `shape` is that of a row, or NULL. */
const ir_node *onnx_stacked(const onnx_loop *loop, const ir_node *state, ir_dtype dtype,
                            const ir_node *shape);

const ir_node *onnx_new_list(ir_graph *g, ir_dtype element);
const ir_node *onnx_list_length(ir_graph *g, const ir_node *list);
const ir_node *onnx_list_get(ir_graph *g, const ir_node *list, const ir_node *at, ir_dtype dtype);

void onnx_import_if(onnx_site *s);
void onnx_import_loop(onnx_site *s);
void onnx_import_scan(onnx_site *s);

/* sequences.c */

void onnx_import_sequence_empty(onnx_site *s);
void onnx_import_sequence_construct(onnx_site *s);
void onnx_import_sequence_length(onnx_site *s);
void onnx_import_sequence_at(onnx_site *s);
void onnx_import_sequence_insert(onnx_site *s);
void onnx_import_sequence_erase(onnx_site *s);
void onnx_import_sequence_map(onnx_site *s);
void onnx_import_split_to_sequence(onnx_site *s);
void onnx_import_concat_from_sequence(onnx_site *s);
void onnx_import_optional(onnx_site *s);
void onnx_import_optional_has(onnx_site *s);
void onnx_import_optional_get(onnx_site *s);

/* recurrent.c */

void onnx_import_recurrent(onnx_site *s);
void onnx_import_linear_attention(onnx_site *s);
void onnx_import_suppression(onnx_site *s);

#endif
