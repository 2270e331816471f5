/* Loops, branches and lists in sessions: what they give, and that they give their memory back. */
#include "check.h"

#include "ir/text.h"
#include "ops/ops.h"
#include "runtime/session.h"

#include <string.h>

enum { STEPS = 5 };

/* For x [steps, 1, 2] and w [2, 2], it sums x[i]' (x[i] w), and stacks x[i] w where i is odd and
 * x[i] where it is even. The loop takes n steps. */
static const char loop[] =
    "graph without shapes {\n"
    "%x = input {index=0, dtype=f32}\n %w = input {index=1, dtype=f32}\n"
    "%n = input {index=2, dtype=i32}\n"
    "%zero = const {value=i32[](0)}\n %any = const {value=i32[](-1)}\n"
    "%row = const {value=i32[2](1,2)}\n"
    "%rows = list_unstack %x, %any\n %none = list_new %row, %any {element=f32}\n"
    "%blank = fill_like %w {value=0}\n %go = compare %zero, %n {op=\"lt\"}\n"
    "%loop = while %go, %zero, %n, %rows, %w, %blank, %none {body=graph without shapes {\n"
    "  %go = input {index=0, dtype=bool}\n %i = input {index=1, dtype=i32}\n"
    "  %n = input {index=2, dtype=i32}\n %rows = input {index=3, dtype=list}\n"
    "  %w = input {index=4, dtype=f32}\n %sum = input {index=5, dtype=f32}\n"
    "  %trail = input {index=6, dtype=list}\n"
    "  %one = const {value=i32[](1)}\n %any = const {value=i32[](-1)}\n"
    "  %x = list_get %rows, %i, %any {dtype=f32} \"read\"\n"
    "  %y = matmul %x, %w {dtype=f32}\n %outer = matmul %x, %y {transpose_a=1, dtype=f32}\n"
    "  %more = add_n %sum, %outer\n %odd = binary %i, %one {op=\"and\"}\n"
    "  %if = if %odd, %x, %y {body=graph without shapes {\n"
    "    %c = input {index=0, dtype=i32}\n %a = input {index=1, dtype=f32}\n"
    "    %b = input {index=2, dtype=f32}\n return %b\n"
    "  }, else=graph without shapes {\n"
    "    %c = input {index=0, dtype=i32}\n %a = input {index=1, dtype=f32}\n"
    "    %b = input {index=2, dtype=f32}\n return %a\n"
    "  }}\n"
    "  %chosen = result %if {index=0}\n %longer = list_push %trail, %chosen\n"
    "  %next = binary %i, %one {op=\"add\"}\n %again = compare %next, %n {op=\"lt\"}\n"
    "  return %again, %next, %n, %rows, %w, %more, %longer\n"
    "}}\n"
    "%sum = result %loop {index=5}\n %twin = result %loop {index=5}\n"
    "%trail = result %loop {index=6}\n %stack = list_stack %trail, %any {dtype=f32}\n"
    "return %sum, %stack, %twin\n}\n";

static float x[STEPS][2] = {{1, 2}, {3, -1}, {0, 4}, {-2, 5}, {7, 1}}, w[2][2] = {{2, 1}, {-3, 4}};

static const ir_graph *parse(ir_context *context, void *text)
{
    return ir_parse(context, text, ops_find);
}

static runtime_session *new_session(const char *level)
{
    runtime_options options;
    sw_error error;

    runtime_options_init(&options);
    CHECK(runtime_options_set(&options, "level", level, &error), "%s", error.message);
    return runtime_session_new(&options, &error);
}

static void check_outputs(int32_t steps, const ir_tensor *outputs)
{
    float sum[2][2] = {0};

    CHECK(outputs[1].rank == 3 && outputs[1].dim[0] == steps, "the stack has another shape");
    for (int i = 0; i < steps; i++) {
        for (int k = 0; k < 2; k++) {
            float y = x[i][0] * w[0][k] + x[i][1] * w[1][k];
            sum[0][k] += x[i][0] * y;
            sum[1][k] += x[i][1] * y;
            CHECK(((float *)outputs[1].data)[2 * i + k] == (i % 2 ? y : x[i][k]), "step %d", i);
        }
    }
    for (int i = 0; i < 4; i++)
        CHECK(((float *)outputs[0].data)[i] == sum[i / 2][i % 2] &&
                  ((float *)outputs[2].data)[i] == sum[i / 2][i % 2],
              "element %d after %d steps", i, steps);
    CHECK(outputs[0].data != outputs[2].data, "two outputs share a buffer");
}

static bool run(runtime_session *session, int64_t id, int32_t steps, sw_error *error)
{
    ir_tensor inputs[] = {
        {IR_F32, 3, {STEPS, 1, 2}, x}, {IR_F32, 2, {2, 2}, w}, {IR_I32, .data = &steps}};
    ir_tensor outputs[3];

    if (!runtime_run(session, id, 3, inputs, NULL, 3, outputs, error))
        return false;
    check_outputs(steps, outputs);
    for (int i = 0; i < 3; i++)
        runtime_release(outputs[i].data);
    return true;
}

static void every_level_agrees(mem_arena *arena)
{
    for (int level = 0; level <= 3; level++) {
        runtime_session *session = new_session(mem_format(arena, "%d", level));
        sw_error error;
        int64_t id;

        CHECK(runtime_add(session, "loop", parse, (void *)loop, &id, &error), "%s", error.message);
        for (int steps = 0; steps <= STEPS; steps++)
            CHECK(run(session, id, steps, &error), "%s", error.message);
        CHECK(!run(session, id, STEPS + 1, &error) && error.status == SW_INVALID_ARGUMENT &&
                  strstr(error.message, "read (list_get): index 5"),
              "%s", error.message);

        int64_t allocations = runtime_read_stats().allocations;
        CHECK(run(session, id, STEPS, &error), "%s", error.message);
        CHECK(runtime_read_stats().allocations == allocations, "a failure kept its buffers");
        runtime_session_free(session);
        CHECK(runtime_read_stats().bytes_held == 0, "buffers outlive their session");
    }
}

static void lack_of_memory_is_an_error(mem_arena *arena)
{
    bool has_failed = true;

    for (size_t nth = 1; has_failed; nth++) {
        runtime_session *session = new_session("3");
        sw_error error;
        int64_t id;

        mem_fail_at(nth);

        bool ok = runtime_add(session, "loop", parse, (void *)loop, &id, &error) &&
                  run(session, id, STEPS, &error);
        has_failed = mem_fail_at(0) == 0;
        CHECK(ok || (has_failed && error.status == SW_OUT_OF_MEMORY), "%s", error.message);
        runtime_session_free(session);
    }
}

int main(void)
{
    RUN(every_level_agrees);
    RUN(lack_of_memory_is_an_error);
    return DONE;
}
