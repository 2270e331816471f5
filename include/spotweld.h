/* Spotweld's public C interface.
 *
 * A graph is loaded from a file or built from ops. A session compiles and runs graphs, and holds
 * their variables. A registry holds a program's own ops and import mappings.
 *
 * A function that can fail returns a status, and fills in *error unless that is NULL. Nothing
 * aborts, exits or prints. What a function is given it only borrows for the call, and any thread
 * may call it at any time, unless its comment says otherwise.
 *
 * Enums only ever gain values, so expect statuses, dtypes and kinds of attribute that are not named
 * here. A struct keeps its layout for ever, unless its comment says that it may grow. */
#ifndef SPOTWELD_H
#define SPOTWELD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SW_API __attribute__((visibility("default")))

typedef enum sw_status {
    SW_OK,
    SW_INVALID_ARGUMENT, /* The graph, an input or an option is wrong. */
    SW_UNSUPPORTED,      /* Valid, but beyond what the engine can compile. */
    SW_NOT_FOUND,        /* No graph has that id, or no variable that name. */
    SW_OUT_OF_MEMORY,
    SW_IO_ERROR,
    SW_INTERNAL, /* A fault in Spotweld. */
    SW_CANCELLED,
} sw_status;

/* Owned by the caller, so that reporting a failure never allocates. */
typedef struct sw_error {
    sw_status status;
    char message[2048];
} sw_error;

/* The library's version, as "major.minor.patch". The text is static. */
SW_API const char *sw_version(void);

/* Moves the oldest of the process's warnings into warning->message, and returns 1; or else 0. */
SW_API int sw_take_warning(sw_error *warning);

/* Tensors */

typedef enum sw_dtype {
    SW_BOOL, /* One byte, 0 or 1. */
    SW_INT8,
    SW_INT16,
    SW_INT32,
    SW_INT64,
    SW_UINT8,
    SW_UINT16,
    SW_UINT32,
    SW_UINT64,
    SW_FLOAT16,
    SW_BFLOAT16,
    SW_FLOAT32,
    SW_FLOAT64,
} sw_dtype;

enum { SW_MAX_RANK = 16, SW_UNKNOWN = -1 };

/* Dense, row-major, in the machine's byte order, and aligned as its elements are. Without data it
 * describes a tensor, and then its rank or any of its sizes may be SW_UNKNOWN. */
typedef struct sw_tensor {
    const char *name;
    sw_dtype dtype;
    int rank;
    int64_t shape[SW_MAX_RANK];
    void *data;
} sw_tensor;

/* NumPy's name, such as "float32", as static text; NULL for what is no dtype. */
SW_API const char *sw_dtype_name(sw_dtype dtype);

/* The size of its data; 0 if that is unknown. */
SW_API size_t sw_tensor_bytes(const sw_tensor *tensor);

/* Frees the data of a tensor that a session gave out, even after the session is gone, and sets it
 * to NULL. Accepts NULL data. */
SW_API void sw_tensor_release(sw_tensor *tensor);

/* Graphs */

typedef struct sw_graph sw_graph;
typedef struct sw_registry sw_registry;

/* Loads an ONNX file, a SavedModel's folder or a frozen GraphDef. Weights are mapped, so the files
 * must not be written to while the graph is in use. options is NULL, or "name=value" strings and
 * then NULL: "signature=NAME", "outputs=NAME,NAME". In that list a backslash makes the next
 * character part of the name. registry may be NULL. The caller frees *graph, which is NULL after a
 * failure. */
SW_API sw_status sw_graph_load(const char *path, const char *const *options,
                               const sw_registry *registry, sw_graph **graph, sw_error *error);

/* The same for a model that is one file. The bytes are not copied: they must stay as they are until
 * the graph, and every session that it was added to, are freed. */
SW_API sw_status sw_graph_load_bytes(const void *bytes, size_t size, const char *const *options,
                                     const sw_registry *registry, sw_graph **graph,
                                     sw_error *error);

/* Sessions keep what they need of it. Accepts NULL. */
SW_API void sw_graph_free(sw_graph *graph);

/* An input or an output. The graph owns it, and later versions may append fields. */
typedef struct sw_port {
    sw_tensor tensor;                    /* Without data. */
    const char *size_names[SW_MAX_RANK]; /* Such as "batch", for an unknown size; or NULL. */
    int is_optional;                     /* A run may leave this input out. */
} sw_port;

SW_API int sw_graph_input_count(const sw_graph *graph);
SW_API int sw_graph_output_count(const sw_graph *graph);

/* NULL if i is out of range. */
SW_API const sw_port *sw_graph_input_at(const sw_graph *graph, int i);
SW_API const sw_port *sw_graph_output_at(const sw_graph *graph, int i);

/* Building. One thread at a time builds a graph, until it is first added to a session. The first
 * failure sticks: later calls do nothing and return NULL, and sw_session_add reports it. */

/* The result of an op. Its graph owns it. */
typedef struct sw_value sw_value;

typedef enum sw_attr_kind {
    SW_ATTR_INT, /* Bools too. */
    SW_ATTR_FLOAT,
    SW_ATTR_DTYPE,
    SW_ATTR_STRING,
    SW_ATTR_INTS,
    SW_ATTR_FLOATS,
    SW_ATTR_TENSOR,
} sw_attr_kind;

typedef struct sw_attr {
    const char *name;
    sw_attr_kind kind;
    int count; /* Of a list. */
    union {
        int64_t i;
        double f;
        sw_dtype dtype;
        const char *string;
        const int64_t *ints;
        const double *floats;
        const sw_tensor *tensor;
    };
} sw_attr;

/* registry may be NULL. Without memory it returns NULL, which counts as a graph that has failed. */
SW_API sw_graph *sw_graph_new(const sw_registry *registry);
SW_API sw_status sw_graph_status(const sw_graph *graph, sw_error *error);

/* With the name, dtype and shape of the description. */
SW_API const sw_value *sw_graph_input(sw_graph *graph, const sw_tensor *description);
SW_API const sw_value *sw_graph_constant(sw_graph *graph, const sw_tensor *tensor);
SW_API const sw_value *sw_graph_scalar(sw_graph *graph, sw_dtype dtype, double value);

/* The value, at the start of a run, of the session's variable with the tensor's name. A session
 * that has none of that name starts one from the tensor. */
SW_API const sw_value *sw_graph_variable(sw_graph *graph, const sw_tensor *initial);

/* Adds a registered op, or one of the engine's, which have TensorFlow's names, inputs and
 * attributes. Type attributes that the inputs show may be left out. The string attribute "name"
 * names the node in messages. Returns the first output. */
SW_API const sw_value *sw_graph_op(sw_graph *graph, const char *op, int input_count,
                                   const sw_value *const *inputs, int attr_count,
                                   const sw_attr *attrs);

/* Output i of the op whose first output that is. */
SW_API const sw_value *sw_graph_result(sw_graph *graph, const sw_value *first, int i);

/* Each run that succeeds ends by giving the variable this value. */
SW_API void sw_graph_assign(sw_graph *graph, const char *variable, const sw_value *value);
SW_API void sw_graph_output(sw_graph *graph, const char *name, const sw_value *value);

/* Sessions. A process may fork at any time: the fork waits for the calls in progress, and the child
 * can go on using every session. */

typedef struct sw_session sw_session;

/* options is NULL, or strings such as "threads=4" and then NULL. They override environment
 * variables such as SPOTWELD_THREADS, and an empty value means the default. The caller frees
 * *session, which is NULL after a failure. */
SW_API sw_status sw_session_new(const char *const *options, sw_session **session, sw_error *error);

/* No call on it may be in progress. Accepts NULL. */
SW_API void sw_session_free(sw_session *session);

/* Gives the graph an id, which is above 0 and never used again. Many sessions may share a graph. */
SW_API sw_status sw_session_add(sw_session *session, const sw_graph *graph, int64_t *id,
                                sw_error *error);

/* Does the work of a first run on such inputs, and changes no variable. Inputs may lack data, have
 * unknown sizes, or be left out. */
SW_API sw_status sw_session_compile(sw_session *session, int64_t id, int input_count,
                                    const sw_tensor *inputs, sw_error *error);

/* Inputs are matched by name, or by place if their name is NULL. They are read where they are, and
 * never written. outputs has room for all of the graph's, in their order, and is not read. On
 * success the caller releases each; its data is aligned to 64 bytes, and its name lasts while the
 * session has the graph. After a failure their data is NULL, and no variable has changed.
 *
 * Runs go on side by side, also of one graph, but those that assign variables take turns. */
SW_API sw_status sw_session_run(sw_session *session, int64_t id, int input_count,
                                const sw_tensor *inputs, int output_count, sw_tensor *outputs,
                                sw_error *error);

/* The graph's runs that have begun end with SW_CANCELLED, before their next kernel. This does not
 * wait for them, and later runs are not affected. */
SW_API sw_status sw_session_cancel(sw_session *session, int64_t id, sw_error *error);

/* Frees what the session holds for the graph, once its runs have ended. Variables stay. */
SW_API sw_status sw_session_remove(sw_session *session, int64_t id, sw_error *error);

/* Gives a copy of a variable, which the caller releases. Its name lasts as long as the session. */
SW_API sw_status sw_session_read_variable(sw_session *session, const char *name, sw_tensor *value,
                                          sw_error *error);

/* Copies the tensor into the variable with its name, which keeps its dtype. */
SW_API sw_status sw_session_write_variable(sw_session *session, const sw_tensor *value,
                                           sw_error *error);

/* A program's own ops and import mappings. Their functions are called on any thread, side by side,
 * and as often as the engine likes, so their results must depend on the node alone. They must
 * return, never throw, and not call a session. On failure they say why in error->message. */

/* What those functions are told. It lasts for the call, and later versions may append fields. */
typedef struct sw_node {
    const char *name;
    void *user; /* As registered. */
    int input_count, output_count, attr_count;
    const sw_tensor *inputs;       /* As far as they are known. Only a kernel gets data. */
    const sw_value *const *values; /* Of the inputs, for a lowering; NULL for one left out. */
    const sw_attr *attrs;
} sw_node;

typedef sw_status sw_op_step(const sw_node *node, sw_tensor *outputs, sw_error *error);

/* Builds the node's outputs from other ops, constants and scalars. The graph lasts for the call. */
typedef sw_status sw_lowering(const sw_node *node, sw_graph *graph, const sw_value **outputs,
                              sw_error *error);

/* Fields are only ever appended, and zero means their default. */
typedef struct sw_op {
    size_t struct_size; /* sizeof(sw_op) */
    const char *name;
    int input_count;  /* SW_UNKNOWN for any number. */
    int output_count; /* The default is 1. */
    void *user;

    /* Each output comes to these with the first input's dtype and shape, so either may be NULL. */
    sw_op_step *infer_types;  /* Sets dtypes, before any rank is known. */
    sw_op_step *infer_shapes; /* Sets ranks and shapes. */

    /* Exactly one of these. A lowering fuses with its neighbours. It and its infer_shapes know each
     * rank, but sizes that may vary from run to run are SW_UNKNOWN. */
    sw_lowering *lower;
    sw_op_step *kernel; /* Fills the outputs' data. */
} sw_op;

/* How to import a framework's op, in place of the engine's own way if there is one. Fields are only
 * ever appended, and zero means their default. */
typedef struct sw_mapping {
    size_t struct_size;    /* sizeof(sw_mapping) */
    const char *framework; /* "onnx" or "tensorflow" */
    const char *op;        /* In ONNX, outside the default domain: "domain::Op". */

    /* Exactly one of these. */
    const char *to;        /* As for sw_graph_op. Inputs, outputs and attributes carry over. */
    sw_lowering *function; /* It is called before any rank is known. */

    void *user;
    int output_count;    /* For a function, where the file does not say. The default is 1. */
    const char *formats; /* What the axes mean, as in "in0=NCHW in1=OIHW out0=NCHW". */
} sw_mapping;

/* NULL without memory. One thread at a time adds to a registry, and not while it is in use. */
SW_API sw_registry *sw_registry_new(void);
SW_API sw_status sw_registry_add_op(sw_registry *registry, const sw_op *op, sw_error *error);
SW_API sw_status sw_registry_add_mapping(sw_registry *registry, const sw_mapping *mapping,
                                         sw_error *error);

/* Graphs keep what they need of it, but `user` must outlive their sessions. Accepts NULL. */
SW_API void sw_registry_free(sw_registry *registry);

#ifdef __cplusplus
}
#endif

#endif
