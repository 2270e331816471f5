/* The report as one page. It has no script and fetches nothing, and its policy forbids both. */
#include "report/page.h"

#include <stdarg.h>
#include <string.h>

enum {
    SLOWEST = 5,
    MOST_GROUPS = 500,
    MOST_CLUSTERS = 200,
    MOST_PARTS = 50,
    MOST_GUARDS = 50,
    MOST_NODES = 24,
    MOST_SOURCES = 6,
    MOST_DRAWN = 1200,
    MOST_DRAWN_OF_PART = 400,
    LONGEST_OPEN_TABLE = 60,
};

static const char head[] =
    "<!doctype html>\n<html lang=en><head><meta charset=utf-8>"
    "<meta http-equiv=Content-Security-Policy "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    "<meta name=viewport content='width=device-width'><style>"
    ":root{color-scheme:light dark;--ink:#1d2430;--dim:#5d6879;--paper:#fff;--line:#d5dae2}"
    "@media(prefers-color-scheme:dark){"
    ":root{--ink:#e3e7ee;--dim:#9aa5b5;--paper:#15191f;--line:#38404c}}"
    "body{font:14px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1180px;margin:0 auto;padding:8px 20px 40px}"
    "h1{font-size:22px;margin:12px 0 4px}h2{font-size:17px;margin:28px 0 6px}p{margin:4px 0}"
    "h1,p,td,li{overflow-wrap:anywhere}a{color:inherit}"
    "code{font:12px ui-monospace,monospace}small,code,th,.dim{color:var(--dim)}"
    "table{border-collapse:collapse;width:100%;margin:6px 0}"
    "td,th{text-align:left;vertical-align:top;padding:4px 8px;border-top:1px solid var(--line)}"
    "th{font-weight:500;border:0}.n{text-align:right;white-space:nowrap}td.why{width:18%}"
    "tr:target{background:#fc03}summary{cursor:pointer}ul{margin:2px 0;padding-left:20px}"
    ".part{border-left:3px solid var(--line);padding-left:12px;margin:10px 0}"
    ".graph{overflow:auto;max-height:560px;border:1px solid var(--line);border-radius:6px}"
    ".graph svg{display:block;margin:auto}"
    ".graph path{fill:none;stroke:var(--dim);opacity:.55}"
    ".graph .box{fill:var(--paper);stroke:var(--c);stroke-width:1.5}"
    "svg text{font-size:11px;fill:var(--ink)}svg .dim{fill:var(--dim)}rect{fill:var(--c)}"
    ".chart{width:100%;display:block;border-bottom:1px solid var(--line)}"
    "i{display:inline-block;width:9px;height:9px;margin:0 5px 0 0;background:var(--c)}"
    ".contraction{--c:#3b7dd8}.map{--c:#2fa36b}.row{--c:#e08a1e}.column{--c:#a560d0}"
    ".routine{--c:#d1495b}"
    "</style>";

static void put_escaped(mem_text *out, const char *text)
{
    while (*text) {
        size_t plain = strcspn(text, "<>&\"'");
        mem_text_add(out, text, plain);
        text += plain;
        if (*text)
            mem_text_format(out, "&#%d;", *text++);
    }
}

void report_put(const report_page *page, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        mem_text_add(page->out, format, (size_t)(mark - format));
        if (mark[1] == 's')
            put_escaped(page->out, va_arg(args, const char *));
        else
            mem_text_format(page->out, "%d", va_arg(args, int));
    }
    va_end(args);
    mem_text_add(page->out, format, strlen(format));
}

static void put_rest(const report_page *p, int count, const char *noun)
{
    if (count > 0)
        report_put(p, "<p class=dim>Not shown: %s.</p>", report_count(p->r, count, noun));
}

static void put_left(const report_page *p)
{
    report_put(p, "<h2>Left to TensorFlow</h2>"
                  "<table><tr><th>node<th class=n>op<th class=n>count<th>reason</tr>\n");
    for (int i = 0; i < p->s.left.count && i < MOST_GROUPS; i++) {
        const report_node *node = p->s.left.at[i].first;
        report_put(p, "<tr><td>%s<br><code>%s</code><td class=n>%s<td class=n>%d<td>%s</tr>\n",
                   node->name, node->source, node->op, p->s.left.at[i].count, node->why);
    }
    report_put(p, "</table>");
    put_rest(p, p->s.left.count - MOST_GROUPS, "other group");
}

static bool has_row(const report_page *p, const report_kernel *kernel)
{
    return p->s.rank[kernel->number] < REPORT_MOST_ROWS;
}

static void put_link(const report_page *p, const report_kernel *kernel)
{
    if (has_row(p, kernel))
        report_put(p, "<a href=#k%d>#%d</a> ", kernel->number, kernel->number);
    else
        report_put(p, "#%d ", kernel->number);
}

static void put_nodes(const report_page *p, const report_kernel *kernel)
{
    report_put(p, "<details><summary>%s</summary><ul>", report_ops(p->r, kernel));
    for (int i = 0; i < kernel->nodes.count && i < MOST_NODES; i++) {
        const report_node *node = kernel->nodes.at[i];
        bool is_new = !i || strcmp(node->source, kernel->nodes.at[i - 1]->source) != 0;
        report_put(p, "<li>%s <code>%s</code>", node->name, is_new ? node->source : "");
    }
    report_put(p, "</ul>");
    put_rest(p, kernel->nodes.count - MOST_NODES, "other node");
    report_put(p, "</details><code>%s</code>", kernel->nodes.at[0]->source);
}

/* What follows <tr>. */
static void put_cells(const report_page *p, const report_kernel *kernel)
{
    const report *r = p->r;

    report_put(p, "<td class=n>");
    put_link(p, kernel);
    report_put(p, "<td><i class='%s'></i>%s <small>[%s]</small>", kernel->kind, kernel->name,
               kernel->shape);
    if (kernel->chain)
        report_put(p, " <small>in the chain of #%d</small>", kernel->chain->number);
    if (kernel->nodes.count)
        put_nodes(p, kernel);
    report_put(p, "<td class=n>%s<br><small>%s</small>", report_time(r, kernel->nanoseconds),
               mem_format(r->arena, "%.1f%%", report_share(&p->s, kernel)));
    if (kernel->runs != 1)
        report_put(p, "<br><small>%s</small>", report_count(r, kernel->runs, "run"));
    report_put(p, "<td class=n>%s<td class=n>%s<td class=n>%s<td class=why>",
               report_bytes(r, kernel->bytes_read), report_bytes(r, kernel->bytes_written),
               report_rate(r, kernel));
    for (int i = 0; i < kernel->sources.count && i < MOST_SOURCES; i++)
        put_link(p, kernel->sources.at[i]);
    report_put(p, "%s<br><small>%s</small></tr>\n",
               kernel->sources.count > MOST_SOURCES ? "..." : "", kernel->why);
}

static void open_table(const report_page *p)
{
    report_put(p, "<table><tr><th><th>kernel, and the nodes fused in it<th class=n>time"
                  "<th class=n>read<th class=n>written<th class=n>rate"
                  "<th>reads, and why it is apart</tr>\n");
}

static void put_kernels(const report_page *p, const report_part *part)
{
    int hidden = 0;

    report_put(p, "<details %s><summary>%s, in their order</summary>",
               p->r->kernels.count <= LONGEST_OPEN_TABLE ? "open" : "",
               report_count(p->r, part->kernel_count, "kernel"));
    open_table(p);
    for (const report_kernel *k = part->kernels; k < part->kernels + part->kernel_count; k++) {
        hidden += !has_row(p, k);
        if (has_row(p, k)) {
            report_put(p, "<tr id=k%d>", k->number);
            put_cells(p, k);
        }
    }
    report_put(p, "</table>");
    put_rest(p, hidden, "faster kernel");
    report_put(p, "</details>");
}

static void put_part(const report_page *p, const report_part *part, int *room)
{
    report_put(p, "<div class=part><p>%s</p>", report_about_part(p->r, part));
    if (part->guards.count) {
        report_put(p, "<details><summary>%s: a call that breaks one compiles again</summary><ul>",
                   report_count(p->r, part->guards.count, "guard"));
        for (int i = 0; i < part->guards.count && i < MOST_GUARDS; i++)
            report_put(p, "<li><code>%s</code>", part->guards.at[i]);
        report_put(p, "</ul>");
        put_rest(p, part->guards.count - MOST_GUARDS, "other guard");
        report_put(p, "</details>");
    }
    if (part->kernel_count > 1 && *room)
        *room -=
            report_draw_graph(p, part, *room < MOST_DRAWN_OF_PART ? *room : MOST_DRAWN_OF_PART);
    if (part->kernel_count)
        put_kernels(p, part);
    report_put(p, "</div>\n");
}

static void put_clusters(const report_page *p)
{
    int room = MOST_DRAWN;

    for (int i = 0; i < p->r->clusters.count && i < MOST_CLUSTERS; i++) {
        const report_cluster *cluster = p->r->clusters.at[i];
        report_put(p, "<h2>Cluster %d</h2><p>%s</p>", i + 1, report_about_cluster(p->r, cluster));
        for (int k = 0; k < cluster->parts.count && k < MOST_PARTS; k++)
            put_part(p, cluster->parts.at[k], &room);
        put_rest(p, cluster->parts.count - MOST_PARTS, "other part");
    }
    put_rest(p, p->r->clusters.count - MOST_CLUSTERS, "other cluster");
}

void report_html(mem_text *out, const report *r)
{
    report_page p = {out, r, report_summarize(r)};

    mem_text_add(out, head, strlen(head));
    report_put(&p, "<title>Spotweld: %s</title></head>\n<body><h1>%s</h1><p>%s</p>", r->title,
               r->title, p.s.headline);
    for (int i = 0; i + 1 < r->facts.count; i += 2)
        report_put(&p, "<p class=dim>%s: %s</p>", r->facts.at[i], r->facts.at[i + 1]);
    if (p.s.nanoseconds)
        report_draw_time(&p);
    if (p.s.peak)
        report_draw_memory(&p);
    if (p.s.left.count)
        put_left(&p);
    if (r->kernels.count > SLOWEST) {
        report_put(&p, "<h2>The slowest kernels</h2>");
        open_table(&p);
        for (int i = 0; i < SLOWEST; i++) {
            report_put(&p, "<tr>");
            put_cells(&p, p.s.slowest[i]);
        }
        report_put(&p, "</table>");
    }
    put_clusters(&p);
    report_put(&p, "</body></html>\n");
}
