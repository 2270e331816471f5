#include "ir/text.h"

#include "base/utf8.h"

#include <inttypes.h>
#include <langinfo.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED = 64, MOST_WHOLE = 1024, SHOWN_IF_ABRIDGED = 8, NUMBER_BYTES = 64 };

const char ir_base64_digits[65] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void add(mem_text *out, const char *text)
{
    mem_text_add(out, text, strlen(text));
}

void ir_print_string(mem_text *out, const char *text)
{
    add(out, "\"");
    while (*text) {
        size_t length = utf8_printable(text);

        if (*text == '"' || *text == '\\')
            add(out, "\\");
        if (length)
            mem_text_add(out, text, length);
        else
            mem_text_format(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    add(out, "\"");
}

/* Replaces the first `from` in a number's text. */
static void swap_mark(char *number, const char *from, const char *to)
{
    char *mark = strstr(number, from), rest[NUMBER_BYTES];

    if (mark) {
        snprintf(rest, sizeof rest, "%s", mark + strlen(from));
        snprintf(mark, NUMBER_BYTES - (size_t)(mark - number), "%s%s", to, rest);
    }
}

const char *ir_read_float(const char *text, double *value)
{
    size_t length = strspn(text, "+-.0123456789einfa");
    char number[NUMBER_BYTES] = {0}, *end;

    if (length == 0 || length > NUMBER_BYTES - 16)
        return text;
    memcpy(number, text, length);
    swap_mark(number, ".", nl_langinfo(RADIXCHAR));
    *value = strtod(number, &end);
    return *end ? text : text + length;
}

/* The shortest text that reads back as these bits. There is none for a NaN with a payload. */
static bool format_float(char *number, ir_dtype dtype, const void *element)
{
    double value = ir_load_float(dtype, element, 0), read = 0;
    int digits = fabs(value) >= 10 && fabs(value) < 1e6 ? (int)log10(fabs(value)) + 1 : 1;

    for (int64_t bits = 0; digits <= 17; digits++) {
        snprintf(number, NUMBER_BYTES, "%.*g", digits, value);
        swap_mark(number, nl_langinfo(RADIXCHAR), ".");
        ir_read_float(number, &read);
        ir_store_float(dtype, &bits, 0, read);
        if (memcmp(&bits, element, (size_t)ir_dtype_size(dtype)) == 0)
            return true;
    }
    return false;
}

/* It must not look like an integer. */
static void print_float(mem_text *out, double value)
{
    char number[NUMBER_BYTES];

    format_float(number, IR_F64, &value);
    add(out, number);
    if (!strpbrk(number, ".en"))
        add(out, ".0");
}

static void print_base64(mem_text *out, const uint8_t *bytes, size_t length)
{
    add(out, "\"");
    for (size_t at = 0; at < length; at += 3) {
        size_t count = length - at < 3 ? length - at : 3;
        uint32_t group = 0;
        char digits[4] = {'=', '=', '=', '='};

        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i <= count; i++)
            digits[i] = ir_base64_digits[group >> (18 - 6 * i) & 63];
        mem_text_add(out, digits, sizeof digits);
    }
    add(out, "\"");
}

/* The first ones. Returns whether the text keeps their bits. */
static bool print_elements(mem_text *out, const ir_tensor *t, int64_t count)
{
    char number[NUMBER_BYTES];
    bool is_exact = true;

    add(out, "(");
    for (int64_t i = 0; i < count; i++) {
        if (t->dtype == IR_U64)
            snprintf(number, sizeof number, "%" PRIu64,
                     (uint64_t)ir_load_integer(t->dtype, t->data, i));
        else if (!ir_is_float(t->dtype))
            snprintf(number, sizeof number, "%" PRId64, ir_load_integer(t->dtype, t->data, i));
        else
            is_exact &=
                format_float(number, t->dtype, (char *)t->data + i * ir_dtype_size(t->dtype));
        mem_text_format(out, "%s%s", i ? "," : "", number);
    }
    add(out, count < ir_tensor_count(t) ? ", ...)" : ")");
    return is_exact;
}

static void print_tensor(mem_text *out, const ir_tensor *t)
{
    mem_text_format(out, "%s[", ir_dtype_name(t->dtype));
    for (int d = 0; d < t->rank; d++)
        mem_text_format(out, "%s%" PRId64, d ? "," : "", t->dim[d]);
    add(out, "]");

    int64_t count = ir_tensor_count(t);
    size_t start = out->length;
    if (count > MOST_WHOLE) {
        print_elements(out, t, SHOWN_IF_ABRIDGED);
    } else if (count > MOST_LISTED || !print_elements(out, t, count)) {
        out->length = start;
        print_base64(out, t->data, (size_t)count * (size_t)ir_dtype_size(t->dtype));
    }
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *size_text(mem_arena *arena, const sym *s);

/* The atoms first, then a space and the coefficient, so that terms sort by their atoms. */
static const char *term_key(mem_arena *arena, const sym_term *term)
{
    const char *atoms[SYM_MAX_DEGREE];
    mem_text key = {arena};

    for (int i = 0; i < term->degree; i++)
        atoms[i] = size_text(arena, term->atom[i]);
    qsort((void *)atoms, (size_t)term->degree, sizeof *atoms, by_text);
    for (int i = 0; i < term->degree; i++)
        mem_text_format(&key, "%s%s", i ? "*" : "", atoms[i]);
    mem_text_format(&key, "%s %+" PRId64, term->degree ? "" : "~", term->coefficient);
    return key.data;
}

static const char *polynomial_text(mem_arena *arena, const sym *s)
{
    const char **keys = MEM_NEW(arena, const char *, s->term_count);
    mem_text text = {arena};

    for (int i = 0; i < s->term_count; i++)
        keys[i] = term_key(arena, &s->terms[i]);
    qsort((void *)keys, (size_t)s->term_count, sizeof *keys, by_text);
    for (int i = 0; i < s->term_count; i++) {
        int atoms = (int)strcspn(keys[i], " ");
        const char *coefficient = keys[i] + atoms + 1;

        if (keys[i][0] == '~')
            add(&text, coefficient);
        else if (strcmp(coefficient + 1, "1") == 0)
            mem_text_format(&text, "%c%.*s", coefficient[0], atoms, keys[i]);
        else
            mem_text_format(&text, "%s*%.*s", coefficient, atoms, keys[i]);
    }
    return text.data ? text.data + (text.data[0] == '+') : "0";
}

/* sym_print orders operands by their age, which parsing changes. This orders them by their text. */
static const char *size_text(mem_arena *arena, const sym *s)
{
    if (s->kind == SYM_POLYNOMIAL)
        return polynomial_text(arena, s);
    if (s->kind == SYM_SYMBOL || s->kind == SYM_VARIABLE)
        return mem_format(arena, "%c%d", s->kind == SYM_SYMBOL ? 's' : 'i', s->number);

    const char *a = size_text(arena, s->a), *b = size_text(arena, s->b);
    bool swaps = s->kind != SYM_DIV && !sym_is_const(s->b) && strcmp(a, b) > 0;
    const char *name = s->kind == SYM_DIV ? "div" : s->kind == SYM_MIN ? "min" : "max";
    return mem_format(arena, "%s(%s,%s)", name, swaps ? b : a, swaps ? a : b);
}

static void print_sizes(mem_text *out, int count, const sym *const *sizes)
{
    for (int i = 0; i < count; i++) {
        add(out, i ? "," : "");
        if (sym_is_const(sizes[i]))
            mem_text_format(out, "%" PRId64, sizes[i]->low);
        else
            add(out, size_text(out->arena, sizes[i]));
    }
}

void ir_print_type(mem_text *out, const ir_node *n)
{
    add(out, n->dtype == IR_NONE ? "none" : ir_dtype_name(n->dtype));
    if (n->dtype != IR_NONE && n->shape.rank != IR_UNKNOWN) {
        add(out, "[");
        print_sizes(out, n->shape.rank, n->shape.dim);
        add(out, "]");
    }
}

static void print_name(mem_text *out, const char *name)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

    if (name[0] && !name[strspn(name, plain)])
        add(out, name);
    else
        ir_print_string(out, name);
    add(out, "=");
}

void ir_print_attr(mem_text *out, const ir_attr *attr)
{
    print_name(out, attr->name);
    switch (attr->kind) {
    case IR_ATTR_INT: mem_text_format(out, "%" PRId64, attr->i); break;
    case IR_ATTR_FLOAT: print_float(out, attr->f); break;
    case IR_ATTR_DTYPE:
        add(out, attr->dtype == IR_NONE ? "none" : ir_dtype_name(attr->dtype));
        break;
    case IR_ATTR_STRING: ir_print_string(out, attr->string); break;
    case IR_ATTR_TENSOR: print_tensor(out, attr->tensor); break;
    case IR_ATTR_SIZES:
        add(out, "<");
        print_sizes(out, attr->count, attr->sizes);
        add(out, ">");
        break;
    default:
        add(out, "[");
        for (int i = 0; i < attr->count; i++) {
            add(out, i ? "," : "");
            if (attr->kind == IR_ATTR_INTS)
                mem_text_format(out, "%" PRId64, attr->ints[i]);
            else
                print_float(out, attr->floats[i]);
        }
        add(out, "]");
    }
}

/* Nothing at all for an empty list. */
static void print_nodes(mem_text *out, const char *before, int count, const ir_node *const *nodes)
{
    for (int i = 0; i < count; i++)
        mem_text_format(out, "%s%%%d", i ? ", " : before, nodes[i]->id);
}

static void print_graph(mem_text *out, const ir_graph *g, int indent);

const char *const ir_mark_names[] = {"keep_dtype", "recompute", "backward", "optimizer", "unfused"};

static void print_marks(mem_text *out, ir_origin origin)
{
    for (int bit = 0; bit < BASE_COUNT(ir_mark_names); bit++) {
        unsigned mark = origin.marks & 1U << bit;
        if (mark)
            mem_text_format(out, " @%s", ir_mark_names[bit]);
        if (mark == IR_RECOMPUTE && origin.region)
            mem_text_format(out, "=%d", origin.region);
    }
}

static void print_node(mem_text *out, const ir_node *n, int indent)
{
    mem_text_format(out, "%*s%%%d = %s", indent, "", n->id, n->op->name);
    print_nodes(out, " ", n->input_count, n->in);
    print_nodes(out, " after ", n->control_count, n->control);
    for (int i = 0; i < n->attr_count; i++) {
        add(out, i ? ", " : " {");
        if (n->attrs[i].kind == IR_ATTR_GRAPH) {
            print_name(out, n->attrs[i].name);
            print_graph(out, n->attrs[i].graph, indent);
        } else {
            ir_print_attr(out, &n->attrs[i]);
        }
    }
    add(out, n->attr_count ? "}" : "");
    print_nodes(out, " lowered ", n->lowered != NULL, &n->lowered);
    add(out, " : ");
    ir_print_type(out, n);
    if (n->origin.name && n->origin.name[0]) {
        add(out, " ");
        ir_print_string(out, n->origin.name);
    }
    print_marks(out, n->origin);
    add(out, "\n");
}

static void print_graph(mem_text *out, const ir_graph *g, int indent)
{
    add(out, g->has_shapes ? "graph {\n" : "graph without shapes {\n");
    for (int i = 0; i < g->nodes.count; i++)
        print_node(out, g->nodes.at[i], indent + 2);
    if (g->effects.count) {
        mem_text_format(out, "%*seffects", indent + 2, "");
        print_nodes(out, " ", g->effects.count, g->effects.at);
        add(out, "\n");
    }
    mem_text_format(out, "%*sreturn", indent + 2, "");
    print_nodes(out, " ", g->outputs.count, g->outputs.at);
    mem_text_format(out, "\n%*s}", indent, "");
}

void ir_print(mem_text *out, const ir_graph *g)
{
    static const char *const relations[] = {
        [SYM_IS_ZERO] = "==", [SYM_NOT_ZERO] = "!=", [SYM_NOT_NEGATIVE] = ">="};
    const sym_table *sizes = g->context->sizes;

    for (int i = 0; i < sizes->symbols.count; i++) {
        const sym_source *s = &sizes->symbols.at[i];

        mem_text_format(out, "symbol s%d = input %d %s %d hint %" PRId64, i, s->input,
                        s->is_element ? "element" : "axis", s->index, s->symbol->hint);
        add(out, s->same ? " same " : "");
        print_sizes(out, s->same != NULL, &s->same);
        add(out, "\n");
    }
    for (int i = 0; i < sizes->guards.count; i++) {
        add(out, "guard ");
        print_sizes(out, 1, &sizes->guards.at[i].value);
        mem_text_format(out, " %s 0\n", relations[sizes->guards.at[i].relation]);
    }
    print_graph(out, g, 0);
    add(out, "\n");
}
