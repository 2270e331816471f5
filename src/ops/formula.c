#include "ops/formula.h"

#include <math.h>
#include <string.h>

enum { MAX_NAMES = 24, MAX_NAME = 24 };

typedef struct {
    char text[MAX_NAME];
} name;

typedef struct {
    ir_graph *g;
    const char *at;
    ir_dtype dtype;
    int count;
    name names[MAX_NAMES];
    const ir_node *values[MAX_NAMES];
} parser;

/* A token that starts with another comes before it. */
static const struct {
    const char *token;
    int precedence;
    ops_id op;
    bool swaps;
} operators[] = {
    {"|", 1, OP_OR},  {"&", 2, OP_AND}, {"==", 3, OP_EQ},       {"!=", 3, OP_NE},
    {"<=", 4, OP_LE}, {"<", 4, OP_LT},  {">=", 4, OP_LE, true}, {">", 4, OP_LT, true},
    {"+", 5, OP_ADD}, {"-", 5, OP_SUB}, {"*", 6, OP_MUL},       {"/", 6, OP_DIV},
};

static const ir_node *expression(parser *p);

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static char peek(parser *p)
{
    p->at += strspn(p->at, " ");
    return *p->at;
}

static bool accept(parser *p, const char *token)
{
    size_t length = strlen(token);
    if (peek(p) != token[0] || strncmp(p->at, token, length) != 0)
        return false;
    p->at += length;
    return true;
}

static void expect(parser *p, const char *token)
{
    bool found = accept(p, token);
    ERROR_ASSERT(found);
}

static size_t name_length(parser *p)
{
    peek(p);
    return strspn(p->at, "abcdefghijklmnopqrstuvwxyz_0123456789");
}

static name read_name(parser *p)
{
    name word = {0};
    size_t length = name_length(p);
    ERROR_ASSERT(length > 0 && length < MAX_NAME);
    memcpy(word.text, p->at, length);
    p->at += length;
    return word;
}

/* The place of the name's value, which holds NULL if the name is new. */
static const ir_node **slot(parser *p, const name *word)
{
    for (int i = 0; i < p->count; i++)
        if (strcmp(p->names[i].text, word->text) == 0)
            return &p->values[i];
    ERROR_ASSERT(p->count < MAX_NAMES);
    p->names[p->count] = *word;
    return &p->values[p->count++];
}

/* Not strtod, which follows the host's locale. Exact for up to 15 digits. */
static double read_number(parser *p)
{
    double digits = 0, scale = 1;
    for (; is_digit(*p->at); p->at++)
        digits = digits * 10 + (*p->at - '0');
    if (*p->at == '.') {
        for (p->at++; is_digit(*p->at); p->at++) {
            digits = digits * 10 + (*p->at - '0');
            scale *= 10;
        }
    }
    return digits / scale;
}

static const ir_node *call(parser *p, const name *function)
{
    const ir_op *op = ops_find(function->text);
    ERROR_ASSERT(op && (op->traits & OP_MAP));
    const ir_node *first = expression(p);
    const ir_node *second = accept(p, ",") ? expression(p) : NULL;
    expect(p, ")");
    if (op->id == OP_CAST)
        return ops_cast(p->g, first, p->dtype);
    return second ? ops_binary(p->g, (ops_id)op->id, first, second)
                  : ops_unary(p->g, (ops_id)op->id, first);
}

static const ir_node *primary(parser *p)
{
    if (accept(p, "(")) {
        const ir_node *inner = expression(p);
        expect(p, ")");
        return inner;
    }
    if (accept(p, "-")) {
        if (is_digit(peek(p)))
            return ops_scalar(p->g, p->dtype, -read_number(p));
        return ops_unary(p->g, OP_NEG, primary(p));
    }
    if (is_digit(peek(p)))
        return ops_scalar(p->g, p->dtype, read_number(p));

    name word = read_name(p);
    if (accept(p, "("))
        return call(p, &word);
    if (strcmp(word.text, "inf") == 0)
        return ops_scalar(p->g, p->dtype, INFINITY);
    const ir_node *value = *slot(p, &word);
    ERROR_ASSERT(value);
    return value;
}

/* Takes the next operator if it binds at least that tightly. Otherwise returns -1. */
static int accept_operator(parser *p, int precedence)
{
    for (int i = 0; i < BASE_COUNT(operators); i++)
        if (operators[i].precedence >= precedence && accept(p, operators[i].token))
            return i;
    return -1;
}

static const ir_node *operation(parser *p, int precedence)
{
    const ir_node *left = primary(p);
    for (int i = accept_operator(p, precedence); i >= 0; i = accept_operator(p, precedence)) {
        const ir_node *right = operation(p, operators[i].precedence + 1);
        left = operators[i].swaps ? ops_binary(p->g, operators[i].op, right, left)
                                  : ops_binary(p->g, operators[i].op, left, right);
    }
    return left;
}

static const ir_node *expression(parser *p)
{
    const ir_node *condition = operation(p, 0);
    if (!accept(p, "?"))
        return condition;
    const ir_node *then = expression(p);
    expect(p, ":");
    const ir_node *otherwise = expression(p);
    return ops_select(p->g, condition, then, otherwise);
}

static const ir_node *statement(parser *p)
{
    size_t length = name_length(p);
    if (strncmp(p->at + length, " = ", 3) != 0)
        return expression(p);
    name target = read_name(p);
    expect(p, "=");
    const ir_node *value = expression(p);
    *slot(p, &target) = value;
    return value;
}

static const ir_node *run(parser *p, const ir_node *const *operands)
{
    p->dtype = operands[0]->dtype;
    while (!accept(p, ":")) {
        name word = read_name(p);
        *slot(p, &word) = *operands++;
    }
    const ir_node *value = statement(p);
    while (accept(p, ";"))
        value = statement(p);
    ERROR_ASSERT(peek(p) == '\0');
    return value;
}

const ir_node *ops_formula(ir_graph *g, const char *text, const ir_node *const *operands)
{
    parser p = {g, text};
    return run(&p, operands);
}

const ir_node *ops_formula_operand(ir_graph *g, const char *text, const ir_node *const *operands,
                                   int which)
{
    parser p = {g, text};
    run(&p, operands);
    ERROR_ASSERT(which >= 0 && which < p.count);
    return p.values[which];
}
