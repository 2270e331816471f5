/* The table of model formats. */
#include "import/foreign.h"
#include "import/model.h"
#include "import/onnx/model.h"
#include "import/tensorflow/frozen.h"
#include "import/tensorflow/saved_model.h"

#include <string.h>

/* The first that recognizes a file reads it. */
static const import_format formats[] = {
    {"a SavedModel", tf_is_saved_model, tf_read_saved_model},
    {"an ONNX model", onnx_recognizes, onnx_read},
    {"a frozen TensorFlow graph", tf_is_frozen_graph, tf_read_frozen_graph},
};

static void walk_fields(void *bytes)
{
    wire_bytes rest = *(const wire_bytes *)bytes;

    for (wire_field field; wire_next(&rest, &field);)
        continue;
}

static const import_format *find_format(wire_bytes bytes, const char *name)
{
    const char *foreign = import_describe_foreign(bytes);
    sw_error error;

    if (foreign)
        error_raise(SW_INVALID_ARGUMENT, "%s", foreign);
    for (const import_format *format = formats; format < formats + BASE_COUNT(formats); format++) {
        if (!format->recognizes(bytes))
            continue;
        if (!error_catch(walk_fields, &bytes, &error))
            error_raise(SW_INVALID_ARGUMENT, "it seems to be %s that is cut off or corrupt (%s)",
                        format->name, error.message);
        return format;
    }

    const char *companion = import_describe_by_name(name);
    if (companion)
        error_raise(SW_INVALID_ARGUMENT, "%s", companion);
    error_raise(SW_INVALID_ARGUMENT,
                "it is %s, not an ONNX model, a SavedModel or a frozen TensorFlow graph",
                import_is_text(bytes) ? "text" : "corrupt or of an unknown kind");
}

static void need_distinct_names(mem_arena *arena, const import_port *ports, int count,
                                const char *what)
{
    map seen = {arena};

    for (int i = 0; i < count; i++) {
        void **slot = map_slot(&seen, ports[i].name, strlen(ports[i].name));
        if (*slot)
            error_raise(SW_INVALID_ARGUMENT, "two %s are named '%.200s'", what, ports[i].name);
        *slot = arena;
    }
}

void import_read(const import_source *source, import_model *model)
{
    find_format(source->bytes, source->name)->read(source, model);

    const ir_graph *g = model->graph;
    int written = 0;
    for (int i = 0; i < model->variables.count; i++)
        written += model->variables.at[i].is_written;
    ERROR_ASSERT(g->inputs.count == model->inputs.count + model->variables.count);
    ERROR_ASSERT(g->outputs.count == model->outputs.count + written);
    need_distinct_names(source->temporary, model->inputs.at, model->inputs.count, "inputs");
    for (int i = 0; i < model->outputs.count; i++) {
        model->outputs.at[i].dtype = g->outputs.at[i]->dtype;
        if (g->outputs.at[i]->dtype >= IR_NONE)
            error_raise(SW_UNSUPPORTED, "the output '%.200s' is not a tensor",
                        model->outputs.at[i].name);
    }
    import_done_with(source->bytes);
}
