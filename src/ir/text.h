/* Graphs as text. All of this raises on failure.
 *
 *   symbol s0 = input 0 axis 1 hint 5            # or "element"; then "same SIZE", if it has one
 *   guard s0-3 >= 0                              # or "== 0", "!= 0"
 *   graph {                                      # or "graph without shapes {"
 *     %0 = input {index=0, dtype=f32, shape=<2,s0>} : f32[2,s0] "x"
 *     %1 = exp %0 : f32[2,s0] "model/Exp"
 *     %2 = some_composite %0, %0 after %1 {axis=1} lowered %1 : f32[2,s0] "model/Op"
 *     effects %1
 *     return %2
 *   }
 *
 * The marks of scopes follow the origin: @keep_dtype @recompute=3 @backward @optimizer @unfused.
 *
 * Attributes: 3, 0.5, f32, "text", [1,2], [0.5,1.0], sizes <s0,3>, a graph { ... }, and tensors,
 * either by elements, f32[2](0.5,nan), or by their bytes in base 64, f32[2]"AAAAPwAAgD8=". A large
 * one is abridged, f32[512,512](0.5,2, ...), and what is left out reads as zeros.
 *
 * In written text a node may have any name, and need have neither a type nor an origin. One with a
 * type is taken as it stands (see verify.h). One without is inferred, and lowered, by ir_emit, once
 * those before it are verified. */
#ifndef IR_TEXT_H
#define IR_TEXT_H

#include "ir/graph.h"

/* Parsing the result gives a graph that prints the same. */
void ir_print(mem_text *out, const ir_graph *g);
void ir_print_dot(mem_text *out, const ir_graph *g);

/* The context must have no symbols yet. find_op returns NULL for an unknown name. A failure names
 * the line. */
ir_graph *ir_parse(ir_context *context, const char *text, const ir_op *(*find_op)(const char *));

/* The parts of a line. A string gets quotes, and \", \\ or \x0a for what is not plain UTF-8. */
void ir_print_string(mem_text *out, const char *text);
void ir_print_type(mem_text *out, const ir_node *n);
void ir_print_attr(mem_text *out, const ir_attr *attr); /* Not for a graph. */

/* A number as the text form writes it, whatever the locale. Returns the end, or text if there is
 * no number. */
const char *ir_read_float(const char *text, double *value);

extern const char ir_base64_digits[65];
extern const char *const ir_mark_names[5]; /* By the number of the bit. */

#endif
