#include "ir/text.h"

#include "ir/verify.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Of graphs and of sizes within each other. */
enum { DEEPEST = 200 };

typedef struct {
    const ir_graph *g;
    const ir_node *n;
} typed_node;

typedef struct {
    ir_context *context;
    mem_arena *arena;
    const ir_op *(*find_op)(const char *name);
    const char *at;
    int line, depth;
    VEC(typed_node) unverified;
    ir_graph *result;
} parser;

typedef struct {
    ir_graph *g;
    map names;
} scope;

typedef VEC(const sym *) size_list;

static _Noreturn void expected(const parser *p, const char *what)
{
    int length = (int)strcspn(p->at, "\n");

    if (!length)
        error_raise(SW_INVALID_ARGUMENT, "expected %s at the end of the line", what);
    error_raise(SW_INVALID_ARGUMENT, "expected %s before '%.*s'", what, length < 20 ? length : 20,
                p->at);
}

/* Skips blanks and a comment, but never the end of a line. */
static char peek(parser *p)
{
    p->at += strspn(p->at, " \t\r");
    if (*p->at == '#')
        p->at += strcspn(p->at, "\n");
    return *p->at;
}

static size_t word_length(const char *text)
{
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

/* A word matches only as a whole. */
static bool take(parser *p, const char *token)
{
    size_t length = strlen(token);

    peek(p);
    if (strncmp(p->at, token, length) != 0 || (word_length(token) && word_length(p->at) != length))
        return false;
    p->at += length;
    return true;
}

static void need(parser *p, const char *token)
{
    if (!take(p, token))
        expected(p, mem_format(p->arena, "'%s'", token));
}

static void skip_lines(parser *p)
{
    while (take(p, "\n"))
        p->line++;
}

static void end_line(parser *p)
{
    if (peek(p) != '\n' && *p->at)
        expected(p, "the end of the line");
    skip_lines(p);
}

/* Whether a list goes on, after `count` items. */
static bool has_item(parser *p, int64_t count, const char *closing)
{
    if (take(p, closing))
        return false;
    if (count && !take(p, ","))
        expected(p, mem_format(p->arena, "',' or '%s'", closing));
    return true;
}

static void descend(parser *p)
{
    if (++p->depth > DEEPEST)
        error_raise(SW_INVALID_ARGUMENT, "the text is nested too deeply");
}

static const char *read_word(parser *p, const char *what)
{
    peek(p);

    size_t length = word_length(p->at);
    if (!length)
        expected(p, what);
    p->at += length;
    return mem_string(p->arena, p->at - length, length);
}

static int64_t read_between(parser *p, int64_t low, int64_t high)
{
    char *end = NULL;

    errno = 0;
    int64_t value = peek(p) == '-' || isdigit((unsigned char)*p->at) ? strtoll(p->at, &end, 10) : 0;
    if (!end || end == p->at)
        expected(p, "an integer");
    if (errno || value < low || value > high)
        expected(p, "an integer in range");
    p->at = end;
    return value;
}

static int64_t read_integer(parser *p)
{
    return read_between(p, INT64_MIN, INT64_MAX);
}

static double read_float(parser *p)
{
    double value = 0;

    peek(p);
    const char *end = ir_read_float(p->at, &value);
    if (end == p->at)
        expected(p, "a number");
    p->at = end;
    return value;
}

static bool sees_integer(parser *p)
{
    bool has_sign = peek(p) == '-';
    const char *digits = p->at + has_sign;
    size_t length = strspn(digits, "0123456789");

    return length && digits[length] != '.' && digits[length] != 'e';
}

static const char *read_string(parser *p)
{
    mem_text text = {p->context->lasting};

    need(p, "\"");
    for (; *p->at != '"'; p->at++) {
        char c = *p->at;

        if (!c || c == '\n')
            expected(p, "'\"'");
        if (c == '\\' && (p->at[1] == '"' || p->at[1] == '\\')) {
            c = *++p->at;
        } else if (c == '\\') {
            if (p->at[1] != 'x' || strspn(p->at + 2, "0123456789abcdefABCDEF") < 2)
                expected(p, "an escape");
            c = (char)strtol((char[]){p->at[2], p->at[3], 0}, NULL, 16);
            p->at += 3;
        }
        mem_text_add(&text, &c, 1);
    }
    p->at++;
    return text.data ? text.data : "";
}

static bool take_dtype(parser *p, ir_dtype *dtype)
{
    for (*dtype = IR_BOOL; *dtype < IR_NONE; ++*dtype)
        if (take(p, ir_dtype_name(*dtype)))
            return true;
    if (take(p, "none"))
        return true;
    *dtype = IR_LIST;
    return take(p, "list");
}

static const sym *read_size(parser *p);

static const sym *read_factor(parser *p)
{
    static const struct {
        const char *name;
        const sym *(*make)(const sym *a, const sym *b);
    } functions[] = {{"div", sym_div}, {"min", sym_min}, {"max", sym_max}};
    sym_table *sizes = p->context->sizes;

    for (int i = 0; i < BASE_COUNT(functions); i++) {
        if (take(p, functions[i].name)) {
            need(p, "(");
            const sym *a = read_size(p);
            need(p, ",");
            const sym *b = read_size(p);
            need(p, ")");
            return functions[i].make(a, b);
        }
    }
    if (sees_integer(p))
        return sym_const(sizes, read_integer(p));
    if (p->at[0] != 's' || !isdigit((unsigned char)p->at[1]))
        expected(p, "a size");
    p->at++;

    int number = (int)read_between(p, 0, INT_MAX);
    if (number >= sizes->symbols.count)
        error_raise(SW_INVALID_ARGUMENT, "the symbol s%d is not declared", number);
    return sizes->symbols.at[number].symbol;
}

static const sym *read_size(parser *p)
{
    const sym *sum = NULL;

    descend(p);
    do {
        bool is_negated = !sees_integer(p) && take(p, "-");
        const sym *term = read_factor(p);

        while (take(p, "*"))
            term = sym_mul(term, read_factor(p));
        term = is_negated ? sym_times(term, -1) : term;
        sum = sum ? sym_add(sum, term) : term;
    } while (take(p, "+") || peek(p) == '-');
    p->depth--;
    return sum;
}

static size_list read_sizes(parser *p, const char *closing)
{
    size_list sizes = {0};

    while (has_item(p, sizes.count, closing)) {
        const sym *size = read_size(p);
        VEC_PUSH(p->arena, &sizes, size);
    }
    return sizes;
}

static void read_base64(parser *p, uint8_t *bytes, size_t length)
{
    uint32_t held = 0;
    int bits = 0;

    for (size_t i = 0; i < length; p->at++) {
        const char *digit = *p->at ? strchr(ir_base64_digits, *p->at) : NULL;

        if (!digit)
            expected(p, "more bytes in base 64");
        held = held << 6 | (uint32_t)(digit - ir_base64_digits);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[i++] = (uint8_t)(held >> bits);
        }
    }
    p->at += strspn(p->at, "=");
    need(p, "\"");
}

static void read_element(parser *p, const ir_tensor *t, int64_t i)
{
    const char *start = (peek(p), p->at);
    char *end;

    if (ir_is_float(t->dtype)) {
        ir_store_float(t->dtype, t->data, i, read_float(p));
    } else if (t->dtype == IR_U64 && isdigit((unsigned char)*start)) {
        errno = 0;
        ((uint64_t *)t->data)[i] = strtoull(start, &end, 10);
        if (errno)
            expected(p, "an integer in range");
        p->at = end;
    } else {
        int64_t value = read_between(p, ir_is_unsigned(t->dtype) ? 0 : INT64_MIN, INT64_MAX);
        ir_store_integer(t->dtype, t->data, i, value);
        if (ir_load_integer(t->dtype, t->data, i) != value) {
            p->at = start;
            expected(p, "an integer in range");
        }
    }
}

/* Looks ahead, at the list of elements that follows. */
static bool is_abridged(parser *p)
{
    if (peek(p) != '(')
        return false;

    size_t length = strcspn(p->at, ")\n");
    return length > 3 && !strncmp(p->at + length - 3, "...)", 4);
}

static void read_abridged(parser *p, ir_tensor *t, double count)
{
    if (count > 0x1p34)
        expected(p, "a smaller tensor");
    t->data = mem_sparse(p->context->lasting, (size_t)count * (size_t)ir_dtype_size(t->dtype));
    need(p, "(");
    for (int64_t i = 0; !take(p, "..."); i++) {
        if (i == (int64_t)count)
            expected(p, "'...'");
        read_element(p, t, i);
        need(p, ",");
    }
    need(p, ")");
}

/* After the dtype and the bracket. */
static const ir_tensor *read_tensor(parser *p, ir_dtype dtype)
{
    ir_tensor *t = MEM_NEW(p->arena, ir_tensor, 1);
    double count = 1;

    for (t->dtype = dtype; has_item(p, t->rank, "]"); t->rank++) {
        if (t->rank == IR_MAX_RANK)
            expected(p, "fewer dimensions");
        t->dim[t->rank] = read_between(p, 0, INT64_MAX);
        count *= (double)t->dim[t->rank];
    }
    if (is_abridged(p)) {
        read_abridged(p, t, count);
        return t;
    }
    /* Each element takes a character at least, so a false shape cannot ask for much memory. */
    if (count > 0x1p40 || strnlen(p->at, (size_t)count) < (size_t)count)
        expected(p, "more elements");
    t->data = mem_alloc(p->context->lasting, (size_t)count, (size_t)ir_dtype_size(dtype));
    if (take(p, "\"")) {
        read_base64(p, t->data, (size_t)count * (size_t)ir_dtype_size(dtype));
        return t;
    }
    need(p, "(");
    for (int64_t i = 0; i < ir_tensor_count(t); i++) {
        if (i)
            need(p, ",");
        read_element(p, t, i);
    }
    need(p, ")");
    return t;
}

/* The first item tells the kind. */
static void read_list(parser *p, ir_attr *attr)
{
    VEC(int64_t) ints = {0};
    VEC(double) floats = {0};

    attr->kind = peek(p) == ']' || sees_integer(p) ? IR_ATTR_INTS : IR_ATTR_FLOATS;
    for (; has_item(p, attr->count, "]"); attr->count++) {
        if (attr->kind == IR_ATTR_INTS)
            VEC_PUSH(p->arena, &ints, read_integer(p));
        else
            VEC_PUSH(p->arena, &floats, read_float(p));
    }
    if (attr->kind == IR_ATTR_INTS)
        attr->ints = ints.at;
    else
        attr->floats = floats.at;
}

static ir_graph *read_graph(parser *p);

static ir_attr read_attr(parser *p)
{
    const char *name = peek(p) == '"' ? read_string(p) : read_word(p, "an attribute's name");
    ir_attr attr = {name};
    ir_dtype dtype;

    need(p, "=");
    if (peek(p) == '"')
        return IR_STRING(name, read_string(p));
    if (take(p, "graph"))
        return (ir_attr){name, IR_ATTR_GRAPH, .graph = read_graph(p)};
    if (take_dtype(p, &dtype)) {
        if (dtype >= IR_NONE || !take(p, "["))
            return IR_DTYPE(name, dtype);
        return (ir_attr){name, IR_ATTR_TENSOR, .tensor = read_tensor(p, dtype)};
    }
    if (take(p, "<")) {
        size_list sizes = read_sizes(p, ">");
        return IR_SIZES(name, sizes.count, sizes.at);
    }
    if (!take(p, "["))
        return sees_integer(p) ? IR_INT(name, read_integer(p)) : IR_FLOAT(name, read_float(p));
    read_list(p, &attr);
    return attr;
}

static const ir_node *read_use(parser *p, const scope *s)
{
    need(p, "%");

    const char *name = read_word(p, "a node's name");
    const ir_node *n = map_get(&s->names, name, strlen(name));
    if (!n)
        error_raise(SW_INVALID_ARGUMENT, "%%%s is not defined", name);
    return n;
}

static void read_uses(parser *p, const scope *s, ir_nodes *nodes)
{
    for (bool more = peek(p) == '%'; more; more = take(p, ",")) {
        const ir_node *n = read_use(p, s);
        VEC_PUSH(p->arena, nodes, n);
    }
}

static void read_type(parser *p, const ir_graph *g, ir_node *n)
{
    if (!take_dtype(p, &n->dtype))
        expected(p, "a dtype");
    n->shape.rank = g->has_shapes ? 0 : IR_UNKNOWN;
    if (!g->has_shapes || n->dtype == IR_NONE)
        return;
    need(p, "[");

    size_list dims = read_sizes(p, "]");
    for (int d = 0; d < dims.count; d++)
        ir_shape_push(&n->shape, dims.at[d]);
}

static ir_origin read_origin(parser *p)
{
    ir_origin origin = {peek(p) == '"' ? read_string(p) : ""};

    while (take(p, "@")) {
        int bit = 0;
        while (bit < BASE_COUNT(ir_mark_names) && !take(p, ir_mark_names[bit]))
            bit++;
        if (bit == BASE_COUNT(ir_mark_names))
            expected(p, "a mark");
        origin.marks |= 1U << bit;
        if (1U << bit == IR_RECOMPUTE && take(p, "="))
            origin.region = (int)read_between(p, 0, INT_MAX);
    }
    return origin;
}

/* Inference trusts the nodes that it reads. */
static void verify_typed_nodes(void *state)
{
    parser *p = state;

    for (int i = 0; i < p->unverified.count; i++)
        ir_verify_node(p->unverified.at[i].g, p->unverified.at[i].n);
    p->unverified.count = 0;
}

static const ir_node *infer(parser *p, ir_graph *g, const ir_node *draft)
{
    sw_error error;

    if (!error_catch(verify_typed_nodes, p, &error))
        error_raise(error.status == SW_INTERNAL ? SW_INVALID_ARGUMENT : error.status, "%s",
                    error.message);
    return ir_emit(g, draft);
}

/* All that follows the equals sign. */
static const ir_node *read_definition(parser *p, const scope *s)
{
    const char *op = read_word(p, "an op");
    ir_node *n = MEM_NEW(p->arena, ir_node, 1);
    ir_nodes in = {0}, control = {0};
    VEC(ir_attr) attrs = {0};

    n->op = p->find_op(op);
    if (!n->op)
        error_raise(SW_INVALID_ARGUMENT, "there is no op '%s'", op);
    read_uses(p, s, &in);
    if (take(p, "after"))
        read_uses(p, s, &control);
    for (bool has_attrs = take(p, "{"); has_attrs && has_item(p, attrs.count, "}");) {
        ir_attr attr = read_attr(p);
        VEC_PUSH(p->arena, &attrs, attr);
    }
    *n = (ir_node){n->op, s->g->nodes.count, in.count, control.count, attrs.count,
                   in.at, control.at,        attrs.at};
    n->lowered = take(p, "lowered") ? read_use(p, s) : NULL;

    bool has_type = take(p, ":");
    if (has_type)
        read_type(p, s->g, n);
    n->origin = s->g->origin = read_origin(p);
    if (!has_type)
        return infer(p, s->g, n);
    VEC_PUSH(p->arena, &p->unverified, (typed_node){s->g, n});
    VEC_PUSH(p->arena, &s->g->nodes, n);
    return n;
}

static void read_node(parser *p, scope *s)
{
    const char *name = read_word(p, "a node's name");

    if (map_get(&s->names, name, strlen(name)))
        error_raise(SW_INVALID_ARGUMENT, "%%%s is defined twice", name);
    need(p, "=");

    const ir_node *n = read_definition(p, s);
    *map_slot(&s->names, name, strlen(name)) = (void *)n;
    if (strcmp(n->op->name, "input") == 0)
        VEC_PUSH(p->arena, &s->g->inputs, n);
    end_line(p);
}

/* After the word "graph". */
static ir_graph *read_graph(parser *p)
{
    scope s = {ir_graph_new(p->context, !take(p, "without")), {p->arena}};

    descend(p);
    if (!s.g->has_shapes)
        need(p, "shapes");
    need(p, "{");
    end_line(p);
    while (take(p, "%"))
        read_node(p, &s);
    if (take(p, "effects")) {
        read_uses(p, &s, &s.g->effects);
        end_line(p);
    }
    if (!take(p, "return"))
        expected(p, "a node or 'return'");
    read_uses(p, &s, &s.g->outputs);
    end_line(p);
    need(p, "}");
    p->depth--;
    return s.g;
}

/* After the word "symbol". Returns where the text of its `same` starts, or NULL. */
static const char *read_symbol(parser *p)
{
    sym_table *sizes = p->context->sizes;
    int number = sizes->symbols.count;

    need(p, mem_format(p->arena, "s%d", number));
    need(p, "=");
    need(p, "input");

    int input = (int)read_between(p, 0, INT_MAX);
    bool is_element = take(p, "element");
    if (!is_element)
        need(p, "axis");

    int index = (int)read_between(p, 0, is_element ? INT_MAX : IR_MAX_RANK - 1);
    need(p, "hint");
    (is_element ? sym_element : sym_dimension)(sizes, input, index, read_integer(p));
    if (sizes->symbols.count == number)
        error_raise(SW_INVALID_ARGUMENT, "s%d has the source of an earlier symbol", number);

    const char *same = take(p, "same") ? p->at : NULL;
    if (same)
        p->at += strcspn(p->at, "\n");
    return same;
}

/* A symbol may be the same as a later one, so all are declared first. */
static void read_symbols(parser *p)
{
    sym_table *sizes = p->context->sizes;
    VEC(parser) sames = {0};

    while (take(p, "symbol")) {
        parser later = *p;

        later.at = read_symbol(p);
        VEC_PUSH(p->arena, &sames, later);
        end_line(p);
    }

    parser after = *p;
    sizes->guards.count = sizes->equalities = 0; /* The text has all that declaring added. */
    sizes->guarded = (map){sizes->arena};
    for (int i = 0; i < sames.count; i++)
        sizes->symbols.at[i].same = NULL;
    for (int i = 0; i < sames.count; i++) {
        if (sames.at[i].at) {
            *p = sames.at[i];
            sym_add_same(i, read_size(p));
            end_line(p);
        }
    }
    *p = after;
}

static void read_guard(parser *p)
{
    sym_guard guard = {read_size(p), SYM_NOT_NEGATIVE};

    if (take(p, "=="))
        guard.relation = SYM_IS_ZERO;
    else if (take(p, "!="))
        guard.relation = SYM_NOT_ZERO;
    else
        need(p, ">=");
    need(p, "0");
    sym_add_guard(guard);
    end_line(p);
}

static void read_text(void *state)
{
    parser *p = state;

    skip_lines(p);
    read_symbols(p);
    while (take(p, "guard"))
        read_guard(p);
    need(p, "graph");
    p->result = read_graph(p);
    end_line(p);
    if (peek(p))
        expected(p, "the end of the text");
}

ir_graph *ir_parse(ir_context *context, const char *text, const ir_op *(*find_op)(const char *))
{
    parser p = {context, context->scratch, find_op, text, .line = 1};
    sw_error error;

    ERROR_ASSERT(context->sizes->symbols.count == 0);
    if (!error_catch(read_text, &p, &error))
        error_raise(error.status, "line %d: %s", p.line, error.message);
    return p.result;
}
