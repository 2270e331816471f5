#include "passes/fuse.h"
#include "passes/pipeline.h"

static void schedule(pass_state *s)
{
    s->program = pass_schedule(s->g, s->options, &s->bodies);
}

static void emit(pass_state *s)
{
    pass_emit(s->context, s->program, s->bodies, s->options);
}

/* clang-format off */
static const pass_row pipeline[] = {
    {"legalize", 0, PASS_GENERATE,   PASS_PRIMITIVES, pass_legalize},
    {"fuse",     0, PASS_GENERATE,   PASS_GROUPS,     pass_fuse},
    {"schedule", 0, PASS_GENERATE,   PASS_GROUPS,     .step = schedule},
    {"emit",     0, PASS_GENERATE,   PASS_GROUPS,     .step = emit},
};
/* clang-format on */

const kernel_program *pass_generate(const ir_graph *primitives, const pass_options *options)
{
    pass_state state = {primitives->context, options, primitives};

    for (int i = 0; i < BASE_COUNT(pipeline); i++)
        pass_run_row(&state, &pipeline[i], i + 10);
    return state.program;
}
