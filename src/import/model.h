/* Between the readers of model files and the public API, which runs what they give. Everything here
 * raises. The caller puts the name of the main file before every message that lacks it. */
#ifndef IMPORT_MODEL_H
#define IMPORT_MODEL_H

#include "import/wire.h"
#include "ir/graph.h"

typedef struct import_mapping import_mapping;

/* What a reader gets. */
typedef struct {
    /* Build the graph in this. Its `lasting` arena, and all bytes that are mapped, outlive
     * everything that is compiled from the graph, so tensors and strings may point into them. */
    ir_context *context;
    mem_arena *temporary; /* Freed when the reader returns: for parsed messages and tables. */

    wire_bytes bytes;      /* Of the main file: the model, or its folder's saved_model.pb. */
    const char *name;      /* Its path, or some words for a model that came as bytes. */
    const char *folder;    /* That holds it; NULL for a model that came as bytes. */
    const char *signature; /* The one that the user asked for, or NULL. */

    VEC(const char *) outputs; /* Tensors that the user wants in place of the model's own. */

    const import_mapping *mappings; /* Those that the program registered, as a list. */
    struct import_files *files;     /* Private to files.c. */
} import_source;

/* An input or an output. */
typedef struct {
    const char *name;
    ir_dtype dtype;
    int rank;                          /* Or IR_UNKNOWN. */
    int64_t dim[IR_MAX_RANK];          /* IR_UNKNOWN for one that is free. */
    const char *dim_name[IR_MAX_RANK]; /* Of a free one, or NULL. Only for people to read. */
    const ir_tensor *fallback;         /* For an input that a run may leave out; or NULL. */
} import_port;

/* State that the session holds, by name, from one run to the next and for all its graphs. A weight
 * that nothing in the file ever writes is better a constant. */
typedef struct {
    const char *name;
    ir_tensor initial; /* From import_weight. Later values may have other shapes. */
    bool is_written;   /* By this graph. */
} import_variable;

/* What a reader gives, all of it in the context's arenas. */
typedef struct {
    /* Without shapes. Its inputs are `inputs`, and then the value of each variable, as a stable
     * input. Its outputs are `outputs`, and then the new value of each variable that is written. */
    const ir_graph *graph;
    VEC(import_port) inputs, outputs; /* An output's dtype may be left: it is the graph's. */
    VEC(import_variable) variables;
} import_model;

/* A row of the table in formats.c. */
typedef struct {
    const char *name;                     /* "an ONNX model" */
    bool (*recognizes)(wire_bytes bytes); /* By the start alone, for the rest may be cut off. */

    /* Fills in the model, which is all zeros. A model with ops that the engine lacks is refused
     * with SW_UNSUPPORTED, and with all of them in one list. */
    void (*read)(const import_source *source, import_model *model);
} import_format;

/* formats.c */

/* Reads the source in its format, or says what it seems to be instead. */
void import_read(const import_source *source, import_model *model);

/* files.c */

/* Sets the source's bytes, name and folder from the path of a file or of a SavedModel's folder. */
void import_open(import_source *source, const char *path);

/* Maps a file, read-only, by its path from the model's folder; one file is mapped once. Refuses a
 * path that leads outside that folder, and names the file in every message. */
wire_bytes import_map(const import_source *source, const char *relative_path);

/* A tensor with the dtype and the dimensions of `header`, whose elements are these bytes, in little
 * endian and at any alignment. They must be part of source->bytes, of a mapped file or of the
 * lasting arena. Large tensors are not copied. Refuses, in the name of `what`, a shape that does
 * not fit the number of bytes. */
ir_tensor import_weight(const import_source *source, const char *what, const ir_tensor *header,
                        wire_bytes bytes);

/* For a reader that has gone through mapped bytes, as for a checksum or to convert them: gives
 * their pages back to the system. They stay readable. */
void import_done_with(wire_bytes bytes);

/* mappings.c */

/* A framework's node, for a mapping. */
typedef struct {
    const char *op;
    int input_count, output_count; /* Outputs: IR_UNKNOWN if the file does not say. */
    const ir_node *const *in;      /* NULL for an optional input that is left out. */
    int attr_count;
    const ir_attr *attrs; /* All that an ir_attr can hold, by the framework's names; lasting. */
} import_call;

struct import_mapping {
    const import_mapping *next;
    const char *framework; /* "onnx" or "tensorflow". */
    const char *op;        /* In ONNX, outside the default domain: "domain::Op". */

    /* Emits the node's outputs into g, which has no shapes, under g->origin. */
    ir_nodes (*apply)(const import_mapping *self, ir_graph *g, const import_call *call);
};

/* NULL if there is none. A reader asks this before it looks in its own table. */
const import_mapping *import_find_mapping(const import_mapping *mappings, const char *framework,
                                          const char *op);

#endif
