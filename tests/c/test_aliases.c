/* Loops, branches and lists share buffers, take views of them and update them in place. Random
 * programs that keep using old values must give what a model gives that copies everything.
 * With arguments: test_aliases <first seed> <count>. */
#include "check.h"

#include "ops/build.h"
#include "runtime/session.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 4, COLUMNS = 3, INPUTS = 3, OUTPUTS = 5, STATES = 5, DEEPEST = 2 };

/* Of i32. A list has ROWS rows, and an index is below ROWS. */
typedef enum { MATRIX, LIST, ROW, INDEX, KINDS } kind;

typedef struct {
    ir_graph *g;
    uint64_t *random;
    int depth;
    ir_nodes of[KINDS];
} scope;

static int below(const scope *s, int limit)
{
    *s->random = *s->random * 6364136223846793005U + 1442695040888963407U;
    return (int)(*s->random >> 33) % limit;
}

static const ir_node *keep(scope *s, kind k, const ir_node *n)
{
    VEC_PUSH(s->g->context->scratch, &s->of[k], n);
    return n;
}

static const ir_node *any(const scope *s, kind k)
{
    int count = s->of[k].count;

    return s->of[k].at[below(s, 2) ? count - 1 : below(s, count)];
}

#define EMIT(s, op, attribute, ...)                                                                \
    ops_emit((s)->g, op, BASE_COUNT(((const ir_node *[]){__VA_ARGS__})),                           \
             (const ir_node *[]){__VA_ARGS__}, (attribute) != NULL, attribute)

static const ir_node *binary(const scope *s, const char *op, const ir_node *a, const ir_node *b)
{
    const ir_attr *which = &IR_STRING("op", op);

    return EMIT(s, strcmp(op, "lt") ? OP_BINARY : OP_COMPARE, which, a, b);
}

static void add_flow(scope *s, bool is_loop);

static void add_node(scope *s)
{
    const ir_attr *none = NULL, *axis = &IR_INT("axis", 0), *i32 = &IR_DTYPE("dtype", IR_I32);
    const ir_attr *element = &IR_DTYPE("element", IR_I32);
    const ir_node *m = any(s, MATRIX), *other = any(s, MATRIX), *list = any(s, LIST);
    const ir_node *row = any(s, ROW), *i = any(s, INDEX), *zero = ops_integer(s->g, IR_I32, 0);
    const ir_node *unknown = ops_integer(s->g, IR_I32, -1), *rows = ops_integer(s->g, IR_I32, ROWS);
    const ir_node *starts = EMIT(s, OP_STACK, axis, i, zero), *slab = EMIT(s, OP_STACK, axis, row);

    switch (below(s, s->depth < DEEPEST ? 18 : 15)) {
    case 0: keep(s, MATRIX, binary(s, "add", m, other)); break;
    case 1: keep(s, ROW, binary(s, "add", row, any(s, ROW))); break;
    case 2:
    case 3:
    case 4: keep(s, MATRIX, EMIT(s, OP_UPDATE_SLICE, none, m, slab, starts)); break;
    case 5: keep(s, MATRIX, EMIT(s, OP_UPDATE_SLICE, none, m, other, starts)); break;
    case 6: keep(s, ROW, EMIT(s, OP_TAKE, none, m, i)); break;
    case 7: keep(s, LIST, EMIT(s, OP_LIST_UNSTACK, none, m, unknown)); break;
    case 8: keep(s, MATRIX, EMIT(s, OP_LIST_STACK, i32, list, unknown)); break;
    case 9: keep(s, ROW, EMIT(s, OP_LIST_GET, i32, list, i, unknown)); break;
    case 10: keep(s, LIST, EMIT(s, OP_LIST_SET, none, list, i, row)); break;
    case 11:
        list = EMIT(s, OP_LIST_DROP, none, list);
        keep(s, LIST, EMIT(s, OP_LIST_PUSH, none, list, row));
        break;
    case 12:
        other = any(s, LIST);
        keep(s, LIST, EMIT(s, OP_LIST_ADD, none, list, other));
        break;
    case 13:
        other = EMIT(s, OP_LIST_RESERVE, element, unknown, rows);
        other = EMIT(s, OP_LIST_SET, none, other, i, row);
        keep(s, LIST, EMIT(s, OP_LIST_ADD, none, list, other));
        break;
    case 14: keep(s, INDEX, ops_integer(s->g, IR_I32, below(s, ROWS))); break;
    default: add_flow(s, below(s, 3));
    }
}

/* Its inputs are a condition, a counter, and the states. Each new state may be any value at all. */
static const ir_graph *new_body(const scope *outer, const kind *kinds, bool is_loop)
{
    scope s = {ir_graph_new(outer->g->context, false), outer->random, outer->depth + 1};
    mem_arena *arena = s.g->context->scratch;

    ops_input(s.g, IR_BOOL, IR_UNKNOWN, NULL, false);

    const ir_node *counter = keep(&s, INDEX, ops_input(s.g, IR_I32, IR_UNKNOWN, NULL, false));
    for (int i = 0; i < STATES; i++)
        keep(&s, kinds[i],
             ops_input(s.g, kinds[i] == LIST ? IR_LIST : IR_I32, IR_UNKNOWN, NULL, false));
    for (int left = below(&s, 8); left > 0; left--)
        add_node(&s);
    if (is_loop) {
        const ir_node *next = binary(&s, "add", counter, ops_integer(s.g, IR_I32, 1));
        const ir_node *again = binary(&s, "lt", next, ops_integer(s.g, IR_I32, ROWS));
        VEC_PUSH(arena, &s.g->outputs, again);
        VEC_PUSH(arena, &s.g->outputs, next);
    }
    for (int i = 0; i < STATES; i++)
        VEC_PUSH(arena, &s.g->outputs, below(&s, 5) ? any(&s, kinds[i]) : s.g->inputs.at[2 + i]);
    return s.g;
}

static void add_flow(scope *s, bool is_loop)
{
    kind kinds[STATES] = {MATRIX, LIST, ROW};
    const ir_node *in[2 + STATES] = {NULL, any(s, INDEX)};
    ir_attr graphs[] = {{"body", IR_ATTR_GRAPH}, {"else", IR_ATTR_GRAPH}};

    in[0] = binary(s, "lt", in[1], ops_integer(s->g, IR_I32, is_loop ? 3 : 2));
    for (int i = 0; i < STATES; i++) {
        kinds[i] = i < INDEX ? kinds[i] : (kind)below(s, ROW);
        in[2 + i] = any(s, kinds[i]);
    }
    for (int i = 0; i < 2 - is_loop; i++)
        graphs[i].graph = new_body(s, kinds, is_loop);

    const ir_node *flow =
        ops_emit(s->g, is_loop ? OP_WHILE : OP_IF, 2 + STATES, in, 2 - is_loop, graphs);
    for (int i = 0; i < STATES; i++)
        keep(s, kinds[i],
             ops_emit(s->g, OP_RESULT, 1, &flow, 1, &IR_INT("index", 2 * is_loop + i)));
}

static const ir_graph *build(ir_context *context, void *seed)
{
    uint64_t random = *(const uint64_t *)seed * 0x9e3779b97f4a7c15;
    scope s = {ir_graph_new(context, false), &random};
    const ir_attr *none = NULL, *i32 = &IR_DTYPE("dtype", IR_I32);

    for (int i = 0; i < INPUTS; i++)
        keep(&s, i < 2 ? MATRIX : INDEX, ops_input(s.g, IR_I32, IR_UNKNOWN, NULL, false));

    const ir_node *unknown = ops_integer(s.g, IR_I32, -1), *m = s.g->inputs.at[0];
    keep(&s, LIST, EMIT(&s, OP_LIST_UNSTACK, none, m, unknown));
    keep(&s, ROW, EMIT(&s, OP_TAKE, none, m, s.g->inputs.at[2]));
    for (int i = 0; i < 10; i++)
        i == 4 ? add_flow(&s, true) : add_node(&s);
    for (int i = 0; i < OUTPUTS; i++) {
        kind k = (kind)(i % INDEX);
        const ir_node *n = any(&s, k);
        n = k == LIST ? EMIT(&s, OP_LIST_STACK, i32, n, unknown) : n;
        VEC_PUSH(context->scratch, &s.g->outputs, n);
    }
    return s.g;
}

/* What is smaller than a matrix lies at its start. */
typedef struct value {
    uint32_t at[ROWS][COLUMNS];
    bool is_matrix;
    const struct value *results;
} value;

static const value *run_model(mem_arena *arena, const ir_graph *g, const value *inputs);

static value model_of(mem_arena *arena, const ir_node *n, const value *in)
{
    value v = in[0];
    size_t row = sizeof v.at[0];
    uint32_t second = in[1].at[0][0];

    switch (ops_id_of(n)) {
    case OP_CONST: v.at[0][0] = *(const uint32_t *)n->attrs->tensor->data; return v;
    case OP_COMPARE: return (value){{{v.at[0][0] < second}}};
    case OP_BINARY:
    case OP_LIST_ADD:
        for (int i = 0; i < ROWS * COLUMNS; i++)
            v.at[i / COLUMNS][i % COLUMNS] += in[1].at[i / COLUMNS][i % COLUMNS];
        return v;
    case OP_UPDATE_SLICE:
        memcpy(v.at[in[2].at[0][0]], in[1].at, row);
        return in[1].is_matrix ? in[1] : v;
    case OP_TAKE:
    case OP_LIST_GET: return (value){{{v.at[second][0], v.at[second][1], v.at[second][2]}}};
    case OP_LIST_SET: memcpy(v.at[second], in[2].at, row); return v;
    case OP_LIST_PUSH: memcpy(v.at[ROWS - 1], in[1].at, row); return v;
    case OP_LIST_RESERVE: return (value){.is_matrix = true};
    case OP_IF: return (value){.results = run_model(arena, n->attrs[!v.at[0][0]].graph, in)};
    case OP_WHILE:
        while (in[0].at[0][0])
            in = run_model(arena, n->attrs->graph, in);
        return (value){.results = in};
    case OP_RESULT: ERROR_ASSERT(v.results); return v.results[ir_int(n, "index", 0)];
    default: return v;
    }
}

static const value *run_model(mem_arena *arena, const ir_graph *g, const value *inputs)
{
    value *values = MEM_NEW(arena, value, g->nodes.count);
    value *outputs = MEM_NEW(arena, value, g->outputs.count);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        value *in = MEM_NEW(arena, value, n->input_count + 3);

        for (int i = 0; i < n->input_count; i++)
            in[i] = values[n->in[i]->id];
        values[id] = ops_is(n, OP_INPUT) ? inputs[ir_int(n, "index", 0)] : model_of(arena, n, in);
    }
    for (int i = 0; i < g->outputs.count; i++)
        outputs[i] = values[g->outputs.at[i]->id];
    return outputs;
}

static uint64_t seed;

static void compare_run(mem_arena *arena, const ir_graph *g, runtime_session *session, int64_t id,
                        uint32_t index)
{
    value given[INPUTS] = {{.is_matrix = true}, {.is_matrix = true}, {{{index}}}}, lent[INPUTS];
    ir_tensor inputs[INPUTS], outputs[OUTPUTS];
    sw_error error;

    for (uint32_t i = 0; i < 2 * ROWS * COLUMNS; i++)
        given[i % 2].at[i / 2 % ROWS][i / 2 / ROWS] = (i + 1 + 100 * index) * 2654435761U;
    for (int i = 0; i < INPUTS; i++) {
        lent[i] = given[i];
        inputs[i] = (ir_tensor){IR_I32, i < 2 ? 2 : 0, {ROWS, COLUMNS}, lent[i].at};
    }
    if (!runtime_run(session, id, INPUTS, inputs, NULL, OUTPUTS, outputs, &error))
        error_raise(error.status, "seed %d: %s", (int)seed, error.message);

    const value *want = run_model(arena, g, given);
    for (int i = 0; i < INPUTS; i++)
        CHECK(!memcmp(lent[i].at, given[i].at, sizeof lent->at), "seed %d: input %d", (int)seed, i);
    for (int i = 0; i < OUTPUTS; i++) {
        size_t bytes = want[i].is_matrix ? sizeof want->at : sizeof want->at[0];

        CHECK((size_t)ir_tensor_count(&outputs[i]) * sizeof(int32_t) == bytes &&
                  !memcmp(outputs[i].data, want[i].at, bytes),
              "seed %d, index %d: output %d", (int)seed, (int)index, i);
        memset(outputs[i].data, 0xa5, bytes); /* That spoils any other that shares its buffer. */
        runtime_release(outputs[i].data);
    }
}

static void old_values_stay_as_they_were(mem_arena *arena)
{
    const ir_graph *g = build(ir_context_new(arena, arena), &seed);
    runtime_options options;
    sw_error error;
    int64_t id;

    runtime_options_init(&options);
    options.level = seed % 4 ? 3 : 0;

    runtime_session *session = runtime_session_new(&options, &error);
    if (!session || !runtime_add(session, "aliases", build, &seed, &id, &error))
        error_raise(error.status, "seed %d: %s", (int)seed, error.message);
    for (uint32_t index = 0; index < ROWS; index++)
        compare_run(arena, g, session, id, index);
    runtime_session_free(session);
    CHECK(runtime_read_stats().bytes_held == 0, "seed %d: buffers outlive their session",
          (int)seed);
}

int main(int argc, char **argv)
{
    uint64_t first = argc == 3 ? strtoull(argv[1], NULL, 10) : 1;
    uint64_t count = argc == 3 ? strtoull(argv[2], NULL, 10) : 100;

    for (seed = first; seed < first + count; seed++)
        RUN(old_values_stay_as_they_were);
    return DONE;
}
