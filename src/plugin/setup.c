#include "plugin/setup.h"

#include <stdlib.h>

typedef struct {
    void *kernel;
    plugin_node_reader *read;
    const char *what;
    TF_Buffer *def;
    mem_arena scratch;
} construction;

static void construct(void *state)
{
    construction *c = state;

    if (!c->kernel)
        error_raise(SW_OUT_OF_MEMORY, "out of memory for %s", c->what);
    c->read(c->kernel, tf_read_node(&c->scratch, (wire_bytes){c->def->data, c->def->length}),
            &c->scratch);
}

void *plugin_construct(TF_Construction *context, void *kernel, plugin_node_reader *read,
                       const char *what)
{
    TF_Status *status = tf.NewStatus();
    construction c = {kernel, read, what, tf.OpKernelConstruction_GetNodeDef(context, status)};
    sw_error error;

    if (c.def && !error_catch(construct, &c, &error))
        plugin_set_status(status, &error);
    if (tf.GetCode(status) != TF_OK)
        tf.OpKernelConstruction_Failure(context, status);
    mem_arena_free(&c.scratch);
    tf.DeleteBuffer(c.def);
    tf.DeleteStatus(status);
    return kernel;
}

int plugin_intra_op_threads(mem_arena *arena, TF_Context *context)
{
    enum { INTRA_OP_THREADS = 2, MOST_THREADS = 1024 };
    TF_Buffer *config = plugin_new_buffer(arena);
    const char *variable = getenv("TF_NUM_INTRAOP_THREADS");

    tf.GetSerializedConfigProto(context, config, plugin_new_status(arena));

    wire_bytes bytes = {config->data, config->length};
    int64_t threads = (int64_t)wire_find(bytes, INTRA_OP_THREADS).value;
    if (threads <= 0 && variable)
        threads = strtol(variable, NULL, 10);
    return threads <= 0 ? 0 : (int)(threads < MOST_THREADS ? threads : MOST_THREADS);
}
