/* The terms of passes/simplify.h: parsing, matching and building. */
#ifndef PASSES_TERM_H
#define PASSES_TERM_H

#include "ops/build.h"

enum { PASS_LETTERS = 3 };

typedef enum {
    PASS_TERM_LETTER,
    PASS_TERM_NUMBER,
    PASS_TERM_OP,
    PASS_TERM_MAP,
    PASS_TERM_ANY,
} pass_term_kind;

typedef struct pass_term {
    pass_term_kind kind;
    int letter; /* 0 for x, 1 for y, 2 for z. */
    double number;
    const ir_op *op;
    int count; /* Of inputs; with none, any inputs match. */
    const struct pass_term *in[3];
} pass_term;

/* What each letter stands for, or NULL. */
typedef struct {
    const ir_node *letter[PASS_LETTERS];
} pass_binding;

const pass_term *pass_term_parse(mem_arena *arena, const char *text);

/* Whether a node of that op could match. */
bool pass_term_admits(const pass_term *term, const ir_op *op);

/* Adds to the binding, which is spoilt by a failure. */
bool pass_term_match(const pass_term *term, const ir_node *n, pass_binding *binding);

/* Numbers get the dtype and the shape of `like`. */
const ir_node *pass_term_build(ir_graph *g, const pass_term *term, const pass_binding *binding,
                               const ir_node *like);

#endif
