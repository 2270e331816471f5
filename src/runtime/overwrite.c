#include "runtime/overwrite.h"

#include "runtime/chains/chains.h"

/* Steps are counted from 1, so that 0 is none. */
typedef struct {
    int writers, last_writer;
    int last_user;
} history;

static history *find_histories(const runtime_binding *binding, const kernel_program *program,
                               int *input_buffers, mem_arena *scratch)
{
    history *histories = MEM_NEW(scratch, history, program->buffer_count);

    for (int step = 1; step <= binding->step_count; step++) {
        const kernel_nest *nest = binding->steps[step - 1].nest;
        for (int i = 0; i < nest->buffer_count; i++) {
            history *h = &histories[nest->buffers[i]];
            h->last_user = step;
            if (i >= nest->buffer_count - nest->written_count) {
                h->writers++;
                h->last_writer = step;
            }
        }
    }
    /* Each holds 1 + its buffer, or -1 if the input has several. */
    for (int i = 0; i < program->buffer_count; i++) {
        if (binding->places[i].space == RUNTIME_INPUT) {
            int *own = &input_buffers[binding->places[i].at];
            *own = *own ? -1 : i + 1;
        }
    }
    return histories;
}

/* The step after which it is known whether a check fails, and what its message shows. */
static int last_checked_step(const kernel_program *program, const history *histories)
{
    int last = 0;

    for (const kernel_check *c = program->checks; c < program->checks + program->check_count; c++)
        for (int i = 0; i < c->value_count; i++)
            last = (int)base_max(last, histories[c->values[i].buffer].last_writer);
    return last;
}

/* Whether the nest reads of the input only the element that it is about to store. */
static bool reads_before_storing(const kernel_nest *nest, int input, int output)
{
    const kernel_access *store = NULL, *end = nest->accesses + nest->access_count;
    bool is_gemm = nest->kind == KERNEL_GEMM;

    if ((!is_gemm && nest->kind != KERNEL_LOOPS) || !nest->access_count ||
        (is_gemm && (nest->gemm.a.buffer == input || nest->gemm.b.buffer == input)))
        return false;
    for (const kernel_access *a = nest->accesses; a < end; a++) {
        if (a->buffer == output && store)
            return false;
        store = a->buffer == output ? a : store;
    }
    for (const kernel_access *a = nest->accesses; store && a < end; a++)
        if (a->buffer == input && (a > store || a->position != store->position))
            return false;
    return store;
}

/* The step whose tasks do this one's stores. NULL in a chain whose other tiles may yet read the
 * input; but a single sum over all its rows is stored after them. */
static runtime_step *runner_of(runtime_step *step)
{
    if (!step->member)
        return step;
    return step->member->sums && step->nest->rank == 2 ? step->member->chain->steps : NULL;
}

void runtime_plan_overwrites(runtime_binding *binding, const kernel_program *program,
                             const runtime_call *call, mem_arena *scratch)
{
    int *input_buffers = MEM_NEW(scratch, int, call->input_count);
    const history *histories = find_histories(binding, program, input_buffers, scratch);
    int checked = last_checked_step(program, histories);

    for (int i = 0; i < call->offers.count; i++) {
        int number = call->offers.outputs[i], input = input_buffers[i] - 1;
        int output = program->outputs[number].buffer, writer = histories[output].last_writer;
        if (input < 0 || histories[output].writers != 1 || histories[input].last_user > writer ||
            binding->places[output].space != RUNTIME_OUTPUT ||
            !ir_same_type(&binding->outputs[number], &call->inputs[i]) ||
            !reads_before_storing(binding->steps[writer - 1].nest, input, output))
            continue;

        runtime_step *runner = runner_of(&binding->steps[writer - 1]);
        if (!runner || runner - binding->steps < checked)
            continue;
        binding->places[output] = (runtime_place){RUNTIME_OVERWRITTEN, .at = i};
        binding->places[input].space = RUNTIME_OVERWRITTEN;
        runner->overwrites = binding->overwrites = true;
    }
}
