#include "plugin/own_ops.h"

#include "plugin/kernel.h"

#include <string.h>

enum { MOST_WORDS = 8 };

/* Each list ends with NULL. Every tensor has the type that the first attribute gives. */
typedef struct {
    const char *name, *type;
    const char *inputs[MOST_WORDS + 1], *outputs[MOST_WORDS + 1], *attrs[MOST_WORDS + 1];
} own_op;

#define CELL_TYPE "T: {float, half, bfloat16}"
#define KEEP_PROB "keep_prob: float = 1.0"
#define FORGET_BIAS "forget_bias: float = 1.0"
#define ACTIVATION "activation: string = 'tanh'"

static const own_op own_ops[] = {
    {"Eye",
     "dtype",
     {NULL},
     {"y: dtype"},
     {"dtype: {float, half, bfloat16, int8, uint8, int16, int32, int64, bool} = DT_FLOAT",
      "num_rows: int", "num_columns: int = 0", "batch_shape: list(int) = []"}},
    {"BasicLSTMCell",
     "T",
     {"x: T", "h: T", "c: T", "w: T", "b: T"},
     {"ct: T", "ht: T", "it: T", "jt: T", "ft: T", "ot: T", "tanhct: T"},
     {CELL_TYPE, KEEP_PROB, FORGET_BIAS, "state_is_tuple: bool = true", ACTIVATION}},
    {"BasicLSTMCellCStateGrad",
     "T",
     {"c: T", "dht: T", "dct: T", "it: T", "jt: T", "ft: T", "ot: T", "tanhct: T"},
     {"dgate: T", "dct_1: T"},
     {CELL_TYPE, FORGET_BIAS, ACTIVATION}},
    {"BasicLSTMCellWeightGrad", "T", {"x: T", "h: T", "dgate: T"}, {"dw: T", "db: T"}, {CELL_TYPE}},
    {"BasicLSTMCellInputGrad",
     "T",
     {"dgate: T", "w: T"},
     {"dxt: T", "dht: T"},
     {CELL_TYPE, KEEP_PROB}},
};

void plugin_register_own_ops(void (*add_kernel)(const char *op, TF_Status *), TF_Status *status)
{
    for (int i = 0; i < BASE_COUNT(own_ops) && tf.GetCode(status) == TF_OK; i++) {
        const own_op *own = &own_ops[i];
        TF_OpBuilder *op = tf.NewOpDefinitionBuilder(own->name);
        for (const char *const *attr = own->attrs; *attr; attr++)
            tf.OpDefinitionBuilderAddAttr(op, *attr);
        for (const char *const *input = own->inputs; *input; input++)
            tf.OpDefinitionBuilderAddInput(op, *input);
        for (const char *const *output = own->outputs; *output; output++)
            tf.OpDefinitionBuilderAddOutput(op, *output);
        tf.OpDefinitionBuilderSetShapeInferenceFunction(op,
                                                        tf.ShapeInferenceContextSetUnknownShape);
        tf.RegisterOpDefinition(op, status);
        if (tf.GetCode(status) == TF_OK)
            add_kernel(own->name, status);
    }
}

/* An `_Arg`, or with an input a `_Retval`. Adds its type to `types`, and returns its name. */
static const char *write_end(mem_text *body, const char *input, int type, plugin_ints *types)
{
    const char *name =
        mem_format(body->arena, "spotweld_%s_%d", input ? "output" : "input", types->count);
    plugin_draft draft = draft_new(body->arena, name, input ? "_Retval" : "_Arg", NULL);

    if (input)
        draft_input(&draft, input);
    draft_number(&draft, "T", TF_VALUE_TYPE, type);
    draft_number(&draft, "index", TF_VALUE_INT, types->count);
    draft_finish(&draft, body);
    VEC_PUSH(body->arena, types, type);
    return name;
}

/* A fall-back would only come back here. */
static wire_bytes strict_options(mem_arena *arena)
{
    static const char strict[] = "strict\0true";
    wire_bytes current = plugin_current_options(arena);
    mem_text options = {.arena = arena};

    if (current.length)
        mem_text_add(&options, current.data, current.length);
    mem_text_add(&options, strict, sizeof strict);
    return (wire_bytes){options.data, options.length};
}

tf_node plugin_as_cluster(mem_arena *arena, const tf_node *def)
{
    const own_op *own = own_ops;

    while (own < own_ops + BASE_COUNT(own_ops) - 1 && !plugin_is(def, own->name))
        own++;
    ERROR_ASSERT(plugin_is(def, own->name));

    int type = (int)tf_int(def, own->type, tf_from_dtype(IR_F32));
    plugin_draft node = draft_new(arena, def->name, def->op, NULL);
    mem_text body = {.arena = arena};
    plugin_ints inputs = {0}, outputs = {0};
    while (own->inputs[inputs.count])
        draft_input(&node, write_end(&body, NULL, type, &inputs));
    for (int i = 0; i < def->attr_count; i++)
        if (def->attrs[i].name[0] != '_')
            draft_copy(&node, &def->attrs[i]);
    draft_finish(&node, &body);
    while (own->outputs[outputs.count])
        write_end(&body, draft_tensor(arena, def->name, outputs.count), type, &outputs);

    plugin_draft cluster = draft_new(arena, def->name, PLUGIN_OP, NULL);
    draft_types(&cluster, "Tin", inputs);
    draft_types(&cluster, "Tout", outputs);
    draft_string(&cluster, "body", (wire_bytes){body.data, body.length});
    draft_string(&cluster, "options", strict_options(arena));
    return tf_read_node(arena, (wire_bytes){cluster.fields.data, cluster.fields.length});
}
