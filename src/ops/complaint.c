#include "ops/complaint.h"

#include <inttypes.h>

static void show(sw_error *error, const ir_tensor *t, int summarize)
{
    int64_t count = ir_tensor_count(t);
    int64_t limit = summarize < 0 ? (int64_t)sizeof error->message : summarize;

    for (int64_t i = 0; i < count && i < limit; i++) {
        const char *gap = i ? " " : "";
        if (ir_is_float(t->dtype))
            error_append(error, "%s%.9g", gap, ir_load_float(t->dtype, t->data, i));
        else if (t->dtype == IR_U64)
            error_append(error, "%s%" PRIu64, gap, (uint64_t)ir_load_integer(t->dtype, t->data, i));
        else
            error_append(error, "%s%" PRId64, gap, ir_load_integer(t->dtype, t->data, i));
    }
    if (count > limit)
        error_append(error, "...");
}

ops_complaint ops_complaint_of(mem_arena *arena, const ir_node *check)
{
    return (ops_complaint){(sw_status)ir_int(check, "status", SW_INVALID_ARGUMENT),
                           mem_format(arena, "%s", check->origin.name),
                           mem_format(arena, "%s", ir_string(check, "message", "")),
                           (int)ir_int(check, "summarize", -1)};
}

void ops_check_failure(sw_error *error, const ops_complaint *complaint, int shown_count,
                       const ir_tensor *shown)
{
    int next = 0;

    error_set(error, complaint->status, "%s: ", complaint->origin);
    for (const char *c = complaint->message; *c; c++) {
        if (c[0] == '{' && c[1] == '}' && next < shown_count) {
            show(error, &shown[next++], complaint->summarize);
            c++;
        } else {
            error_append(error, "%c", *c);
            c += c[0] == '{' && c[1] == '{';
        }
    }
}

void ops_run_check(mem_arena *arena, const ir_node *n, const ir_tensor *in)
{
    sw_error error;

    if (ir_load_integer(IR_BOOL, in[0].data, 0))
        return;

    ops_complaint complaint = ops_complaint_of(arena, n);
    ops_check_failure(&error, &complaint, n->input_count - 1, in + 1);
    error_raise(error.status, "%s", error.message);
}
