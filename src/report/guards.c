/* Guards in words. Most only bound one symbol, so those are summed up. */
#include "report/guards.h"

#include "base/numbers.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t low, high;
    bool is_named; /* By a guard that is no bound. */
} range;

/* The guard's left side, with its constant term, which is printed last, moved to the right. */
static char *split_guard(mem_arena *arena, const sym *value, int64_t *right)
{
    mem_text text = {.arena = arena};

    sym_print(&text, value);

    size_t end = text.length;
    while (end && strchr("0123456789", text.data[end - 1]))
        end--;
    *right = 0;
    if (end > 1 && strchr("+-", text.data[end - 1])) {
        *right = (int64_t)(0 - (uint64_t)strtoll(text.data + end - 1, NULL, 10));
        text.data[end - 1] = '\0';
    }
    return text.data;
}

/* False if the guard is no bound of one symbol. */
static bool narrow(range *ranges, const char *left, sym_relation relation, int64_t right)
{
    bool is_negated = *left == '-';
    char *end;

    if (left[is_negated] != 's' || relation == SYM_NOT_ZERO || right == INT64_MIN)
        return false;

    range *r = &ranges[strtol(left + is_negated + 1, &end, 10)];
    if (*end)
        return false;
    if (is_negated || relation == SYM_IS_ZERO)
        r->high = base_min(r->high, is_negated ? -right : right);
    if (!is_negated || relation == SYM_IS_ZERO)
        r->low = base_max(r->low, is_negated ? -right : right);
    return true;
}

static const char *place_of(mem_arena *arena, const sym_source *source)
{
    return mem_format(arena, "%s %d", source->is_element ? "element" : "axis", source->index);
}

/* By input. Users never see the inputs' order, but they know the node that first reads each. */
static const char **name_inputs(mem_arena *arena, const ir_graph *g)
{
    const char **readers = MEM_NEW(arena, const char *, g->nodes.count);
    const char **names = MEM_NEW(arena, const char *, g->inputs.count);

    for (int i = g->nodes.count - 1; i >= 0; i--)
        for (int k = 0; k < g->nodes.at[i]->input_count; k++)
            readers[g->nodes.at[i]->in[k]->id] = g->nodes.at[i]->origin.name;
    for (int i = 0; i < g->inputs.count; i++) {
        const char *reader = readers[g->inputs.at[i]->id];
        names[i] = mem_format(arena, "input %d%s%s", i, reader ? " for " : "",
                              reader ? utf8_escape(arena, reader) : "");
    }
    return names;
}

static const char *describe_symbol(mem_arena *arena, const char **inputs, const sym_source *source,
                                   range r, int64_t now)
{
    mem_text line = {.arena = arena};

    mem_text_format(&line, "s%d (%s of %s, now %" PRId64 ") is", source->symbol->number,
                    place_of(arena, source), inputs[source->input], now);
    if (r.low > INT64_MIN)
        mem_text_format(&line, " from %" PRId64, r.low);
    if (r.high < INT32_MAX)
        mem_text_format(&line, " up to %" PRId64, r.high);
    else
        mem_text_format(&line, r.low > INT64_MIN ? " up" : " any number");
    return line.data;
}

/* One line for each input. */
static void list_fixed(mem_arena *arena, report_lines *lines, const char **inputs,
                       const sym_table *sizes, const range *ranges)
{
    for (int i = 0, input = -1; i < sizes->symbols.count; i++) {
        const sym_source *source = &sizes->symbols.at[i];
        if (ranges[i].low != ranges[i].high || ranges[i].is_named)
            continue;
        if (source->input != input)
            VEC_PUSH(arena, lines, mem_format(arena, "%s has", inputs[source->input]));

        const char **line = &lines->at[lines->count - 1];
        *line =
            mem_format(arena, "%s%s %" PRId64 " at %s", *line, source->input == input ? "," : "",
                       ranges[i].low, place_of(arena, source));
        input = source->input;
    }
}

report_lines report_list_guards(mem_arena *arena, const ir_graph *g, const sym_table *sizes,
                                const int64_t *values)
{
    static const char *const relations[] = {
        [SYM_IS_ZERO] = "==", [SYM_NOT_ZERO] = "!=", [SYM_NOT_NEGATIVE] = ">="};
    range *ranges = MEM_NEW(arena, range, sizes->symbols.count);
    const char **inputs = name_inputs(arena, g);
    report_lines lines = {0}, others = {0};

    for (int i = 0; i < sizes->symbols.count; i++)
        ranges[i] = (range){INT64_MIN, INT64_MAX};
    for (int i = 0; i < sizes->guards.count; i++) {
        sym_guard guard = sizes->guards.at[i];
        int64_t right;
        char *left = split_guard(arena, guard.value, &right);
        if (narrow(ranges, left, guard.relation, right))
            continue;
        VEC_PUSH(arena, &others,
                 mem_format(arena, "%s %s %" PRId64, left, relations[guard.relation], right));
        while ((left = strchr(left, 's')))
            ranges[strtol(left + 1, &left, 10)].is_named = true;
    }
    for (int i = 0; i < sizes->symbols.count; i++)
        if (ranges[i].low != ranges[i].high || ranges[i].is_named)
            VEC_PUSH(arena, &lines,
                     describe_symbol(arena, inputs, &sizes->symbols.at[i], ranges[i], values[i]));
    for (int i = 0; i < others.count; i++)
        VEC_PUSH(arena, &lines, others.at[i]);
    list_fixed(arena, &lines, inputs, sizes, ranges);
    return lines;
}
