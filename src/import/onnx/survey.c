/* Finds all that a model needs and the engine lacks, and how large it is, before anything is
 * imported. */
#include "import/onnx/table.h"

#include <string.h>

typedef struct {
    const onnx_reader *reader;
    mem_arena *arena;
    map noted, visited;
    onnx_names lacks;
    VEC(const onnx_function *) functions; /* That are called. */
} survey;

static void note(survey *s, const char *lack)
{
    void **slot = map_slot(&s->noted, lack, strlen(lack));

    if (!*slot)
        VEC_PUSH(s->arena, &s->lacks, lack);
    *slot = s;
}

static void survey_element(survey *s, int64_t type, bool may_be_narrow)
{
    if (onnx_dtype(type) == IR_NONE)
        note(s, mem_format(s->arena, "the type %s", onnx_type_name(type)));
    else if (onnx_narrow_bits(type) && !may_be_narrow)
        note(s, mem_format(s->arena, "the type %s outside quantization", onnx_type_name(type)));
}

static void survey_port(survey *s, const onnx_type *type, bool is_input)
{
    const char *kind = type->foreign       ? type->foreign
                       : type->is_optional ? "an optional"
                       : type->is_sequence ? "a sequence"
                                           : NULL;

    if (!kind && onnx_narrow_bits(type->element))
        kind = onnx_type_name(type->element);
    if (kind)
        note(s, mem_format(s->arena, "an %s that is %s ('%s')", is_input ? "input" : "output", kind,
                           type->name));
    else if (type->element || is_input)
        survey_element(s, type->element, false);
}

static void survey_graph(survey *s, const onnx_graph *graph, int64_t opset);

static void survey_row(survey *s, const onnx_node *node, int64_t opset)
{
    const onnx_row *row = onnx_find_row(node);

    if (!row) {
        note(s, onnx_full_name(s->arena, node));
        return;
    }
    if (opset > ONNX_NEWEST_OPSET)
        note(s, mem_format(s->arena, "opset %lld (the newest is %d)", (long long)opset,
                           ONNX_NEWEST_OPSET));
    if (opset < row->since || opset < 1)
        note(s, mem_format(s->arena, "%s of opset %lld", node->op, (long long)opset));
    for (int i = 0; i < node->attrs.count; i++) {
        const onnx_attr *attr = &node->attrs.at[i];
        const char *rule = onnx_attr_rule(row, attr->name);
        if (!rule)
            note(s, mem_format(s->arena, "%s with the attribute '%s'", node->op, attr->name));
        else if (*rule == '@' && attr->i)
            survey_element(s, attr->i, row->op == OP_QUANTIZE);
    }
}

static void survey_attrs(survey *s, const onnx_attrs *attrs, int64_t opset)
{
    for (int i = 0; i < attrs->count; i++) {
        if (attrs->at[i].graph)
            survey_graph(s, attrs->at[i].graph, opset);
        if (attrs->at[i].tensor)
            survey_element(s, attrs->at[i].tensor->type, true);
    }
}

static void survey_node(survey *s, const onnx_node *node, int64_t opset)
{
    const onnx_function *function = onnx_find_function(&s->reader->model, node);

    if (import_find_mapping(s->reader->source->mappings, "onnx", onnx_full_name(s->arena, node)))
        return;
    if (!function) {
        survey_row(s, node, opset);
    } else if (!map_get(&s->visited, (const void *)&function, sizeof function)) {
        *map_slot(&s->visited, (const void *)&function, sizeof function) = s;
        VEC_PUSH(s->arena, &s->functions, function);
    }
    survey_attrs(s, &node->attrs, opset);
}

static void survey_graph(survey *s, const onnx_graph *graph, int64_t opset)
{
    if (graph->has_sparse_tensors)
        note(s, "sparse initializers");
    for (int i = 0; i < graph->initializers.count; i++)
        survey_element(s, graph->initializers.at[i].type, true);
    for (int i = 0; i < graph->nodes.count; i++)
        survey_node(s, &graph->nodes.at[i], opset);
}

/* With every call inlined. */
static int count_nodes(const survey *s, map *counts, const onnx_graph *graph, int depth)
{
    const int *known = map_get(counts, (const void *)&graph, sizeof graph);
    int count = 0;

    if (known)
        return *known;
    onnx_check_depth(depth);
    for (int i = 0; i < graph->nodes.count && count <= ONNX_MOST_NODES; i++) {
        const onnx_node *node = &graph->nodes.at[i];
        const onnx_function *function = onnx_find_function(&s->reader->model, node);
        count += 1 + (function ? count_nodes(s, counts, &function->body, depth + 1) : 0);
        for (int a = 0; a < node->attrs.count; a++)
            if (node->attrs.at[a].graph)
                count += count_nodes(s, counts, node->attrs.at[a].graph, depth + 1);
    }
    onnx_check_nodes(count);

    void *kept = mem_copy(s->arena, &count, sizeof count);
    *map_slot(counts, (const void *)&graph, sizeof graph) = kept;
    return count;
}

void onnx_survey(const onnx_reader *reader, const onnx_graph *graph)
{
    enum { LONGEST_LIST = 1600 }; /* A message has room for no more. */
    mem_arena *arena = reader->source->temporary;
    survey s = {reader, arena, {arena}, {arena}};
    mem_text list = {arena};
    int listed = 0;

    count_nodes(&s, &(map){arena}, graph, 0);
    survey_graph(&s, graph, reader->model.opset);
    for (int i = 0; i < s.functions.count; i++) {
        const onnx_function *function = s.functions.at[i];
        int64_t opset = function->opset ? function->opset : reader->model.opset;
        survey_graph(&s, &function->body, opset);
        survey_attrs(&s, &function->signature.attrs, opset);
    }
    for (int i = 0; i < graph->inputs.count; i++)
        survey_port(&s, &graph->inputs.at[i], true);
    for (int i = 0; i < graph->outputs.count; i++)
        survey_port(&s, &graph->outputs.at[i], false);

    for (; listed < s.lacks.count && list.length < LONGEST_LIST; listed++)
        mem_text_format(&list, "%s%s", listed ? ", " : "", s.lacks.at[listed]);
    if (listed < s.lacks.count)
        mem_text_format(&list, ", and %d more", s.lacks.count - listed);
    if (listed)
        error_raise(SW_UNSUPPORTED, "the model needs what Spotweld lacks: %s", list.data);
}
