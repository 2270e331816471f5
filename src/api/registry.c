#include "api/registry.h"

#include "api/calls.h"
#include "import/tensorflow/calls.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    bool is_output;
    int number;
    const char *format;
} tag;

typedef struct {
    import_mapping row;
    const sw_registry *registry;
    sw_mapping given;
    VEC(tag) tags;
} mapping;

typedef struct {
    sw_registry *registry;
    const void *given; /* It starts with its size. */
} addition;

sw_registry *sw_registry_new(void)
{
    sw_registry *registry = runtime_entry_new(sizeof *registry);

    if (registry)
        registry->ops.arena = &registry->entry.arena;
    return registry;
}

void sw_registry_free(sw_registry *registry)
{
    runtime_entry_drop((runtime_entry *)registry);
}

/* An older caller's missing fields read as zero, and a newer one's unknown fields must be zero. */
static void read_struct(const addition *a, void *to, size_t size)
{
    enum { LARGEST = 4096 };

    api_need(a->registry, "the registry");
    api_need(a->given, "what is to be registered");

    size_t given = *(const size_t *)a->given;
    if (given < sizeof given || given > LARGEST)
        error_raise(SW_INVALID_ARGUMENT, "struct_size is not set");
    for (size_t i = size; i < given; i++)
        if (((const char *)a->given)[i])
            error_raise(SW_UNSUPPORTED, "a field is set that version %s lacks", sw_version());
    memcpy(to, a->given, given < size ? given : size);
}

static const api_op *find_op(const sw_registry *registry, const char *name)
{
    return registry ? map_get(&registry->ops, name, strlen(name)) : NULL;
}

static void add_op(mem_arena *temporary, void *state)
{
    const addition *a = state;
    sw_op given = {0};

    read_struct(a, &given, sizeof given);
    api_need(given.name, "the op's name");
    given.output_count += !given.output_count;
    if (!given.lower == !given.kernel)
        error_raise(SW_INVALID_ARGUMENT, "%.200s needs either a lowering or a kernel", given.name);
    if (given.input_count < SW_UNKNOWN || given.output_count < 0 ||
        given.output_count > OPS_MOST_OPERANDS)
        error_raise(SW_INVALID_ARGUMENT, "%.200s cannot have %d inputs and %d outputs", given.name,
                    given.input_count, given.output_count);
    if (find_op(a->registry, given.name))
        error_raise(SW_INVALID_ARGUMENT, "%.200s is registered already", given.name);

    mem_arena *arena = &a->registry->entry.arena;
    api_op *op = MEM_NEW(arena, api_op, 1);
    given.name = mem_format(arena, "%s", given.name);
    *op = (api_op){.registry = a->registry, .given = given};
    api_complete_op(op);
    *map_slot(&a->registry->ops, given.name, strlen(given.name)) = op;
}

sw_status sw_registry_add_op(sw_registry *registry, const sw_op *op, sw_error *error)
{
    return api_call(add_op, &(addition){registry, op}, error);
}

ir_nodes api_emit(const sw_registry *registry, ir_graph *g, const import_call *call)
{
    const api_op *op = find_op(registry, call->op);

    for (int i = 0; i < call->input_count; i++)
        if (!call->in[i])
            error_raise(SW_INVALID_ARGUMENT, "%s (%s): input %d is left out", g->origin.name,
                        call->op, i);
    return op ? api_emit_own(op, g, call) : tf_emit_call(g, call);
}

/* Mappings. */

static void add_tags(const mapping *m, ir_graph *g, bool to_outputs, const ir_node **nodes,
                     int count)
{
    for (int i = 0; i < m->tags.count; i++) {
        tag t = m->tags.at[i];
        if (t.is_output == to_outputs && t.number < count && nodes[t.number])
            nodes[t.number] =
                ops_emit(g, OP_TAG, 1, &nodes[t.number], 1, &IR_STRING("format", t.format));
    }
}

static ir_nodes apply(const import_mapping *self, ir_graph *g, const import_call *foreign)
{
    const mapping *m = (const mapping *)self;
    import_call call = *foreign;
    const ir_node **in =
        mem_copy(g->context->scratch, call.in, (size_t)call.input_count * sizeof(void *));
    ir_nodes results;

    add_tags(m, g, false, in, call.input_count);
    call.in = in;
    if (m->given.to) {
        while (call.input_count && !in[call.input_count - 1])
            call.input_count--;
        call.op = m->given.to;
        results = api_emit(m->registry, g, &call);
    } else {
        call.output_count = call.output_count < 0 ? m->given.output_count : call.output_count;
        results = api_lower(m->registry, m->given.function, m->given.user, g, &call);
    }
    if (results.count < foreign->output_count)
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): it has %d outputs, but its mapping gives %d",
                    g->origin.name, foreign->op, foreign->output_count, results.count);
    if (foreign->output_count >= 0)
        results.count = foreign->output_count;
    add_tags(m, g, true, results.at, results.count);
    return results;
}

/* As "in0=NCHW". */
static tag read_tag(const char *word)
{
    bool is_output = strncmp(word, "out", strlen("out")) == 0;
    const char *number = is_output ? word + strlen("out") : word;

    if (!is_output && strncmp(word, "in", strlen("in")) == 0)
        number += strlen("in");

    size_t digits = strspn(number, "0123456789");
    const char *format = number + digits + (number[digits] == '=');
    size_t letters = strspn(format, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (number == word || !digits || digits > 4 || format == number + digits || letters < 2 ||
        letters > IR_MAX_RANK || format[letters])
        error_raise(SW_INVALID_ARGUMENT, "'%.200s' is not a format tag such as in0=NCHW", word);
    return (tag){is_output, (int)strtol(number, NULL, 10), format};
}

static void check_mapping(const sw_registry *registry, const sw_mapping *given)
{
    api_need(given->framework, "the mapping's framework");
    api_need(given->op, "the mapping's op");
    if (strcmp(given->framework, "onnx") != 0 && strcmp(given->framework, "tensorflow") != 0)
        error_raise(SW_INVALID_ARGUMENT,
                    "the framework cannot be '%.200s': choose onnx or tensorflow",
                    given->framework);
    if (!given->to == !given->function || given->output_count < 0)
        error_raise(SW_INVALID_ARGUMENT, "the mapping of %.200s needs either an op or a function",
                    given->op);
    if (given->to && !find_op(registry, given->to) && !tf_find_row(given->to, strlen(given->to)))
        error_raise(SW_INVALID_ARGUMENT, "there is no op '%.200s': register it first", given->to);
    if (import_find_mapping(registry->mappings, given->framework, given->op))
        error_raise(SW_INVALID_ARGUMENT, "%.200s has a mapping already", given->op);
}

static void add_mapping(mem_arena *temporary, void *state)
{
    const addition *a = state;
    sw_mapping given = {0};

    read_struct(a, &given, sizeof given);
    check_mapping(a->registry, &given);

    mem_arena *arena = &a->registry->entry.arena;
    mapping *m = MEM_NEW(arena, mapping, 1);
    given.output_count += !given.output_count;
    given.to = given.to ? mem_format(arena, "%s", given.to) : NULL;
    *m = (mapping){{a->registry->mappings, .apply = apply}, a->registry, given};
    m->row.framework = mem_format(arena, "%s", given.framework);
    m->row.op = mem_format(arena, "%s", given.op);
    for (const char *at = given.formats; at && *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        tag t = read_tag(mem_string(arena, at, strcspn(at, " ")));
        VEC_PUSH(arena, &m->tags, t);
    }
    a->registry->mappings = &m->row;
}

sw_status sw_registry_add_mapping(sw_registry *registry, const sw_mapping *given, sw_error *error)
{
    return api_call(add_mapping, &(addition){registry, given}, error);
}
