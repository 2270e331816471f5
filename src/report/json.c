/* The report for programs. docs/explain.md lists the fields. */
#include "report/contents.h"

#include <inttypes.h>
#include <string.h>

/* A value or a member follows. */
static void separate(mem_text *out)
{
    if (!strchr("[{:", out->data[out->length - 1]))
        mem_text_add(out, ",", 1);
}

static void put_text(mem_text *out, const char *text)
{
    separate(out);
    mem_text_add(out, "\"", 1);
    while (*text) {
        size_t plain = strcspn(text, "\"\\");
        mem_text_add(out, text, plain);
        text += plain;
        if (*text)
            mem_text_format(out, "\\%c", *text++);
    }
    mem_text_add(out, "\"", 1);
}

static void open_value(mem_text *out, const char *key, const char *start)
{
    separate(out);
    if (key)
        mem_text_format(out, "\"%s\":", key);
    mem_text_format(out, "%s", start);
}

static void put_string(mem_text *out, const char *key, const char *text)
{
    open_value(out, key, text && *text ? "" : "null");
    if (text && *text)
        put_text(out, text);
}

static void put_number(mem_text *out, const char *key, int64_t number)
{
    open_value(out, key, "");
    mem_text_format(out, "%" PRId64, number);
}

static void put_nodes(mem_text *out, const char *key, report_nodes nodes)
{
    open_value(out, key, "[");
    for (int i = 0; i < nodes.count; i++) {
        open_value(out, NULL, "{");
        put_string(out, "name", nodes.at[i]->name);
        put_string(out, "op", nodes.at[i]->op);
        put_string(out, "source", nodes.at[i]->source);
        if (nodes.at[i]->why)
            put_string(out, "reason", nodes.at[i]->why);
        mem_text_format(out, "}");
    }
    mem_text_format(out, "]");
}

static void put_kernel(mem_text *out, const report_kernel *kernel)
{
    open_value(out, NULL, "{");
    put_string(out, "name", kernel->name);
    put_string(out, "kind", kernel->kind);
    put_string(out, "loops", kernel->shape);
    put_string(out, "apart", kernel->why);
    put_number(out, "runs", kernel->runs);
    put_number(out, "nanoseconds", kernel->nanoseconds);
    put_number(out, "bytes_read", kernel->bytes_read);
    put_number(out, "bytes_written", kernel->bytes_written);
    put_number(out, "bytes_live", kernel->live_bytes);
    if (kernel->chain)
        put_number(out, "chain", kernel->chain->number);
    put_number(out, "flops", kernel->flops);
    put_nodes(out, "nodes", kernel->nodes);
    open_value(out, "reads", "[");
    for (int i = 0; i < kernel->sources.count; i++)
        put_number(out, NULL, kernel->sources.at[i]->number);
    mem_text_format(out, "]}");
}

static void put_part(mem_text *out, const report_part *part)
{
    open_value(out, NULL, "{");
    put_string(out, "apart", part->cut);
    put_number(out, "runs", part->runs);
    put_number(out, "workspace_bytes", part->workspace_bytes);
    open_value(out, "guards", "[");
    for (int i = 0; i < part->guards.count; i++)
        put_text(out, part->guards.at[i]);
    mem_text_format(out, "]");
    open_value(out, "kernels", "[");
    for (int i = 0; i < part->kernel_count; i++)
        put_number(out, NULL, part->kernels[i].number);
    mem_text_format(out, "]}");
}

static void put_cluster(mem_text *out, const report_cluster *cluster)
{
    open_value(out, NULL, "{");
    put_number(out, "nodes", cluster->node_count);
    put_string(out, "waits_for", cluster->waits_for ? cluster->waits_for->name : NULL);
    put_string(out, "fallback", cluster->refusal);
    open_value(out, "parts", "[");
    for (int i = 0; i < cluster->parts.count; i++)
        put_part(out, cluster->parts.at[i]);
    mem_text_format(out, "]}");
}

void report_json(mem_text *out, const report *r)
{
    mem_text_format(out, "{");
    put_nodes(out, "left", r->left);
    open_value(out, "clusters", "[");
    for (int i = 0; i < r->clusters.count; i++)
        put_cluster(out, r->clusters.at[i]);
    mem_text_format(out, "]");
    open_value(out, "kernels", "[");
    for (int i = 0; i < r->kernels.count; i++)
        put_kernel(out, r->kernels.at[i]);
    mem_text_format(out, "]}");
}
