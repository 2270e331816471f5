/* Graphs as text. All of this raises on failure. */
#ifndef IR_TEXT_H
#define IR_TEXT_H

#include "ir/graph.h"

/* Parsing the result gives a graph that prints the same. */
void ir_print(mem_text *out, const ir_graph *g);
void ir_print_dot(mem_text *out, const ir_graph *g);

/* find_op returns NULL for an unknown name. A failure names the line. */
ir_graph *ir_parse(ir_context *context, const char *text, const ir_op *(*find_op)(const char *));

#endif
