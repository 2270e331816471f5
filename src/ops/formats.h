/* Formats: what the axes of an image or a weight mean, as in "NCHW" or "HWIO". */
#ifndef OPS_FORMATS_H
#define OPS_FORMATS_H

#include "ops/lower.h"

/* Whether the format is an image's, with the channels on axis 1. */
bool ops_is_channels_first(const char *format);

/* A tag is a reshape that changes nothing, so only the pass `formats` needs to know of it. `stored`
 * is the order that the pass has picked for x, or NULL before. */
const ir_node *ops_tag(ir_graph *g, const ir_node *x, const char *format, const char *stored);

/* NULL unless n is a tag. */
const char *ops_format_of(const ir_node *n);

/* The other axes keep their order. */
const ir_node *ops_move_axis(ir_graph *g, const ir_node *x, int from, int to);

/* Between the order that n's attribute data_format names and channels last. */
const ir_node *ops_to_channels_last(ir_graph *g, const ir_node *n, const ir_node *x);
const ir_node *ops_from_channels_last(ir_graph *g, const ir_node *n, const ir_node *x);

/* Records guards. */
bool ops_ask_empty(ir_graph *g, const ir_shape *shape);

#endif
