#include "import/tensorflow/saved_model.h"

#include "import/tensorflow/checkpoint.h"
#include "import/tensorflow/serving.h"
#include "import/tensorflow/table.h"

#include <stdlib.h>
#include <string.h>

enum { MODEL_VERSION = 1, MODEL_GRAPH };
enum { META_INFO = 1, META_GRAPH, META_SAVER, META_COLLECTION, META_SIGNATURE };
enum { INFO_OPS = 2, INFO_TAG = 4, SAVER_RESTORE = 3, COLLECTION_NODES = 1, NODES_NAME = 1 };
enum { SIGNATURE_INPUT = 1, SIGNATURE_OUTPUT, SIGNATURE_DEFAULT = 4 };
enum { PORT_TENSOR = 1, PORT_DTYPE, PORT_SHAPE };
enum { MOST_SIGNATURES = 256 };

typedef struct {
    const char *key;
    wire_bytes value;
} item;

typedef VEC(item) items;

typedef struct {
    tf_serving serving; /* First, so that `load` finds the rest. */
    mem_arena *arena;
    wire_bytes meta;
    items signatures;
    tf_checkpoint *checkpoint;
    map lists; /* From a Const of strings to them. */
} reader;

bool tf_is_saved_model(wire_bytes bytes)
{
    /* ONNX starts with a version too, but its first is long gone. */
    static const char start[] = {MODEL_VERSION << 3 | WIRE_VARINT, 1,
                                 MODEL_GRAPH << 3 | WIRE_BYTES};

    return bytes.length > 1 && !memcmp(bytes.data, start, bytes.length > 2 ? 3 : 2);
}

/* Maps. */

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const item *)a)->key, ((const item *)b)->key);
}

/* By key: the file's own order changes from one saving to the next. */
static items read_map(mem_arena *arena, wire_bytes message, int number)
{
    items found = {0};

    for (wire_field field; wire_next(&message, &field);) {
        if (field.number != number)
            continue;

        wire_bytes key = wire_find(field.bytes, TF_ENTRY_KEY).bytes;
        item next = {mem_string(arena, key.data, key.length),
                     wire_find(field.bytes, TF_ENTRY_VALUE).bytes};
        VEC_PUSH(arena, &found, next);
    }
    if (found.count)
        qsort(found.at, (size_t)found.count, sizeof *found.at, compare_keys);
    return found;
}

static const item *find_item(items all, const char *key)
{
    return all.count
               ? bsearch(&(item){key}, all.at, (size_t)all.count, sizeof *all.at, compare_keys)
               : NULL;
}

static const char *list_keys(mem_arena *arena, items all)
{
    mem_text text = {arena};

    for (int i = 0; i < all.count; i++)
        mem_text_format(&text, "%s%.100s", i ? ", " : "", all.at[i].key);
    return all.count ? text.data : "none";
}

/* Choosing. */

/* The ops that initialize and that train are stored among them. */
static items signatures_of(mem_arena *arena, wire_bytes meta)
{
    static const char reserved[] = "__saved_model_";
    items all = read_map(arena, meta, META_SIGNATURE), real = {0};

    for (int i = 0; i < all.count; i++)
        if (strncmp(all.at[i].key, reserved, strlen(reserved)) != 0)
            VEC_PUSH(arena, &real, all.at[i]);
    return real;
}

/* Best is one with the wanted signature; then one for serving, with no other tag such as "tpu". */
static int merit_of(const import_source *source, wire_bytes meta)
{
    wire_bytes info = wire_find(meta, META_INFO).bytes;
    bool serves = false, has_others = false;

    for (wire_field field; wire_next(&info, &field);) {
        bool is_serve = field.bytes.length == 5 && !memcmp(field.bytes.data, "serve", 5);
        serves |= field.number == INFO_TAG && is_serve;
        has_others |= field.number == INFO_TAG && !is_serve;
    }

    bool has_it =
        source->signature && find_item(signatures_of(source->temporary, meta), source->signature);
    return 4 * has_it + 2 * serves + !has_others;
}

static wire_bytes choose_graph(const import_source *source)
{
    wire_bytes rest = source->bytes, best = {0};
    int most = -1;

    for (wire_field field; wire_next(&rest, &field);) {
        int merit = field.number == MODEL_GRAPH ? merit_of(source, field.bytes) : -1;
        best = merit > most ? field.bytes : best;
        most = merit > most ? merit : most;
    }
    if (!wire_find(best, META_GRAPH).bytes.length)
        error_raise(SW_INVALID_ARGUMENT, "it is a SavedModel without a graph: it may be cut off");
    return best;
}

/* NULL if it has none, and the user names tensors instead. */
static const item *choose_signature(const reader *r)
{
    const import_source *source = r->serving.source;
    const item *found =
        find_item(r->signatures, source->signature ? source->signature : "serving_default");

    if (found)
        return found;
    if (source->signature)
        error_raise(SW_INVALID_ARGUMENT, "it has no signature '%.200s'; it has %s",
                    source->signature, list_keys(r->arena, r->signatures));
    if (r->signatures.count > 1)
        error_raise(SW_INVALID_ARGUMENT, "it has several signatures, so choose one: %s",
                    list_keys(r->arena, r->signatures));
    if (!r->signatures.count && !source->outputs.count)
        error_raise(SW_INVALID_ARGUMENT, "it has no signature: save it with `signatures=`");
    return r->signatures.at;
}

/* Ports. */

static tf_edge tensor_of(const reader *r, const item *port)
{
    wire_bytes name = wire_find(port->value, PORT_TENSOR).bytes;

    if (!name.length)
        error_raise(SW_UNSUPPORTED, "'%.200s' is sparse or ragged: save its parts as tensors",
                    port->key);
    return tf_find_tensor(r->serving.graph, name);
}

static import_port port_of(const reader *r, const item *port)
{
    wire_field shape = wire_find(port->value, PORT_SHAPE);

    return tf_new_port(&r->serving, (wire_bytes){port->key, strlen(port->key)},
                       (int64_t)wire_find(port->value, PORT_DTYPE).value,
                       shape.number ? &shape.bytes : NULL);
}

static void add_inputs(reader *r, wire_bytes signature)
{
    mem_arena *lasting = r->serving.source->context->lasting;
    items inputs = read_map(r->arena, signature, SIGNATURE_INPUT);
    items defaults = read_map(r->arena, signature, SIGNATURE_DEFAULT);

    for (int i = 0; i < inputs.count; i++) {
        const item *given = find_item(defaults, inputs.at[i].key);
        import_port port = port_of(r, &inputs.at[i]);
        if (given && port.dtype != IR_NONE) {
            ir_tensor value = tf_tensor_value(lasting, r->serving.graph, port.name, given->value);
            port.fallback = mem_copy(lasting, &value, sizeof value);
        }
        tf_add_input(&r->serving, port, tensor_of(r, &inputs.at[i]));
    }
}

/* The user may name some of the signature's, or any tensors of the graph. */
static void add_outputs(reader *r, wire_bytes signature)
{
    tf_serving *s = &r->serving;
    items outputs = read_map(r->arena, signature, SIGNATURE_OUTPUT);

    for (int i = 0; !s->source->outputs.count && i < outputs.count; i++)
        tf_add_output(s, port_of(r, &outputs.at[i]), tensor_of(r, &outputs.at[i]));
    for (int i = 0; i < s->source->outputs.count; i++) {
        const char *name = s->source->outputs.at[i];
        const item *own = find_item(outputs, name);
        if (own)
            tf_add_output(s, port_of(r, own), tensor_of(r, own));
        else if (tf_graph_find(s->graph, name, strcspn(name, ":")) >= 0)
            tf_fetch(s, name, tf_find_tensor(s->graph, (wire_bytes){name, strlen(name)}));
        else
            error_raise(SW_INVALID_ARGUMENT, "it has no output '%.200s'; it has %s", name,
                        list_keys(r->arena, outputs));
    }
}

/* Variables. */

static wire_bytes init_op_of(const reader *r)
{
    static const char key[] = "__saved_model_init_op";
    const item *found = find_item(read_map(r->arena, r->meta, META_SIGNATURE), key);
    items collections = read_map(r->arena, r->meta, META_COLLECTION);

    found = found ? find_item(read_map(r->arena, found->value, SIGNATURE_OUTPUT), key) : NULL;
    if (found)
        return wire_find(found->value, PORT_TENSOR).bytes;
    found = find_item(collections, "saved_model_main_op");
    found = found ? found : find_item(collections, "legacy_init_op");
    return found ? wire_find(wire_find(found->value, COLLECTION_NODES).bytes, NODES_NAME).bytes
                 : (wire_bytes){0};
}

/* Goes through the ops that TensorFlow runs when it loads a model, to see what each variable is
 * given. So it does not matter how the checkpoint's keys were chosen. */
static void find_origins(reader *r)
{
    tf_serving *s = &r->serving;
    wire_bytes ops[] = {wire_find(wire_find(r->meta, META_SAVER).bytes, SAVER_RESTORE).bytes,
                        init_op_of(r)};

    for (int i = 0; i < BASE_COUNT(ops); i++) {
        if (!ops[i].length)
            continue;

        tf_edge target = {tf_find_tensor(s->graph, ops[i]).node, TF_CONTROL};
        tf_sheet *sheet = tf_start_graph(r->arena, s->source, 0);
        tf_flatten(&s->store, sheet, s->graph, &(tf_request){.targets = {&target, 1}});
        for (int k = 0; k < sheet->block->written.count; k++) {
            tf_variable *v = sheet->block->written.at[k];
            v->origin_graph = &sheet->graph;
            v->origin = tf_known_value(sheet, v)->edge;
            v->is_constant = !v->initial.data;
        }
    }
}

typedef struct {
    reader *r;
    wire_bytes signature;
    mem_arena arena;
} trial;

static tf_edges tensors_of(trial *t, int number)
{
    items ports = read_map(&t->arena, t->signature, number);
    tf_edges edges = {0};

    for (int i = 0; i < ports.count; i++)
        VEC_PUSH(&t->arena, &edges, tensor_of(t->r, &ports.at[i]));
    return edges;
}

static void note_writes(tf_serving *s, mem_arena *arena, const tf_request *request)
{
    tf_sheet *sheet = tf_start_graph(arena, s->source, request->feeds.count);

    tf_flatten(&s->store, sheet, s->graph, request);
    for (int i = 0; i < sheet->block->written.count; i++)
        sheet->block->written.at[i]->is_constant = false;
}

static void try_signature(void *state)
{
    trial *t = state;
    tf_request request = {tensors_of(t, SIGNATURE_INPUT)};

    request.fetches = tensors_of(t, SIGNATURE_OUTPUT);
    note_writes(&t->r->serving, &t->arena, &request);
}

/* A variable that any signature writes is the session's, so that the others see its changes. One
 * that cannot be read writes nothing. */
static void find_writes(reader *r, const item *chosen)
{
    if (r->signatures.count > MOST_SIGNATURES)
        error_raise(SW_UNSUPPORTED, "it has over %d signatures", MOST_SIGNATURES);
    note_writes(&r->serving, r->arena, &r->serving.request);
    for (int i = 0; i < r->signatures.count; i++) {
        trial t = {r, r->signatures.at[i].value};
        sw_error error;
        if (&r->signatures.at[i] == chosen && !r->serving.source->outputs.count)
            continue;
        error_catch(try_signature, &t, &error);
        mem_arena_free(&t.arena);
        if (error.status == SW_OUT_OF_MEMORY)
            error_raise(error.status, "%s", error.message);
    }
}

static _Noreturn void refuse_origin(const tf_variable *v, const tf_node *source)
{
    error_raise(SW_UNSUPPORTED,
                "the variable '%.200s' gets its first value from %.200s (%.100s), not from the "
                "checkpoint or a constant",
                v->name, source->name, source->op);
}

/* The variable's string among those that a RestoreV2 has as that input. */
static wire_bytes string_for(reader *r, const tf_variable *v, const tf_node *restore, int input,
                             int port)
{
    typedef struct {
        const wire_bytes *at;
        int count;
    } strings;
    const tf_node *node = &v->origin_graph->nodes.at[restore->in[input].node];
    const tf_attr *value = tf_find_attr(node, "value");

    if (!tf_is_string_const(node) || !value || value->kind != TF_ATTR_TENSOR)
        refuse_origin(v, node);

    strings *list = map_get(&r->lists, (const void *)&node, sizeof(void *));
    if (!list) {
        list = MEM_NEW(r->arena, strings, 1);
        list->count = tf_read_strings(r->arena, *value->bytes, &list->at);
        *map_slot(&r->lists, (const void *)&node, sizeof(void *)) = list;
    }
    if (port >= list->count)
        error_raise(SW_INVALID_ARGUMENT, "%.200s has no key for '%.200s'", restore->name, v->name);
    return list->at[port];
}

static void need_declared(const tf_variable *v, const ir_tensor *value)
{
    const tf_attr *shape = tf_find_attr(v->node, "shape");
    int64_t dims[IR_MAX_RANK];
    int rank = shape && shape->kind == TF_ATTR_SHAPE && !tf_is(v->node, "Variable")
                   ? tf_read_shape(*shape->bytes, dims)
                   : IR_UNKNOWN;
    bool fits = value->dtype == v->dtype && (rank == IR_UNKNOWN || rank == value->rank);
    for (int d = 0; fits && d < rank; d++)
        fits = dims[d] < 0 || dims[d] == value->dim[d];
    if (!fits)
        error_raise(SW_INVALID_ARGUMENT,
                    "the saved value of '%.200s' has another type or shape than the variable, so "
                    "the folder 'variables' may be of another model",
                    v->name);
}

static ir_tensor load(tf_serving *s, const tf_variable *v)
{
    reader *r = (reader *)s;
    const tf_node *nodes = v->origin_graph->nodes.at;
    tf_edge edge = v->origin;
    ir_tensor value;

    while (tf_is(&nodes[edge.node], "EnsureShape") && nodes[edge.node].input_count)
        edge = nodes[edge.node].in[0];

    const tf_node *source = &nodes[edge.node];
    if (tf_is(source, "Const") && !tf_is_string_const(source)) {
        value = tf_const_value(s->source->context->lasting, s->graph, source);
    } else if (tf_is(source, "RestoreV2") && source->input_count == 3) {
        wire_bytes key = string_for(r, v, source, 1, edge.port);
        r->checkpoint = r->checkpoint ? r->checkpoint : tf_open_checkpoint(s->source);
        value = tf_restore(r->checkpoint, key, string_for(r, v, source, 2, edge.port));
    } else {
        refuse_origin(v, source);
    }
    need_declared(v, &value);
    return value;
}

void tf_read_saved_model(const import_source *source, import_model *model)
{
    mem_arena *arena = source->temporary;
    wire_bytes meta = choose_graph(source);
    reader r = {tf_start_serving(source, model, wire_find(meta, META_GRAPH).bytes), arena, meta,
                signatures_of(arena, meta), .lists = {arena}};
    const item *signature = choose_signature(&r);

    tf_add_op_list(arena, r.serving.graph,
                   wire_find(wire_find(meta, META_INFO).bytes, INFO_OPS).bytes);
    add_outputs(&r, signature ? signature->value : (wire_bytes){0});
    if (signature)
        add_inputs(&r, signature->value);
    else
        tf_feed_placeholders(&r.serving);
    r.serving.load = load;
    find_origins(&r);
    find_writes(&r, signature);
    tf_finish_serving(&r.serving);
}
