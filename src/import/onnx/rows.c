/* What a row's words mean, and the helpers of the rows' functions. */
#include "import/onnx/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void onnx_reject(const onnx_site *s, const char *format, ...)
{
    char cause[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    error_raise(SW_INVALID_ARGUMENT, "%s (%s): %s", s->node.name, s->node.op, cause);
}

const onnx_attr *onnx_attr_of(const onnx_site *s, const char *name, onnx_attr_kind kind)
{
    const onnx_attr *attr = onnx_find_attr(&s->node.attrs, name);

    if (attr && attr->kind != kind)
        onnx_reject(s, "the attribute '%s' is of the wrong kind", name);
    return attr;
}

int64_t onnx_int(const onnx_site *s, const char *name, int64_t fallback)
{
    const onnx_attr *attr = onnx_attr_of(s, name, ONNX_INT);

    return attr ? attr->i : fallback;
}

const char *onnx_string(const onnx_site *s, const char *name, const char *fallback)
{
    const onnx_attr *attr = onnx_attr_of(s, name, ONNX_STRING);

    return attr ? attr->string : fallback;
}

const ir_node *onnx_input(const onnx_site *s, int i)
{
    return i < s->in.count ? s->in.at[i].node : NULL;
}

void onnx_set_input(onnx_site *s, int i, const ir_node *x)
{
    while (s->in.count <= i)
        VEC_PUSH(s->scope->reader->source->temporary, &s->in, (onnx_value){0});
    s->in.at[i] = (onnx_value){x};
}

void onnx_add_attr(onnx_site *s, ir_attr attr)
{
    VEC_PUSH(s->scope->reader->source->temporary, &s->attrs, attr);
}

void onnx_give(onnx_site *s, const ir_node *output)
{
    VEC_PUSH(s->scope->reader->source->temporary, &s->out, (onnx_value){output});
}

static const ir_node *filled(ir_graph *g, ir_dtype dtype, int count, const void *elements)
{
    size_t bytes = (size_t)count * (size_t)ir_dtype_size(dtype);

    return ops_tensor(
        g, &(ir_tensor){dtype, 1, {count}, mem_copy(g->context->lasting, elements, bytes)});
}

const ir_node *onnx_vector(ir_graph *g, int count, const int64_t *values)
{
    return filled(g, IR_I64, count, values);
}

const ir_node *onnx_scalar(ir_graph *g, const ir_node *x)
{
    if (!x)
        return NULL;
    return ops_emit(g, OP_RESHAPE_TO, 2, (const ir_node *[]){x, onnx_vector(g, 0, NULL)}, 0, NULL);
}

const ir_node *onnx_binary(ir_graph *g, ops_id op, const ir_node *a, const ir_node *b)
{
    bool compares = ops_table[op].dtype == ops_dtype_compare;

    return ops_emit(g, compares ? OP_COMPARE : OP_BINARY, 2, (const ir_node *[]){a, b}, 1,
                    &IR_STRING("op", ops_table[op].name));
}

const ir_node *onnx_size_of_axis(ir_graph *g, const ir_node *x, int64_t axis)
{
    const ir_node *in[2] = {ops_emit(g, OP_SHAPE_OF, 1, &x, 1, &IR_DTYPE("dtype", IR_I64))};

    in[1] = ops_integer(g, IR_I64, axis);
    return ops_emit(g, OP_PICK, 2, in, 0, NULL);
}

const ir_node *onnx_move_axis(ir_graph *g, const ir_node *x, int64_t from, int64_t to)
{
    ir_attr attrs[] = {IR_INT("from", from), IR_INT("to", to)};

    return from == to ? x : ops_emit(g, OP_REORDER, 1, &x, 2, attrs);
}

/* Inputs. */

static bool suits(char letter, onnx_value value)
{
    ir_dtype dtype = value.node->dtype;

    if (letter == 'v' || letter == 's')
        return letter == 'v' || (value.is_sequence && !value.is_optional);
    if (dtype >= IR_NONE || (value.narrow_bits && letter != 'q' && letter != 'c'))
        return false;
    return strchr(dtype == IR_BOOL ? "Ttcb" : ir_is_float(dtype) ? "TtcNnFf" : "TtcNnIiq", letter);
}

static const char *describe(onnx_value value)
{
    return value.is_optional   ? "an optional"
           : value.is_sequence ? "a sequence"
           : value.narrow_bits ? "an integer of under 8 bits"
                               : ir_dtype_name(value.node->dtype);
}

static void check_inputs(const onnx_site *s)
{
    const char *letter = s->row->inputs;
    const ir_node *first = NULL;
    bool is_optional = false;

    for (int i = 0; i < s->in.count || (*letter && !is_optional && !strchr("?*", *letter)); i++) {
        is_optional |= *letter == '?';
        letter += *letter == '?';
        letter -= *letter == '*';

        const ir_node *x = onnx_input(s, i);
        if (x && !*letter)
            onnx_reject(s, "it takes no input %d", i);
        if (!x && *letter && !is_optional)
            onnx_reject(s, "it lacks input %d", i);
        if (x && !suits(*letter, s->in.at[i]))
            onnx_reject(s, "input %d cannot be %s", i, describe(s->in.at[i]));
        if (x && strchr("TNFI", *letter)) {
            first = first ? first : x;
            if (x->dtype != first->dtype)
                onnx_reject(s, "its inputs are %s and %s", ir_dtype_name(first->dtype),
                            ir_dtype_name(x->dtype));
        }
        letter += *letter != '\0';
    }
}

/* Attributes. */

typedef struct {
    const char *name, *rule, *end;
    size_t length; /* Of the name. */
} word;

static bool next_word(const char **words, word *w)
{
    const char *at = *words ? *words + strspn(*words, " ") : "";
    bool is_dropped = *at == '-';

    *w = (word){at + is_dropped, .end = at + strcspn(at, " ")};
    w->length = strcspn(w->name, " !=@>$");
    w->rule = is_dropped ? "-" : w->name + w->length;
    *words = w->end;
    return *at;
}

const char *onnx_attr_rule(const onnx_row *row, const char *name)
{
    const char *words = row->attrs;

    for (word w; next_word(&words, &w);)
        if (*w.rule != '=' && strncmp(name, w.name, w.length) == 0 && !name[w.length])
            return w.rule;
    return NULL;
}

static const char *kept(const onnx_site *s, const char *text)
{
    return mem_string(s->arena, text, strlen(text));
}

/* False for a kind that an ir_attr cannot hold. */
static bool convert(const onnx_site *s, const onnx_attr *from, ir_attr *to)
{
    const char *name = kept(s, from->name);

    switch (from->kind) {
    case ONNX_INT: *to = IR_INT(name, from->i); return true;
    case ONNX_FLOAT: *to = IR_FLOAT(name, from->f); return true;
    case ONNX_STRING: *to = IR_STRING(name, kept(s, from->string)); return true;
    case ONNX_INTS:
        *to =
            IR_INTS(name, from->ints.count,
                    mem_copy(s->arena, from->ints.at, (size_t)from->ints.count * sizeof(int64_t)));
        return true;
    case ONNX_FLOATS:
        *to = (ir_attr){name, IR_ATTR_FLOATS, from->floats.count};
        to->floats = mem_copy(s->arena, from->floats.at, (size_t)to->count * sizeof(double));
        return true;
    case ONNX_TENSOR:
        *to = (ir_attr){name, IR_ATTR_TENSOR};
        to->tensor = onnx_load_tensor(s->scope->reader->source, from->tensor);
        return true;
    default: return false;
    }
}

const ir_node *onnx_as_operand(const onnx_site *s, const onnx_attr *attr)
{
    const ir_node *first = onnx_input(s, 0);
    float *floats = MEM_NEW(s->scope->reader->source->temporary, float, attr->floats.count + 1);

    for (int i = 0; i < attr->floats.count; i++)
        floats[i] = (float)attr->floats.at[i];
    switch (attr->kind) {
    case ONNX_INT: return ops_integer(s->g, IR_I64, attr->i);
    case ONNX_INTS: return onnx_vector(s->g, attr->ints.count, attr->ints.at);
    case ONNX_FLOATS: return filled(s->g, IR_F32, attr->floats.count, floats);
    case ONNX_FLOAT:
        return ops_scalar(s->g, first && first->dtype < IR_NONE ? first->dtype : IR_F32, attr->f);
    default: onnx_reject(s, "the attribute '%s' is of the wrong kind", attr->name);
    }
}

static void take_type(onnx_site *s, const char *name)
{
    int64_t type = onnx_int(s, name, 0);

    if (type && onnx_dtype(type) == IR_NONE)
        error_raise(SW_UNSUPPORTED, "%s (%s): the engine lacks the type %s", s->node.name,
                    s->node.op, onnx_type_name(type));
    s->typed = (onnx_value){.element = onnx_dtype(type), .narrow_bits = onnx_narrow_bits(type)};
}

static void apply_word(onnx_site *s, const word *w, const float **defaults)
{
    const char *name = mem_string(s->arena, w->name, w->length), *value = w->rule + 1;
    const onnx_attr *attr = onnx_find_attr(&s->node.attrs, name);
    ir_attr copy;

    if (*w->rule == '=') {
        const char *text = mem_string(s->arena, value, (size_t)(w->end - value));
        onnx_add_attr(s, *text <= '9' ? IR_INT(name, *text - '0') : IR_STRING(name, text));
    } else if (*w->rule == '@') {
        take_type(s, name);
    } else if (*w->rule == '$') {
        double number = attr ? onnx_attr_of(s, name, ONNX_FLOAT)->f : **defaults;
        onnx_set_input(s, s->in.count, ops_scalar(s->g, IR_F32, number));
        ++*defaults;
    } else if (*w->rule == '>' && attr) {
        onnx_set_input(s, *value - '0', onnx_as_operand(s, attr));
    } else if (*w->rule == '!' && !attr) {
        onnx_reject(s, "it lacks the attribute '%s'", name);
    } else if (*w->rule != '-' && attr && attr->kind != ONNX_GRAPH) {
        if (!convert(s, attr, &copy))
            onnx_reject(s, "the attribute '%s' is of the wrong kind", name);
        onnx_add_attr(s, copy);
    }
}

/* Outputs. */

/* IR_NONE if the row has no such output. */
static ir_dtype output_dtype(const onnx_site *s, int result)
{
    const char *words = s->row->outputs ? s->row->outputs : "@", *at = words;

    for (; result > 0 && strchr(at, ' '); result--)
        at = strchr(at, ' ') + 1;
    if (result > 0 && !strchr(at, '*'))
        return IR_NONE;
    if (*at == '@' && s->typed.element != IR_NONE)
        return s->typed.element;
    for (ir_dtype t = IR_BOOL; t < IR_NONE; t++)
        if (strncmp(at, ir_dtype_name(t), strlen(ir_dtype_name(t))) == 0)
            return t;

    const ir_node *like = onnx_input(s, *at == '@' ? 0 : *at - '0');
    return like ? like->dtype : IR_NONE;
}

const ir_node *onnx_emit(const onnx_site *s, ir_graph *g, ops_id op, int count,
                         const ir_node *const *inputs, ir_dtype dtype, int result)
{
    mem_arena *arena = s->scope->reader->source->temporary;
    ir_attr *attrs = MEM_NEW(arena, ir_attr, s->attrs.count + 3);
    int attr_count = 0;
    int64_t absent = 0;
    ir_nodes given = {0};

    while (count && !inputs[count - 1])
        count--;
    for (int i = 0; i < count; i++) {
        if (inputs[i])
            VEC_PUSH(arena, &given, inputs[i]);
        else
            absent |= INT64_C(1) << i;
    }
    for (; attr_count < s->attrs.count; attr_count++)
        attrs[attr_count] = s->attrs.at[attr_count];
    if (absent)
        attrs[attr_count++] = IR_INT("absent", absent);
    if (ops_table[op].dtype == ops_dtype_attr || op == OP_BITCAST)
        attrs[attr_count++] = IR_DTYPE("dtype", dtype);
    if (result >= 0)
        attrs[attr_count++] = IR_INT("result", result);
    return ops_emit(g, op, given.count, given.at, attr_count, attrs);
}

void onnx_emit_outputs(onnx_site *s)
{
    const ir_node **in = MEM_NEW(s->scope->reader->source->temporary, const ir_node *, s->in.count);
    const char *outputs = s->row->outputs;
    bool has_several = outputs && strpbrk(outputs, " *");

    for (int i = 0; i < s->in.count; i++)
        in[i] = s->in.at[i].node;
    if (outputs && strchr(outputs, '*'))
        onnx_add_attr(s, IR_INT("results", s->node.outputs.count));
    for (int r = 0; r < s->node.outputs.count; r++) {
        ir_dtype dtype = output_dtype(s, r);
        bool is_wanted = s->node.outputs.at[r][0] && dtype != IR_NONE;
        onnx_give(s, is_wanted ? onnx_emit(s, s->g, s->row->op, s->in.count, in, dtype,
                                           has_several ? r : -1)
                               : NULL);
    }
}

void onnx_apply_row(onnx_site *s)
{
    const char *words = s->row->attrs;
    const float *defaults = s->row->defaults;

    while (s->in.count && !s->in.at[s->in.count - 1].node)
        s->in.count--;
    s->typed.element = IR_NONE;
    check_inputs(s);
    for (word w; next_word(&words, &w);)
        apply_word(s, &w, &defaults);
    if (s->row->formula)
        onnx_add_attr(s, IR_STRING("formula", s->row->formula));
    (s->row->import ? s->row->import : onnx_emit_outputs)(s);
}

void onnx_apply_mapping(onnx_site *s, const import_mapping *mapping)
{
    const ir_node **in = MEM_NEW(s->arena, const ir_node *, s->in.count);
    ir_attr copy;

    for (int i = 0; i < s->in.count; i++) {
        in[i] = s->in.at[i].node;
        if (in[i] && !suits('t', s->in.at[i]))
            onnx_reject(s, "input %d cannot be %s", i, describe(s->in.at[i]));
    }
    for (int i = 0; i < s->node.attrs.count; i++)
        if (convert(s, &s->node.attrs.at[i], &copy))
            VEC_PUSH(s->arena, &s->attrs, copy);

    import_call call = {mapping->op, s->in.count,    s->node.outputs.count,
                        in,          s->attrs.count, s->attrs.at};
    ir_nodes outputs = mapping->apply(mapping, s->g, &call);
    for (int i = 0; i < outputs.count; i++)
        onnx_give(s, outputs.at[i]);
}
