/* Composites that move blocks of an image to its channels or its batch, and back. */
#include "ops/formats.h"
#include "ops/windows.h"

static int64_t block_size(ir_graph *g, const ir_node *n)
{
    int64_t size = ir_int(n, "block_size", 0);

    if (size < 2 || size > INT32_MAX)
        ir_reject(g, n, "the block size %lld is not in [2, 2^31)", (long long)size);
    return size;
}

static const sym *blocks_in(ir_graph *g, const ir_node *n, const sym *size, const sym *block,
                            const char *what)
{
    const sym *count = sym_div(size, block);

    if (!sym_ask_eq(sym_mul(count, block), size))
        ir_reject(g, n, "%s, %lld, is no multiple of %lld", what, ops_hint(size), ops_hint(block));
    return count;
}

static const ir_node *images(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[0], 4, "the input");
    return ops_to_channels_last(g, n, n->in[0]);
}

const ir_node *ops_lower_space_to_depth(ir_graph *g, const ir_node *n)
{
    const ir_node *x = images(g, n);
    const sym *const *dim = x->shape.dim, *block = ir_size(g, block_size(g, n));
    const sym *rows = blocks_in(g, n, dim[1], block, "the height");
    const sym *columns = blocks_in(g, n, dim[2], block, "the width");

    x = ops_reshape(g, x, &(ir_shape){5, {dim[0], rows, block, columns, sym_mul(block, dim[3])}});
    return ops_from_channels_last(g, n, ops_merge_axes(g, ops_move_axis(g, x, 2, 3), 3, 5));
}

const ir_node *ops_lower_depth_to_space(ir_graph *g, const ir_node *n)
{
    const ir_node *x = images(g, n);
    const sym *const *dim = x->shape.dim, *block = ir_size(g, block_size(g, n));
    const sym *channels = blocks_in(g, n, dim[3], sym_mul(block, block), "the depth");
    ir_shape shape = {4, {dim[0], sym_mul(dim[1], block), sym_mul(dim[2], block), channels}};

    x = ops_reshape(g, x,
                    &(ir_shape){5, {dim[0], dim[1], dim[2], block, sym_mul(block, channels)}});
    return ops_from_channels_last(g, n, ops_reshape(g, ops_move_axis(g, x, 2, 3), &shape));
}

/* The block's size on each of the axes that follow the batch: input 1, or an attribute for two. */
static ir_shape read_block(ir_graph *g, const ir_node *n)
{
    ir_shape block = {0};

    if (ir_find_attr(n, "block_size")) {
        const sym *size = ir_size(g, block_size(g, n));
        ops_need_inputs(g, n, 2);
        ops_need_rank(g, n, n->in[0], 4, "the input");
        return (ir_shape){2, {size, size}};
    }
    ops_need_inputs(g, n, 3);
    ops_need_rank(g, n, n->in[1], 1, "the block's shape");

    ops_values sizes = ops_need_sizes(g, n->in[1]);
    ops_need_least_rank(g, n, n->in[0], 1 + sizes.count, "the input");
    for (int i = 0; i < sizes.count; i++) {
        int64_t size = sym_ask_value(sizes.at[i]);
        if (size < 1 || size > INT32_MAX)
            ir_reject(g, n, "the block size %lld is not in [1, 2^31)", (long long)size);
        ir_shape_push(&block, ir_size(g, size));
    }
    return block;
}

/* x with that axis as [outer, inner]. */
static const ir_node *split_axis(ir_graph *g, const ir_node *x, int axis, const sym *outer,
                                 const sym *inner)
{
    ir_shape shape = {0};

    for (int i = 0; i < x->shape.rank; i++) {
        ir_shape_push(&shape, i == axis ? outer : x->shape.dim[i]);
        if (i == axis)
            ir_shape_push(&shape, inner);
    }
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_lower_space_to_batch(ir_graph *g, const ir_node *n)
{
    ir_shape block = read_block(g, n);
    const sym *const *widths = ops_read_widths(g, n, n->in[n->input_count - 1], block.rank);
    const ir_node *x = n->in[0], *zero = ops_scalar(g, n->dtype, 0);

    for (int i = 0; i < block.rank; i++, widths += 2)
        x = ops_pad_axis(g, x, 1 + i, widths[0], widths[1], zero);
    for (int axis = block.rank; axis > 0; axis--) {
        const sym *size = block.dim[axis - 1];
        x = split_axis(g, x, axis, blocks_in(g, n, x->shape.dim[axis], size, "a padded size"),
                       size);
        x = ops_merge_axes(g, ops_move_axis(g, x, axis + 1, 0), 0, 2);
    }
    return x;
}

const ir_node *ops_lower_batch_to_space(ir_graph *g, const ir_node *n)
{
    ir_shape block = read_block(g, n);
    const sym *const *crops = ops_read_widths(g, n, n->in[n->input_count - 1], block.rank);
    const ir_node *x = n->in[0];
    const sym *batch =
        blocks_in(g, n, x->shape.dim[0], ir_product(g, &block, 0, block.rank), "the batch size");

    for (int axis = 1; axis <= block.rank; axis++, crops += 2) {
        x = split_axis(g, x, 0, block.dim[axis - 1],
                       sym_mul(ir_product(g, &block, axis, block.rank), batch));
        x = ops_merge_axes(g, ops_move_axis(g, x, 0, axis + 1), axis, axis + 2);

        const sym *kept = sym_sub(x->shape.dim[axis], sym_add(crops[0], crops[1]));
        if (ops_ask_negative(g, kept))
            ir_reject(g, n, "cannot crop %lld and %lld from %lld", ops_hint(crops[0]),
                      ops_hint(crops[1]), ops_hint(x->shape.dim[axis]));
        x = ops_slice(g, x, axis, crops[0], kept, 1);
    }
    return x;
}

/* Entry `axis` of a list that has one for each axis of the input. */
static int64_t listed(ir_graph *g, const ir_node *n, const char *name, int axis)
{
    const ir_attr *list = ir_need_attr(n, name, IR_ATTR_INTS);

    if (list->count != n->in[0]->shape.rank)
        ir_reject(g, n, "%s must have %d elements, but has %d", name, n->in[0]->shape.rank,
                  list->count);
    return list->ints[axis];
}

const ir_node *ops_lower_patches(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_sliding sliding = {2};
    ir_shape shape = x->shape;
    int last = sliding.rank + 1;

    ops_need_rank(g, n, x, last + 1, "the input");
    for (int i = 1; i < last; i++) {
        ops_sliding_axis *axis = &sliding.axis[i - 1];

        *axis = (ops_sliding_axis){shape.dim[i], listed(g, n, "ksizes", i)};
        axis->stride = listed(g, n, "strides", i);
        axis->dilation = listed(g, n, "rates", i);
        ops_slide(g, n, axis, ir_string(n, "padding", ""), (const int64_t[2]){0});
        shape.dim[i] = axis->positions;
        shape.dim[last] = sym_times(shape.dim[last], axis->taps);
    }
    if (ops_ask_empty(g, &shape))
        return ops_filled(g, n->dtype, 0, &shape);
    return ops_reshape(g, ops_windows(g, x, &sliding, NULL), &shape);
}
