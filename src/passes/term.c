#include "passes/term.h"

#include "passes/simplify.h"

#include <stdlib.h>
#include <string.h>

const ir_tensor *pass_uniform(const ir_node *n)
{
    while (ops_is(n, OP_BROADCAST) || ops_is(n, OP_RESHAPE))
        n = n->in[0];
    if (!ops_is(n, OP_CONST))
        return NULL;

    const ir_tensor *tensor = ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor;
    return ir_tensor_count(tensor) == 1 ? tensor : NULL;
}

const ir_node *pass_spread(ir_graph *g, const ir_node *x, const ir_node *like)
{
    return ops_broadcast(g, ops_reshape(g, x, &(ir_shape){0}), &like->shape);
}

static const pass_term *parse(mem_arena *arena, const char **at)
{
    pass_term *term = MEM_NEW(arena, pass_term, 1);

    *at += strspn(*at, " ");
    size_t length = strcspn(*at, "(,)");
    const char *word = mem_string(arena, *at, length);
    *at += length;

    if (word[0] < 'a') {
        *term = (pass_term){PASS_TERM_NUMBER, .number = strtod(word, NULL)};
    } else if (length == 1) {
        *term = (pass_term){PASS_TERM_LETTER, .letter = word[0] - 'x'};
        ERROR_ASSERT(term->letter >= 0 && term->letter < PASS_LETTERS);
    } else if (strcmp(word, "map") == 0 || strcmp(word, "any") == 0) {
        term->kind = word[0] == 'm' ? PASS_TERM_MAP : PASS_TERM_ANY;
    } else {
        *term = (pass_term){PASS_TERM_OP, .op = ops_find(word)};
        ERROR_ASSERT(term->op);
    }
    while (**at == (term->count ? ',' : '(')) {
        ERROR_ASSERT(term->count < BASE_COUNT(term->in));
        ++*at;
        term->in[term->count++] = parse(arena, at);
    }
    if (term->count) {
        ERROR_ASSERT(**at == ')' && term->op && term->count == term->op->inputs);
        ++*at;
    }
    return term;
}

const pass_term *pass_term_parse(mem_arena *arena, const char *text)
{
    const pass_term *term = parse(arena, &text);

    ERROR_ASSERT(!*text);
    return term;
}

bool pass_term_admits(const pass_term *term, const ir_op *op)
{
    return term->kind == PASS_TERM_ANY || term->op == op ||
           (term->kind == PASS_TERM_MAP && (op->traits & OP_MAP));
}

static bool is_number(const ir_node *n, double number)
{
    const ir_tensor *tensor = pass_uniform(n);
    int64_t element = 0;

    if (!tensor || (number < 0 && ir_is_unsigned(n->dtype)))
        return false;

    /* By the bits, which tell the zeros apart and do not depend on the thread's float mode. */
    ir_store_float(n->dtype, &element, 0, number);
    return memcmp(&element, tensor->data, (size_t)ir_dtype_size(n->dtype)) == 0;
}

static bool match_inputs(const pass_term *term, const ir_node *const *in, pass_binding *binding)
{
    for (int i = 0; i < term->count; i++)
        if (!pass_term_match(term->in[i], in[i], binding))
            return false;
    return true;
}

bool pass_term_match(const pass_term *term, const ir_node *n, pass_binding *binding)
{
    if (term->kind == PASS_TERM_NUMBER)
        return is_number(n, term->number);
    if (term->kind == PASS_TERM_LETTER) {
        if (!binding->letter[term->letter])
            binding->letter[term->letter] = n;
        return binding->letter[term->letter] == n;
    }
    if (!pass_term_admits(term, n->op))
        return false;
    if (term->count != 2 || !ops_has(n, OP_COMMUTES))
        return match_inputs(term, n->in, binding);

    pass_binding before = *binding;
    if (match_inputs(term, n->in, binding))
        return true;
    *binding = before;
    return match_inputs(term, (const ir_node *[]){n->in[1], n->in[0]}, binding);
}

const ir_node *pass_term_build(ir_graph *g, const pass_term *term, const pass_binding *binding,
                               const ir_node *like)
{
    const ir_node *in[BASE_COUNT(term->in)];

    if (term->kind == PASS_TERM_LETTER)
        return binding->letter[term->letter];
    if (term->kind == PASS_TERM_NUMBER)
        return pass_spread(g, ops_scalar(g, like->dtype, term->number), like);
    ERROR_ASSERT(term->op);
    for (int i = 0; i < term->count; i++)
        in[i] = pass_term_build(g, term->in[i], binding, like);
    return ops_emit(g, (ops_id)term->op->id, term->count, in, 0, NULL);
}
