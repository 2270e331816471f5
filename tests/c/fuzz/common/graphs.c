/* What becomes of a graph that a parser has accepted. */
#include "harness.h"
#include "ir/text.h"
#include "ops/ops.h"

#include <stdlib.h>
#include <string.h>

/* tests/parser_seeds.py leaves this size open in some seeds. */
enum { FREE_SIZE = 5, MOST_ELEMENTS = 1 << 16, MOST_NODES = 1 << 11 };

typedef struct {
    mem_text first, second;
} printing;

static void print_again(void *state)
{
    printing *p = state;
    ir_context *context = ir_context_new(p->first.arena, p->first.arena);

    ir_print(&p->second, ir_parse(context, p->first.data, ops_find));
}

void fuzz_round_trip(mem_arena *arena, const ir_graph *g)
{
    printing p = {{arena}, {arena}};
    sw_error error;

    ir_print(&p.first, g);
    if (!error_catch(print_again, &p, &error))
        fuzz_report("a graph's text is refused: %s\n%s", error.message, p.first.data);
    if (strcmp(p.first.data, p.second.data) != 0)
        fuzz_report("a graph's text changes:\n%s\n%s", p.first.data, p.second.data);
}

/* Ones, of the declared shape, or else as a matrix. */
static ir_tensor make_up(mem_arena *arena, const ir_node *input)
{
    const ir_attr *declared = ir_find_attr(input, "declared");
    ir_tensor tensor = {input->dtype, declared ? declared->count : 2};
    double count = 1;

    for (int d = 0; d < tensor.rank; d++) {
        tensor.dim[d] = declared && declared->ints[d] >= 0 ? declared->ints[d] : FREE_SIZE;
        count *= (double)tensor.dim[d];
    }
    if (count > MOST_ELEMENTS || tensor.dtype >= IR_NONE)
        error_raise(SW_UNSUPPORTED, "the harness makes up only small tensors");
    tensor.data = mem_alloc(arena, (size_t)count, (size_t)ir_dtype_size(tensor.dtype));
    for (int i = 0; i < (int)count; i++)
        ir_store_integer(tensor.dtype, tensor.data, i, 1);
    return tensor;
}

typedef struct {
    mem_arena *arena;
    runtime_builder *build;
    void *state;
    VEC(ir_tensor) inputs;
} job;

static const ir_graph *build_and_look(ir_context *context, void *state)
{
    job *j = state;
    const ir_graph *g = j->build(context, j->state);

    if (g->nodes.count > MOST_NODES)
        error_raise(SW_UNSUPPORTED, "the harness compiles only small graphs");
    fuzz_round_trip(j->arena, g);
    for (int i = 0; i < g->inputs.count; i++)
        VEC_PUSH(j->arena, &j->inputs, make_up(j->arena, g->inputs.at[i]));
    return g;
}

static void free_session(void *session)
{
    runtime_session_free(session);
}

void fuzz_compile(mem_arena *arena, runtime_builder *build, void *state)
{
    job j = {arena, build, state};
    runtime_options options;
    sw_error error;
    int64_t id;

    runtime_options_init(&options);
    options.threads = 1;
    options.cache_bytes = 0;
    FUZZ_REQUIRE(getenv("FUZZ_GENERATES") ||
                 runtime_options_set(&options, "isa", "reference", &error));

    runtime_session *session = runtime_session_new(&options, &error);
    FUZZ_REQUIRE(session);
    mem_on_free(arena, free_session, session);
    if (!runtime_add(session, "graph", build_and_look, &j, &id, &error))
        error_raise(error.status, "%s", error.message);

    /* A graph may well describe tensors that no machine holds. */
    if (!runtime_compile(session, id, j.inputs.count, j.inputs.at, &error))
        error_raise(error.status == SW_OUT_OF_MEMORY ? SW_UNSUPPORTED : error.status, "%s",
                    error.message);
}

typedef struct {
    const char *path;
    import_source source;
} model_file;

static const ir_graph *read_model(ir_context *context, void *state)
{
    model_file *file = state;
    import_model model = {0};

    file->source.context = context;
    if (file->path)
        import_open(&file->source, file->path);
    import_read(&file->source, &model);
    return model.graph;
}

void fuzz_compile_model(mem_arena *arena, const char *path, wire_bytes bytes)
{
    model_file file = {path, {.temporary = arena, .bytes = bytes, .name = "the model"}};

    fuzz_compile(arena, read_model, &file);
}
