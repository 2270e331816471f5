/* What the ops that resize [batch, height, width, channels] share. They raise in n's name. */
#ifndef OPS_RESIZING_H
#define OPS_RESIZING_H

#include "ops/formats.h"

enum { OPS_HEIGHT = 1, OPS_WIDTH = 2, OPS_CHANNELS = 3 };

/* Of one axis. */
typedef struct {
    int axis;
    const sym *from, *to; /* The sizes before and after the resizing. */
    bool aligns_corners, has_half_pixels, is_bilinear;
} ops_resizing;

ops_resizing ops_describe_resizing(ir_graph *g, const ir_node *n, int axis, const sym *from,
                                   const sym *to);

/* How many steps of the axis a size stands for. */
const sym *ops_resizing_steps(ir_graph *g, const ops_resizing *r, const sym *size);

/* Old pixels for each new one, in float32. */
const ir_node *ops_resizing_scale(ir_graph *g, const ops_resizing *r);

/* These give a height and a width, which are positive: those in the vector `size`; those that input
 * 1 asks for the images of input 0; and, for a gradient, those of the images in input 1. */
const sym *const *ops_read_image_size(ir_graph *g, const ir_node *n, const ir_node *size);
const sym *const *ops_read_new_size(ir_graph *g, const ir_node *n);
const sym *const *ops_original_size(ir_graph *g, const ir_node *n);

#endif
