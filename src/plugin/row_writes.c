#include "plugin/row_writes.h"

#include "plugin/in_place.h"
#include "plugin/setup.h"
#include "runtime/options.h"
#include "runtime/scatter.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LABEL "spotweld"
#define OPTIONS "_spotweld_kernel_options"

static const struct {
    const char *op;
    ops_id combine;
} writes[] = {
    {"ResourceScatterUpdate", OP_COPY},
    {"ResourceScatterAdd", OP_ADD},
    {"ResourceScatterSub", OP_SUB},
    {"ResourceScatterMul", OP_MUL},
};

/* Its place in `writes`, or -1. */
static int write_of(const tf_node *def)
{
    for (int i = 0; i < BASE_COUNT(writes); i++)
        if (plugin_is(def, writes[i].op))
            return i;
    return -1;
}

/* A v1 session's variable stays with TensorFlow's kernel, which has the right error if it is not
 * initialized. So do narrow types, for which the engine widens the rows. */
bool plugin_can_write_rows(const plugin_survey *s, const tf_node *def)
{
    if (!tf_in_place.TensorType || s->options->atomic_updates || def->input_count != 3 ||
        write_of(def) < 0)
        return false;

    const plugin_variable *v = plugin_variable_of(s, def->in[0]);
    ir_dtype dtype = tf_to_dtype(tf_int(def, "dtype", 0));
    return v && (v->kind == VARIABLE_CAPTURED || v->kind == VARIABLE_PASSED) && v->shape.rank > 0 &&
           dtype != IR_NONE && ir_dtype_size(dtype) >= 4;
}

void plugin_draft_row_write(plugin_draft *draft, const plugin_options *options)
{
    draft_string(draft, "_kernel", (wire_bytes){LABEL, strlen(LABEL)});
    draft_string(draft, OPTIONS, options->text);
}

typedef struct {
    kernel_routine routine; /* Without its sizes. */
    const kernel_target *target;
    atomic_int threads; /* If no option gives them, 0 until a run has asked TensorFlow. */
} kernel;

static void read_node(void *self, tf_node node, mem_arena *scratch)
{
    kernel *k = self;
    const tf_attr *text = tf_find_attr(&node, OPTIONS);
    plugin_options options;
    sw_error error;

    ERROR_ASSERT(text && text->kind == TF_ATTR_STRING && write_of(&node) >= 0);
    if (!plugin_options_read(&options, *text->bytes, &error))
        error_raise(error.status, "%s", error.message);
    k->routine = (kernel_routine){OP_SCATTER, writes[write_of(&node)].combine,
                                  tf_to_dtype(tf_int(&node, "dtype", 0)),
                                  tf_to_dtype(tf_int(&node, "Tindices", 0))};
    ERROR_ASSERT(k->routine.dtype != IR_NONE && ir_dtype_size(k->routine.dtype) >= 4);
    k->target = runtime_options_target(&options.engine);
    k->threads = options.engine.threads;
}

static void *create(TF_Construction *context)
{
    return plugin_construct(context, calloc(1, sizeof(kernel)), read_node, "a scatter");
}

typedef struct {
    kernel *k;
    TF_Context *context;
    TF_Tensor *table, *indices, *updates;
    mem_arena scratch;
    kernel_routine routine;
    const void *in[4];
} call;

static int64_t count_from(const TF_Tensor *tensor, int axis)
{
    int64_t count = 1;

    for (; axis < tf.NumDims(tensor); axis++)
        count *= tf.Dim(tensor, axis);
    return count;
}

static const char *shape_text(mem_arena *arena, const TF_Tensor *tensor)
{
    const char *text = "";

    for (int d = 0; d < tf.NumDims(tensor); d++)
        text = mem_format(arena, "%s%s%" PRId64, text, d ? "," : "", tf.Dim(tensor, d));
    return text;
}

/* Without indices, TensorFlow looks only at the ranks. */
static void check_shapes(call *c)
{
    int outer = tf.NumDims(c->indices), rank = tf.NumDims(c->updates);
    bool fits = tf.NumDims(c->table) > 0 && (!rank || rank == outer + tf.NumDims(c->table) - 1);

    for (int d = 0; fits && c->routine.length && d < rank; d++)
        fits = tf.Dim(c->updates, d) ==
               (d < outer ? tf.Dim(c->indices, d) : tf.Dim(c->table, d - outer + 1));
    if (!fits)
        error_raise(SW_INVALID_ARGUMENT,
                    "updates of shape [%s] do not fit indices [%s] and a variable of shape [%s]",
                    shape_text(&c->scratch, c->updates), shape_text(&c->scratch, c->indices),
                    shape_text(&c->scratch, c->table));
}

static void check_indices(const kernel_routine *r, const void *indices)
{
    for (int64_t i = 0; i < r->length; i++) {
        int64_t index = ir_load_integer(r->index_dtype, indices, i);
        if (index < 0 || index >= r->outer)
            error_raise(SW_INVALID_ARGUMENT,
                        "indices[%" PRId64 "] = %" PRId64 " is not in [0, %" PRId64 ")", i, index,
                        r->outer);
    }
}

/* Every update is then row 0 of a table of one row. */
static void spread_scalar(call *c)
{
    size_t size = (size_t)ir_dtype_size(c->routine.dtype);
    char *row = mem_alloc(&c->scratch, (size_t)c->routine.inner, size);

    for (size_t i = 0; i < (size_t)c->routine.inner; i++)
        memcpy(row + i * size, c->in[2], size);
    c->in[2] = row;
    c->in[3] = MEM_NEW(&c->scratch, int64_t, c->routine.length);
    c->routine.has_sources = true;
}

/* Nothing is written unless all of it can be. */
static void write_rows(void *context)
{
    call *c = context;
    kernel_routine *r = &c->routine;

    r->length = count_from(c->indices, 0);
    check_shapes(c);
    r->outer = tf.Dim(c->table, 0);
    r->inner = count_from(c->table, 1);
    c->in[0] = tf.TensorData(c->table);
    c->in[1] = tf.TensorData(c->indices);
    c->in[2] = tf.TensorData(c->updates);
    check_indices(r, c->in[1]);
    if (!r->length || !r->inner)
        return;
    if (!tf.NumDims(c->updates))
        spread_scalar(c);
    if (!c->k->threads) {
        runtime_options asked = {.threads = plugin_intra_op_threads(&c->scratch, c->context)};
        c->k->threads = runtime_options_threads(&asked);
    }
    runtime_scatter_in_place(c->k->target, c->k->threads, *r, c->in);
}

static void compute(void *self, TF_Context *context)
{
    kernel *k = self;
    call c = {k, context, .routine = k->routine};
    TF_Status *status = tf.NewStatus();
    TF_VariableLocks *locks = NULL;
    sw_error error;

    if (plugin_lock_variables(context, 1, (int[]){0}, &k->routine.dtype, &c.table, &locks, status))
        tf.GetInput(context, 1, &c.indices, status);
    if (c.indices)
        tf.GetInput(context, 2, &c.updates, status);
    if (c.updates && !error_catch(write_rows, &c, &error))
        plugin_set_status(status, &error);
    tf.DeleteTensor(c.table); /* First, or the next writer would find it held, and copy it. */
    plugin_unlock_variables(&locks);
    tf.DeleteTensor(c.indices);
    tf.DeleteTensor(c.updates);
    mem_arena_free(&c.scratch);
    if (tf.GetCode(status) != TF_OK)
        tf.OpKernelContext_Failure(context, status);
    tf.DeleteStatus(status);
}

void plugin_register_row_writes(TF_Status *status)
{
    for (int i = 0; tf_in_place.TensorType && i < BASE_COUNT(writes) && tf.GetCode(status) == TF_OK;
         i++) {
        TF_KernelBuilder *builder = tf.NewKernelBuilder(writes[i].op, "CPU", create, compute, free);
        tf_in_place.KernelBuilder_Label(builder, LABEL);
        tf.RegisterKernelBuilder(writes[i].op, builder, status);
    }
}
