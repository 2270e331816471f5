/* Reading a node's attributes as its row says. */
#include "import/tensorflow/table.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_WORD = 32, MAX_OUTPUTS = 1 << 16 };

/* `name`, `name:value` or `name=value`. */
typedef struct {
    char name[MAX_WORD], value[MAX_WORD];
    char separator;
} word;

static void take_until(const char **text, const char *stops, char *out)
{
    size_t length = strcspn(*text, stops);
    ERROR_ASSERT(length < MAX_WORD);
    memcpy(out, *text, length);
    out[length] = '\0';
    *text += length;
}

static bool next_word(const char **text, word *w)
{
    if (!*text || !**text)
        return false;
    *w = (word){0};
    take_until(text, " :=", w->name);
    if (**text == ':' || **text == '=') {
        w->separator = *(*text)++;
        take_until(text, " ", w->value);
    }
    *text += strspn(*text, " ");
    return true;
}

/* The name of TensorFlow's attribute that the word is about, or "". */
static const char *source_of(const word *w)
{
    if (w->separator)
        return w->separator == ':' ? w->value : "";
    return w->name + (w->name[0] == '-');
}

bool tf_is_text(const tf_attr *attr, int i, const char *text)
{
    size_t length = strlen(text);
    return attr->kind == TF_ATTR_STRING && i < attr->count && attr->bytes[i].length == length &&
           (length == 0 || memcmp(attr->bytes[i].data, text, length) == 0);
}

static const char *type_name(const tf_row *row)
{
    return row->type ? row->type : "T";
}

/* A type attribute that is left out has the default that it has in every op of the table. */
static ir_dtype named_dtype(const tf_row *row, const tf_node *node, const char *name, int i)
{
    const tf_attr *attr = tf_find_attr(node, name);
    if (attr)
        return attr->kind == TF_ATTR_TYPE && i < attr->count ? tf_to_dtype(attr->ints[i]) : IR_NONE;
    for (int t = 0; t < IR_NONE; t++)
        if (strcmp(name, ir_dtype_name((ir_dtype)t)) == 0)
            return (ir_dtype)t;
    if (row->op == OP_RANDOM || row->op == OP_EYE)
        return row->dtypes >> IR_F32 & 1 ? IR_F32 : IR_U64;
    if (strcmp(name, "T") == 0 && row->op == OP_WHERE)
        return IR_BOOL;
    if (strcmp(name, "T") == 0 && (row->op == OP_MAX_POOL || !(row->dtypes >> IR_I32 & 1)))
        return row->dtypes >> IR_F32 & 1 ? IR_F32 : IR_BOOL;
    return strcmp(name, "output_type") == 0 ? IR_I64 : IR_I32;
}

ir_dtype tf_node_dtype(const tf_row *row, const tf_node *node)
{
    return named_dtype(row, node, type_name(row), 0);
}

static const char *output_words(const tf_row *row)
{
    return row->outputs ? row->outputs : type_name(row);
}

int tf_output_dtypes(mem_arena *arena, const tf_row *row, const tf_node *node,
                     const ir_dtype **dtypes)
{
    VEC(ir_dtype) list = {0};
    int64_t repeats = row->repeat ? tf_int(node, row->repeat, 0) : row->variables + !row->variables;
    const char *words = output_words(row);
    for (word w; next_word(&words, &w);) {
        const tf_attr *attr = tf_find_attr(node, w.name);
        bool is_list = attr && attr->is_list;
        for (int i = 0; i < (is_list ? attr->count : repeats); i++)
            VEC_PUSH(arena, &list, named_dtype(row, node, w.name, is_list ? i : 0));
    }
    *dtypes = list.at;
    return list.count;
}

static bool is_mentioned(const char *words, const char *name)
{
    for (word w; next_word(&words, &w);)
        if (strcmp(source_of(&w), name) == 0)
            return true;
    return false;
}

static const char *refuse_types(mem_arena *arena, const tf_row *row, const tf_attr *attr)
{
    bool is_main = strcmp(attr->name, type_name(row)) == 0;
    bool gives_list = row->op == OP_IDENTITY && row->import == tf_import_each;
    if (attr->is_list && !gives_list && is_mentioned(output_words(row), attr->name))
        return mem_format(arena, "its attribute %s is a list", attr->name);
    for (int i = 0; i < attr->count; i++) {
        ir_dtype dtype = tf_to_dtype(attr->ints[i]);
        if (row->op == OP_ASSERT && attr->ints[i] == TF_TYPE_STRING)
            continue;
        if (dtype == IR_NONE)
            return mem_format(arena, "the engine lacks its %s, DataType %lld", attr->name,
                              (long long)attr->ints[i]);
        if (is_main && !(row->dtypes >> dtype & 1))
            return mem_format(arena, "it is not taken with %s = %s", attr->name,
                              ir_dtype_name(dtype));
    }
    return NULL;
}

static const char *refuse_attr(mem_arena *arena, const tf_row *row, const tf_attr *attr)
{
    if (attr->name[0] == '_')
        return NULL;
    if (attr->kind == TF_ATTR_TYPE)
        return refuse_types(arena, row, attr);
    if (row->format && strcmp(attr->name, row->format) == 0) {
        bool is_known = tf_is_text(attr, 0, "NHWC") || tf_is_text(attr, 0, "NCHW");
        return is_known ? NULL : "its format is neither NHWC nor NCHW";
    }
    if (!is_mentioned(row->attrs, attr->name))
        return mem_format(arena, "its attribute %s is unknown", attr->name);
    return NULL;
}

static bool has_long_shape(const tf_node *node)
{
    int64_t dims[IR_MAX_RANK];
    const tf_attr *attr = tf_find_attr(node, "shape");
    return attr && attr->kind == TF_ATTR_SHAPE && attr->count == 1 &&
           tf_read_shape(attr->bytes[0], dims) > IR_MAX_RANK;
}

const char *tf_refuse_attrs(mem_arena *arena, const tf_row *row, const tf_node *node)
{
    for (int i = 0; i < node->attr_count; i++) {
        const char *reason = refuse_attr(arena, row, &node->attrs[i]);
        if (reason)
            return reason;
    }
    int64_t repeats = row->repeat ? tf_int(node, row->repeat, 0) : 1;
    if (repeats < 1 || repeats > MAX_OUTPUTS)
        return mem_format(arena, "it has %lld outputs, and may have 1 to %d", (long long)repeats,
                          MAX_OUTPUTS);
    if (has_long_shape(node))
        return "its shape has too many axes";
    return row->refuse ? row->refuse(node) : NULL;
}

bool tf_convert_attr(mem_arena *arena, const tf_attr *from, const char *name, ir_attr *to)
{
    size_t count = (size_t)from->count;
    if (from->is_list && from->kind == TF_ATTR_FLOAT) {
        *to = (ir_attr){name, IR_ATTR_FLOATS, from->count, .floats = from->floats};
    } else if (from->is_list && (from->kind == TF_ATTR_INT || count == 0)) {
        *to = IR_INTS(name, from->count, from->ints);
    } else if (count == 1 && (from->kind == TF_ATTR_INT || from->kind == TF_ATTR_BOOL)) {
        *to = IR_INT(name, from->ints[0]);
    } else if (count == 1 && from->kind == TF_ATTR_FLOAT) {
        *to = IR_FLOAT(name, from->floats[0]);
    } else if (count == 1 && from->kind == TF_ATTR_STRING) {
        *to = IR_STRING(name, mem_string(arena, from->bytes[0].data, from->bytes[0].length));
    } else if (count == 1 && from->kind == TF_ATTR_SHAPE) {
        int64_t *dims = MEM_NEW(arena, int64_t, IR_MAX_RANK);
        *to = IR_INTS(name, tf_read_shape(from->bytes[0], dims), dims);
        if (to->count > IR_MAX_RANK)
            error_raise(SW_UNSUPPORTED, "the attribute %s has too many axes", from->name);
        return to->count != IR_UNKNOWN;
    } else {
        error_raise(SW_INVALID_ARGUMENT, "the attribute %s has the wrong kind", from->name);
    }
    return true;
}

static const char *keep(mem_arena *arena, const char *text)
{
    return mem_string(arena, text, strlen(text));
}

/* Saving leaves out an attribute that has its default. These are the defaults that differ from
 * those of our ops. NULL for any other. */
static const tf_attr *attr_or_default(const tf_node *node, const char *name)
{
    static const double one = 1, three = 3;
    static const struct {
        const char *op;
        tf_attr attr;
    } defaults[] = {
        {"LSTMBlockCell", {"forget_bias", TF_ATTR_FLOAT, .count = 1, .floats = &one}},
        {"LSTMBlockCell", {"cell_clip", TF_ATTR_FLOAT, .count = 1, .floats = &three}},
        {"BlockLSTM", {"forget_bias", TF_ATTR_FLOAT, .count = 1, .floats = &one}},
        {"BlockLSTM", {"cell_clip", TF_ATTR_FLOAT, .count = 1, .floats = &three}},
    };
    const tf_attr *given = tf_find_attr(node, name);
    for (int i = 0; !given && i < BASE_COUNT(defaults); i++)
        if (strcmp(defaults[i].op, node->op) == 0 && strcmp(defaults[i].attr.name, name) == 0)
            return &defaults[i].attr;
    return given;
}

tf_ir_attrs tf_map_attrs(mem_arena *arena, const tf_row *row, const tf_node *node)
{
    tf_ir_attrs attrs = {0};
    const char *words = row->attrs;
    for (word w; next_word(&words, &w);) {
        const tf_attr *from = w.name[0] == '-' ? NULL : attr_or_default(node, source_of(&w));
        ir_attr to;
        if (w.separator == '=' && w.value[0] >= '0' && w.value[0] <= '9')
            VEC_PUSH(arena, &attrs, IR_INT(keep(arena, w.name), strtol(w.value, NULL, 10)));
        else if (w.separator == '=')
            VEC_PUSH(arena, &attrs, IR_STRING(keep(arena, w.name), keep(arena, w.value)));
        else if (from && tf_convert_attr(arena, from, keep(arena, w.name), &to))
            VEC_PUSH(arena, &attrs, to);
    }
    const tf_attr *format = row->format ? tf_find_attr(node, row->format) : NULL;
    if (format && tf_is_text(format, 0, "NCHW"))
        VEC_PUSH(arena, &attrs, IR_INT("axis", 1));
    return attrs;
}

const ir_node *tf_tag(const tf_site *s, const char *side, int number, const ir_node *x)
{
    mem_arena *arena = s->g->context->scratch;
    const char *words = s->row->tags;
    for (word w; next_word(&words, &w);) {
        if (strcmp(w.name, mem_format(arena, "%s%d", side, number)) != 0)
            continue;
        ir_attr format = IR_STRING("format", w.separator == '=' ? keep(arena, w.value) : "NHWC");
        const tf_attr *given = w.separator == ':' ? tf_find_attr(s->node, w.value) : NULL;
        if (given)
            tf_convert_attr(arena, given, "format", &format);
        return ops_emit(s->g, OP_TAG, 1, &x, 1, &format);
    }
    return x;
}
