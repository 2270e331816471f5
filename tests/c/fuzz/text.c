/* A graph in the text form. The parser infers the nodes that have no type. Lowerings trust the
 * attributes that import tables give them, so they are left to the importers' harnesses. */
#include "ir/text.h"
#include "common/harness.h"
#include "ir/verify.h"
#include "ops/ops.h"

fuzz_mutator *const fuzz_mutate = fuzz_mutate_words;

static const ir_node *refuse(ir_graph *g, const ir_node *n)
{
    ir_unsupported(g, n, "the harness lowers nothing");
}

static const ir_op *find_op(const char *name)
{
    static ir_op rows[OP_COUNT];
    const ir_op *op = ops_find(name);

    if (!op || !op->lower)
        return op;
    rows[op->id] = *op;
    rows[op->id].lower = refuse;
    return &rows[op->id];
}

static void verify(void *g)
{
    ir_verify(g, NULL, NULL);
}

void fuzz_read(mem_arena *arena, wire_bytes bytes)
{
    char *text = mem_string(arena, bytes.data, bytes.length);
    const ir_graph *g = ir_parse(ir_context_new(arena, arena), text, find_op);
    sw_error error;

    fuzz_round_trip(arena, g);
    ir_print_dot(&(mem_text){arena}, g);
    if (!error_catch(verify, (void *)g, &error)) /* Here the text is to blame. */
        error_raise(SW_INVALID_ARGUMENT, "%s", error.message);
}
