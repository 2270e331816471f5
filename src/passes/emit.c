/* Hands the vector programs to the target. Kernels that differ only in their arguments, as those of
 * a model's layers do, share their code. */
#include "passes/fuse.h"

static uint64_t hash_program(const vir_program *program)
{
    uint64_t hash = 0;

    for (int i = 0; i < program->count; i++) {
        hash = map_hash(program->at[i].in, sizeof program->at[i].in, hash + program->at[i].op);
        hash += (uint64_t)program->at[i].imm;
    }
    return hash;
}

static bool same_program(const vir_program *a, const vir_program *b)
{
    bool same = a->count == b->count;

    for (int i = 0; same && i < a->count; i++) {
        const vir_inst *x = &a->at[i], *y = &b->at[i];
        same = x->op == y->op && x->type == y->type && x->imm == y->imm && x->in[0] == y->in[0] &&
               x->in[1] == y->in[1] && x->in[2] == y->in[2] && x->in[3] == y->in[3];
    }
    return same;
}

void pass_emit(ir_context *context, kernel_program *program, const vir_program *bodies,
               const pass_options *options)
{
    vir_program *distinct = MEM_NEW(context->scratch, vir_program, program->nest_count);
    kernel_code *codes = MEM_NEW(context->scratch, kernel_code, program->nest_count);
    int *code_of = MEM_NEW(context->scratch, int, program->nest_count), count = 0;
    map by_hash = {.arena = context->scratch};

    for (int i = 0; i < program->nest_count; i++) {
        if (!program->nests[i].has_body)
            continue;

        uint64_t hash = hash_program(&bodies[i]);
        vir_program **known = (vir_program **)map_slot(&by_hash, &hash, sizeof hash);
        if (!*known || !same_program(*known, &bodies[i])) {
            distinct[count] = bodies[i];
            *known = &distinct[count++];
        }
        code_of[i] = (int)(*known - distinct);
    }
    if (count)
        options->target->compile(context->lasting, context->scratch, count, distinct, codes);
    for (int i = 0; i < program->nest_count; i++)
        if (program->nests[i].has_body)
            program->nests[i].code = codes[code_of[i]];
}
