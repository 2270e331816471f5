/* A report, and what a host adds to it. */
#include "base/utf8.h"
#include "report/contents.h"

#include <string.h>

report *report_new(mem_arena *arena, const char *title)
{
    report *r = MEM_NEW(arena, report, 1);

    r->arena = r->node_of.arena = r->cluster_of.arena = r->record_of.arena = arena;
    r->title = utf8_escape(arena, title);
    return r;
}

report_node *report_node_named(report *r, const char *name, const char *op)
{
    report_node *node = map_get(&r->node_of, name, strlen(name));

    if (!node) {
        report_node made = {utf8_escape(r->arena, name), "", ""};
        node = mem_copy(r->arena, &made, sizeof made);
        VEC_PUSH(r->arena, &r->nodes, node);
        *map_slot(&r->node_of, name, strlen(name)) = node;
    }
    if (op && !*node->op)
        node->op = utf8_escape(r->arena, op);
    return node;
}

report_cluster *report_cluster_named(report *r, const char *name)
{
    report_cluster *cluster = map_get(&r->cluster_of, name, strlen(name));

    if (!cluster) {
        cluster = MEM_NEW(r->arena, report_cluster, 1);
        cluster->name = utf8_escape(r->arena, name);
        VEC_PUSH(r->arena, &r->clusters, cluster);
        *map_slot(&r->cluster_of, name, strlen(name)) = cluster;
    }
    return cluster;
}

void report_add_fact(report *r, const char *label, const char *value)
{
    const char *texts[] = {utf8_escape(r->arena, label), utf8_escape(r->arena, value)};

    for (int i = 0; i < BASE_COUNT(texts); i++)
        VEC_PUSH(r->arena, &r->facts, texts[i]);
}

void report_add_cluster(report *r, const char *graph, int node_count, const char *waits_for)
{
    report_cluster *cluster = report_cluster_named(r, graph);

    cluster->node_count = node_count;
    cluster->waits_for = waits_for ? report_node_named(r, waits_for, NULL) : NULL;
}

void report_add_refusal(report *r, const char *graph, const char *why)
{
    report_cluster *cluster = report_cluster_named(r, graph);

    if (!cluster->refusal)
        cluster->refusal = utf8_escape(r->arena, why);
}

void report_add_left(report *r, const char *node, const char *op, const char *why)
{
    report_node *left = report_node_named(r, node, op);

    if (left->why)
        return;
    left->why = utf8_escape(r->arena, why);
    VEC_PUSH(r->arena, &r->left, left);
}

void report_find_sources(report *r, const char *(*source_of)(const char *node))
{
    for (int i = 0; i < r->nodes.count; i++) {
        const char *source = source_of(r->nodes.at[i]->name);
        if (source)
            r->nodes.at[i]->source = utf8_escape(r->arena, source);
    }
}
