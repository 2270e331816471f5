#include "import/tensorflow/blocks.h"

#include "import/tensorflow/table.h"

#include <string.h>

tf_value tf_settle(tf_sheet *sheet, tf_value value)
{
    return value.variable && value.variable->is_ref ? tf_use(sheet, value) : value;
}

/* Such a value is not there when the graph runs, so it must be the same on every path. */
static bool is_fixed(tf_value settled)
{
    return !settled.sheet ||
           (tf_constant_of(settled) && tf_is_string_const(tf_constant_of(settled)));
}

static void need_same(const tf_pad *pad, tf_value a, tf_value b)
{
    if (memcmp(&a, &b, sizeof a) != 0)
        error_raise(SW_UNSUPPORTED, "%.200s: it picks a variable or a string while it runs",
                    pad->name);
}

static void need_count(const tf_pad *pad, tf_values results, int count)
{
    if (results.count != count)
        error_raise(SW_INVALID_ARGUMENT, "%.200s: one of its functions has %d results, not %d",
                    pad->name, results.count, count);
}

/* Its inputs are the selector, if any, and the block's arguments. */
static tf_value write_block(const tf_block *block, const char *op, const tf_value *selector,
                            int attr_count, const tf_attr *attrs)
{
    tf_values in = {0};

    if (selector)
        VEC_PUSH(block->pad->arena, &in, *selector);
    for (int i = 0; i < block->arguments.count; i++)
        VEC_PUSH(block->pad->arena, &in,
                 (tf_value){block->arguments.at[i].sheet, block->arguments.at[i].edge});

    tf_value node = tf_write(block->around, op, in.count, in.at, attr_count, attrs);
    if (block->has_effect)
        tf_add_effect(block->around, node);
    return node;
}

static tf_value output(tf_value node, int port)
{
    return (tf_value){node.sheet, {node.edge.node, port}};
}

/* `first` with the sheet's arguments in place of its tensors. */
static tf_values states_on(tf_sheet *sheet, tf_values first)
{
    tf_values states = {0};

    for (int i = 0, place = 0; i < first.count; i++) {
        tf_value state = is_fixed(first.at[i]) ? first.at[i] : tf_get_argument(sheet, place++);
        VEC_PUSH(sheet->block->pad->arena, &states, state);
    }
    return states;
}

static void write_test(tf_sheet *test, tf_values first, tf_part_writer *write, void *state)
{
    tf_values results = write(state, test, TF_LOOP_TEST, states_on(test, first));

    need_count(test->block->pad, results, 1);
    if (test->block->written.count)
        error_raise(SW_UNSUPPORTED, "%.200s: its condition writes the variable '%.200s'",
                    test->block->pad->name, test->block->written.at[0]->name);
    tf_add_result(test, results.at[0]);
    test->is_closed = true;
}

static void write_body(tf_sheet *body, tf_values first, tf_part_writer *write, void *state)
{
    const tf_block *block = body->block;
    tf_values next = write(state, body, TF_LOOP_BODY, states_on(body, first));

    need_count(block->pad, next, first.count);
    for (int i = 0; i < first.count; i++)
        if (is_fixed(first.at[i]))
            need_same(block->pad, first.at[i], next.at[i]);
        else
            tf_add_result(body, next.at[i]);
    for (int i = body->results.count; i < block->arguments.count; i++) {
        tf_variable *variable = block->arguments.at[i].variable;
        tf_add_result(body, variable ? (tf_value){.variable = variable} : tf_get_argument(body, i));
    }
    body->is_closed = true;
}

tf_values tf_write_loop(tf_sheet *around, tf_values first, tf_part_writer *write, void *state)
{
    tf_pad *pad = around->block->pad;
    tf_block *block = tf_block_new(pad, around);
    tf_sheet *test = tf_sheet_new(block), *body = tf_sheet_new(block);

    first.at = mem_copy(pad->arena, first.at, (size_t)first.count * sizeof *first.at);
    for (int i = 0; i < first.count; i++) {
        first.at[i] = tf_settle(around, first.at[i]);
        if (!is_fixed(first.at[i]))
            tf_add_argument(block, tf_use(around, first.at[i]));
    }
    write_test(test, first, write, state);
    write_body(body, first, write, state);

    tf_attr attrs[2] = {tf_functions_attr("cond", 1, &test)};
    attrs[1] = tf_functions_attr("body", 1, &body);

    tf_value loop = write_block(block, "While", NULL, 2, attrs);
    for (int i = 0, place = 0; i < first.count; i++)
        first.at[i] = is_fixed(first.at[i]) ? first.at[i] : output(loop, place++);
    for (int i = 0; i < block->arguments.count; i++) {
        tf_variable *variable = block->arguments.at[i].variable;
        if (variable && tf_writes(block, variable))
            tf_assign(around, variable, output(loop, i));
    }
    return first;
}

/* The way that a constant picks, or -1. */
static int fixed_way(const tf_pad *pad, tf_value selector, int ways)
{
    const tf_node *constant = tf_constant_of(selector);
    const tf_attr *attr = constant ? tf_find_attr(constant, "value") : NULL;
    int64_t dims[IR_MAX_RANK];
    int32_t index;

    if (!attr || attr->kind != TF_ATTR_TENSOR || attr->tensor ||
        tf_to_dtype((int64_t)wire_find(*attr->bytes, TF_TENSOR_DTYPE).value) !=
            (ways == TF_IF ? IR_BOOL : IR_I32) ||
        tf_read_shape(wire_find(*attr->bytes, TF_TENSOR_SHAPE).bytes, dims))
        return -1;

    ir_tensor value = tf_read_tensor(pad->arena, *attr->bytes);
    if (ways == TF_IF)
        return *(const bool *)value.data;
    memcpy(&index, value.data, sizeof index);
    return index >= 0 && index < ways ? index : ways - 1;
}

static tf_value write_choice(const tf_block *block, tf_value selector, int ways,
                             tf_sheet *const *sheets)
{
    tf_attr attrs[2];

    if (ways != TF_IF) {
        attrs[0] = tf_functions_attr("branches", ways, sheets);
        return write_block(block, "Case", &selector, 1, attrs);
    }
    for (int way = 0; way < 2; way++)
        attrs[way] = tf_functions_attr(way ? "then_branch" : "else_branch", 1, &sheets[way]);
    return write_block(block, "If", &selector, 2, attrs);
}

tf_values tf_write_branch(tf_sheet *around, tf_value selector, int ways, tf_part_writer *write,
                          void *state)
{
    tf_pad *pad = around->block->pad;
    int count = ways == TF_IF ? 2 : ways, fixed = fixed_way(pad, selector, ways), port = 0;

    if (fixed >= 0)
        return write(state, around, fixed, (tf_values){0});

    tf_block *block = tf_block_new(pad, around);
    tf_sheet **sheets = MEM_NEW(pad->arena, tf_sheet *, count);
    tf_values results = {0};
    for (int way = 0; way < count; way++) {
        tf_sheet *sheet = sheets[way] = tf_sheet_new(block);
        tf_values own = write(state, sheet, way, (tf_values){0});
        results = way ? results : own;
        need_count(pad, own, results.count);
        for (int i = 0; i < own.count; i++) {
            own.at[i] = tf_settle(sheet, own.at[i]);
            if (results.at[i].sheet)
                tf_add_result(sheet, own.at[i]);
            else
                need_same(pad, results.at[i], own.at[i]);
        }
        sheet->is_closed = true;
    }
    for (int way = 0; way < count; way++)
        for (int i = 0; i < block->written.count; i++)
            tf_add_result(sheets[way], (tf_value){.variable = block->written.at[i]});

    tf_value branch = write_choice(block, selector, ways, sheets);
    for (int i = 0; i < results.count; i++)
        results.at[i] = results.at[i].sheet ? output(branch, port++) : results.at[i];
    for (int i = 0; i < block->written.count; i++)
        tf_assign(around, block->written.at[i], output(branch, port++));
    return results;
}
