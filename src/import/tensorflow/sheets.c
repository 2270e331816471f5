#include "import/tensorflow/sheets.h"

#include "import/tensorflow/calls.h"
#include "import/tensorflow/marks.h"

#include <string.h>

void tf_spend(tf_pad *pad, int64_t count)
{
    if (count > pad->budget)
        error_raise(SW_UNSUPPORTED, "with its calls expanded, its graph is over the limit on size");
    pad->budget -= count > 0 ? count : 0;
}

tf_block *tf_block_new(tf_pad *pad, tf_sheet *around)
{
    return mem_copy(pad->arena, &(tf_block){pad, around, .places = {pad->arena}}, sizeof(tf_block));
}

tf_sheet *tf_sheet_new(tf_block *block)
{
    mem_arena *arena = block->pad->arena;

    tf_spend(block->pad, 4);
    return mem_copy(arena, &(tf_sheet){block, .known = {arena}}, sizeof(tf_sheet));
}

static tf_value add_node(tf_sheet *sheet, tf_node node)
{
    tf_spend(sheet->block->pad, 1 + node.input_count / 4 + node.attr_count / 8);
    VEC_PUSH(sheet->block->pad->arena, &sheet->graph.nodes, node);
    return (tf_value){sheet, {sheet->graph.nodes.count - 1}};
}

int tf_add_argument(tf_block *block, tf_value given)
{
    VEC_PUSH(block->pad->arena, &block->arguments, given);
    return block->arguments.count - 1;
}

tf_value tf_get_argument(tf_sheet *sheet, int place)
{
    const tf_pad *pad = sheet->block->pad;

    while (sheet->arguments.count <= place) {
        tf_value made = add_node(sheet, tf_argument(pad->arena, "", sheet->arguments.count));
        VEC_PUSH(pad->arena, &sheet->arguments, made.edge.node);
    }
    return (tf_value){sheet, {sheet->arguments.at[place]}};
}

static tf_value remember(tf_sheet *sheet, tf_value key, tf_value value)
{
    void *kept = mem_copy(sheet->block->pad->arena, &value, sizeof value);

    *map_slot(&sheet->known, &key, sizeof key) = kept;
    return value;
}

/* The place of the argument that brings a value, or a variable's, into the block. */
static int capture(tf_block *block, tf_value value)
{
    const int *known = map_get(&block->places, &value, sizeof value);

    if (known)
        return *known;

    tf_value given = block->around ? tf_use(block->around, value) : value;
    given.variable = value.variable;
    if (!block->around)
        VEC_PUSH(block->pad->arena, &block->pad->used, value.variable);

    int place = tf_add_argument(block, given);
    void *kept = mem_copy(block->pad->arena, &place, sizeof place);
    *map_slot(&block->places, &value, sizeof value) = kept;
    return place;
}

static tf_value write_const(tf_sheet *sheet, ir_dtype dtype, mem_text proto,
                            const ir_tensor *tensor)
{
    mem_arena *arena = proto.arena;

    wire_put_varint(&proto, TF_TENSOR_DTYPE, (uint64_t)tf_from_dtype(dtype));

    wire_bytes bytes = {proto.data, proto.length};
    tf_attr attrs[] = {tf_type_attr(arena, "dtype", dtype),
                       {"value", TF_ATTR_TENSOR, .count = 1,
                        .bytes = mem_copy(arena, &bytes, sizeof bytes), .tensor = tensor}};
    return tf_write(sheet, "Const", 0, NULL, BASE_COUNT(attrs), attrs);
}

tf_value tf_write_constant(tf_sheet *sheet, ir_dtype dtype, int rank, int count, const void *data)
{
    mem_text proto = {sheet->block->pad->arena}, shape = proto, dim = proto;

    if (rank) {
        wire_put_varint(&dim, TF_DIM_SIZE, (uint64_t)count);
        wire_put_bytes(&shape, TF_SHAPE_DIM, dim.data, dim.length);
        wire_put_bytes(&proto, TF_TENSOR_SHAPE, shape.data, shape.length);
    }
    wire_put_bytes(&proto, TF_TENSOR_CONTENT, data, (size_t)count * (size_t)ir_dtype_size(dtype));
    return write_const(sheet, dtype, proto, NULL);
}

const tf_node *tf_constant_of(tf_value value)
{
    const tf_node *node = value.sheet ? &value.sheet->graph.nodes.at[value.edge.node] : NULL;

    return node && tf_is(node, "Const") && !node->input_count && !value.edge.port ? node : NULL;
}

/* Each function has its own copy of a constant, which it can then fold and pack. */
tf_value tf_use(tf_sheet *sheet, tf_value value)
{
    tf_pad *pad = sheet->block->pad;

    if (value.sheet == sheet)
        return value;

    const tf_value *known = map_get(&sheet->known, &value, sizeof value);
    if (known)
        return *known;
    if (value.array) /* Only for an op that will be refused. */
        return tf_write_constant(sheet, IR_BOOL, 0, 1, &(bool){false});
    if (value.variable && value.variable->is_constant) {
        tf_variable *v = value.variable;
        VEC_PUSH(pad->arena, &pad->used, v);
        return remember(sheet, value,
                        write_const(sheet, v->dtype, (mem_text){pad->arena}, &v->initial));
    }
    if (tf_constant_of(value))
        return remember(sheet, value, add_node(sheet, *tf_constant_of(value)));
    if (!value.variable && !sheet->block->around)
        error_raise(SW_INVALID_ARGUMENT, "%s: it reads a value from inside a loop or a branch",
                    pad->name);
    return remember(sheet, value, tf_get_argument(sheet, capture(sheet->block, value)));
}

void tf_carry(tf_block *block, tf_variable *variable)
{
    capture(block, (tf_value){.variable = variable});
}

void tf_assign(tf_sheet *sheet, tf_variable *variable, tf_value value)
{
    tf_block *block = sheet->block;
    tf_value handle = {.variable = variable};

    value = tf_use(sheet, value);
    if (block->around)
        tf_carry(block, variable);
    if (!tf_writes(block, variable))
        VEC_PUSH(block->pad->arena, &block->written, variable);
    *map_slot(&block->places, (const void *)&variable, sizeof(void *)) = variable;
    remember(sheet, handle, value);
}

bool tf_writes(const tf_block *block, const tf_variable *variable)
{
    return map_get(&block->places, (const void *)&variable, sizeof(void *));
}

const tf_value *tf_known_value(const tf_sheet *sheet, const tf_variable *variable)
{
    return map_get(&sheet->known, &(tf_value){.variable = (tf_variable *)variable},
                   sizeof(tf_value));
}

tf_value tf_write(tf_sheet *sheet, const char *op, int input_count, const tf_value *inputs,
                  int attr_count, const tf_attr *attrs)
{
    const tf_pad *pad = sheet->block->pad;
    const tf_node *marked = pad->marked ? pad->marked : &(tf_node){0};
    tf_attr *all = MEM_NEW(pad->arena, tf_attr, attr_count + marked->attr_count);
    tf_node node = {
        pad->name,   op, "", input_count, .in = MEM_NEW(pad->arena, tf_edge, input_count),
        .attrs = all};

    tf_spend(sheet->block->pad, marked->attr_count / 8);
    for (int i = 0; i < input_count; i++)
        node.in[i] = tf_use(sheet, inputs[i]).edge;
    for (int i = 0; i < attr_count; i++)
        all[node.attr_count++] = attrs[i];
    for (int i = 0; i < marked->attr_count; i++)
        if (tf_is_mark(&marked->attrs[i]))
            all[node.attr_count++] = marked->attrs[i];
    return add_node(sheet, node);
}

void tf_add_result(tf_sheet *sheet, tf_value value)
{
    tf_edge edge = tf_use(sheet, value).edge;

    VEC_PUSH(sheet->block->pad->arena, &sheet->results, edge);
}

void tf_add_effect(tf_sheet *sheet, tf_value value)
{
    if (value.sheet != sheet)
        return;
    VEC_PUSH(sheet->block->pad->arena, &sheet->effects, (tf_edge){value.edge.node, TF_CONTROL});
    sheet->block->has_effect = true;
}

static tf_graph *pruned(mem_arena *arena, const tf_graph *graph, tf_edges roots)
{
    const bool *is_needed = tf_find_needed(arena, graph, roots);
    int *places = MEM_NEW(arena, int, graph->nodes.count);
    tf_graph *kept = MEM_NEW(arena, tf_graph, 1);

    for (int i = 0; i < graph->nodes.count; i++) {
        tf_node node = graph->nodes.at[i];
        int edges = node.input_count + node.control_count;
        if (!is_needed[i] && !tf_is(&node, "_Arg"))
            continue;
        places[i] = kept->nodes.count;
        node.in = mem_copy(arena, node.in, (size_t)edges * sizeof *node.in);
        for (int k = 0; k < edges; k++)
            node.in[k].node = places[node.in[k].node];
        VEC_PUSH(arena, &kept->nodes, node);
    }
    return kept;
}

const tf_graph *tf_finish_sheet(tf_sheet *sheet)
{
    tf_pad *pad = sheet->block->pad;
    tf_edges roots = {0};

    if (sheet->block->arguments.count)
        tf_get_argument(sheet, sheet->block->arguments.count - 1);
    for (int i = 0; i < sheet->results.count; i++) {
        tf_value made = add_node(sheet, tf_result(pad->arena, pad->name, i, sheet->results.at[i]));
        VEC_PUSH(pad->arena, &roots, made.edge);
    }

    tf_value last = add_node(sheet, (tf_node){pad->name, "_Return", "", .in = sheet->effects.at,
                                              .attrs = MEM_NEW(pad->arena, tf_attr, 1),
                                              .control_count = sheet->effects.count});
    VEC_PUSH(pad->arena, &roots, last.edge);

    tf_graph *function = pruned(pad->arena, &sheet->graph, roots);
    function->library = tf_library_of(pad->arena, &pad->library);
    function->source = pad->library.source;
    return function;
}

tf_attr tf_functions_attr(const char *name, int count, tf_sheet *const *sheets)
{
    tf_pad *pad = sheets[0]->block->pad;
    wire_bytes *lists = MEM_NEW(pad->arena, wire_bytes, count);

    for (int i = 0; i < count; i++) {
        const char *number = mem_format(pad->arena, "%d", pad->functions++);
        mem_text list = {pad->arena};
        tf_add_graph(pad->arena, &pad->library, number, tf_finish_sheet(sheets[i]));
        wire_put_bytes(&list, TF_CALLED_NAME, number, strlen(number));
        lists[i] = (wire_bytes){list.data, list.length};
    }
    return (tf_attr){name, TF_ATTR_FUNCTION, .count = count, .bytes = lists};
}
