/* Graphs for Graphviz. A sub-graph is a cluster that its node's inputs flow through. */
#include "ir/text.h"

#include <string.h>

enum { MOST_SHOWN = 8 };

/* text is already one printable line. Graphviz also reads entities, such as &amp;. */
static void add_line(mem_text *out, mem_text *text)
{
    for (size_t i = 0; i < text->length; i++) {
        char c = text->data[i];
        if (c == '"' || c == '\\')
            mem_text_add(out, "\\", 1);
        mem_text_add(out, &c, 1);
        if (c == '&')
            mem_text_add(out, "amp;", 4);
    }
    mem_text_add(out, "\\l", 2);
    text->length = 0;
}

static bool is_shown(const ir_attr *attr)
{
    if (attr->kind == IR_ATTR_TENSOR)
        return ir_tensor_count(attr->tensor) <= MOST_SHOWN;
    return attr->kind != IR_ATTR_GRAPH && strcmp(attr->name, "shape") != 0 &&
           strcmp(attr->name, "dtype") != 0;
}

static void print_label(mem_text *out, mem_text *line, const ir_node *n)
{
    mem_text_format(out, "label=\"");
    mem_text_format(line, "%%%d = %s : ", n->id, n->op->name);
    ir_print_type(line, n);
    add_line(out, line);
    for (int i = 0; i < n->attr_count; i++) {
        if (is_shown(&n->attrs[i])) {
            ir_print_attr(line, &n->attrs[i]);
            add_line(out, line);
        }
    }
    if (n->origin.name && n->origin.name[0]) {
        ir_print_string(line, n->origin.name);
        add_line(out, line);
    }
    mem_text_format(out, "\"");
}

static void print_edge(mem_text *out, const char *from_scope, const ir_node *from,
                       const char *to_scope, const ir_node *to, const char *style)
{
    mem_text_format(out, "  %s%d -> %s%d%s;\n", from_scope, from->id, to_scope, to->id, style);
}

static void print_graph(mem_text *out, mem_text *line, const ir_graph *g, const char *scope);

static void print_node(mem_text *out, mem_text *line, const ir_node *n, const char *scope)
{
    bool has_body = false;

    mem_text_format(out, "  %s%d [", scope, n->id);
    print_label(out, line, n);
    mem_text_format(out, "];\n");
    for (int a = 0; a < n->attr_count; a++) {
        if (n->attrs[a].kind != IR_ATTR_GRAPH)
            continue;

        const ir_graph *body = n->attrs[a].graph;
        const char *inner = mem_format(out->arena, "%s%d_%d_", scope, n->id, a);
        mem_text_format(out, "  subgraph cluster_%s {\n  %s%d;\n", inner, scope, n->id);
        print_graph(out, line, body, inner);
        mem_text_format(out, "  }\n");
        for (int i = 0; i < n->input_count && i < body->inputs.count; i++)
            print_edge(out, scope, n->in[i], inner, body->inputs.at[i], "");
        for (int i = 0; i < body->outputs.count; i++)
            print_edge(out, inner, body->outputs.at[i], scope, n, "");
        has_body = true;
    }
    for (int i = 0; i < n->input_count && !has_body; i++)
        print_edge(out, scope, n->in[i], scope, n, "");
    for (int i = 0; i < n->control_count; i++)
        print_edge(out, scope, n->control[i], scope, n, " [style=dashed]");
    if (n->lowered)
        print_edge(out, scope, n->lowered, scope, n, " [style=dotted]");
}

static void print_graph(mem_text *out, mem_text *line, const ir_graph *g, const char *scope)
{
    for (int i = 0; i < g->nodes.count; i++)
        print_node(out, line, g->nodes.at[i], scope);
    for (int i = 0; i < g->outputs.count; i++)
        mem_text_format(out, "  %s%d [peripheries=2];\n", scope, g->outputs.at[i]->id);
    for (int i = 0; i < g->effects.count; i++)
        mem_text_format(out, "  %s%d [color=red];\n", scope, g->effects.at[i]->id);
}

void ir_print_dot(mem_text *out, const ir_graph *g)
{
    mem_text line = {out->arena};

    mem_text_format(out, "digraph spotweld {\n  node [shape=box, fontname=monospace];\n");
    print_graph(out, &line, g, "n");
    mem_text_format(out, "}\n");
}
