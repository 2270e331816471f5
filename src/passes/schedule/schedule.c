/* Gives each value of a fused graph a buffer, and each fused node a nest. */
#include "passes/fuse.h"
#include "passes/levels.h"
#include "passes/position.h"
#include "passes/schedule/nest.h"

#include <string.h>

typedef struct {
    const ir_graph *g;
    const pass_options *options;
    mem_arena *scratch, *lasting;
    mem_arena *drafts; /* Of one nest's program. They are many times its size. */
    VEC(kernel_buffer) buffers;
    nest_place *places;  /* By id. */
    nest_place **writes; /* By a fused node's id: the places of its results. */
} planner;

static int add_buffer(planner *p, const ir_node *n)
{
    kernel_buffer buffer = {KERNEL_TEMPORARY, n->dtype, ir_count(p->g, n)};

    if (ops_is(n, OP_INPUT)) {
        buffer.kind = KERNEL_INPUT;
        buffer.index = (int)ir_int(n, "index", 0);
        buffer.stable = ir_int(n, "stable", 0);
    } else if (ops_is(n, OP_CONST)) {
        buffer.kind = KERNEL_CONSTANT;
        buffer.data = ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor->data;
    } else if (ops_is(n, OP_SIZES)) {
        const ir_attr *values = ir_need_attr(n, "values", IR_ATTR_SIZES);
        buffer.kind = KERNEL_SIZES;
        buffer.values = mem_copy(p->lasting, values->sizes, (size_t)values->count * sizeof(void *));
    }
    VEC_PUSH(p->scratch, &p->buffers, buffer);
    return p->buffers.count - 1;
}

static void place_parts(planner *p, const ir_node *concat)
{
    const ir_shape *whole = &concat->shape;
    int axis = (int)ir_int(concat, "axis", 0);
    const sym *offset = ir_size(p->g, 0), *stride = ir_product(p->g, whole, axis, whole->rank);
    const nest_place *outer = &p->places[concat->id];
    bool is_one_run = sym_is(ir_product(p->g, whole, 0, axis), 1);

    for (int i = 0; i < concat->input_count; i++) {
        const sym *run = ir_product(p->g, &concat->in[i]->shape, axis, whole->rank);
        const sym *gap = is_one_run ? ir_size(p->g, 0) : sym_sub(stride, run);
        const ir_node *part = pass_below_reshapes(concat->in[i]);
        ERROR_ASSERT(ops_is(part, OP_RESULT) || ops_is(part, OP_CONCAT));
        ERROR_ASSERT(!p->places[part->id].offset);
        p->places[part->id] = (nest_place){outer->buffer, offset, run, gap, outer};
        if (outer->within && outer->run == stride) /* Or a long nest would lengthen each address. */
            p->places[part->id] =
                (nest_place){outer->buffer, sym_add(outer->offset, offset), run,
                             is_one_run ? gap : sym_add(outer->gap, gap), outer->within};
        offset = sym_add(offset, run);
    }
}

/* Backwards, so that a concat claims its parts before they get buffers of their own. */
static void place_values(planner *p)
{
    const sym *zero = ir_size(p->g, 0);

    for (int id = p->g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = p->g->nodes.at[id];
        if (n->dtype == IR_NONE || ops_is(n, OP_RESHAPE))
            continue;

        if (!p->places[id].offset)
            p->places[id] = (nest_place){add_buffer(p, n), zero, zero, zero};
        if (ops_is(n, OP_CONCAT))
            place_parts(p, n);
        if (ops_is(n, OP_RESULT)) {
            const ir_graph *body = ir_need_attr(n->in[0], "body", IR_ATTR_GRAPH)->graph;
            nest_place **writes = &p->writes[n->in[0]->id];
            *writes = *writes ? *writes : MEM_NEW(p->scratch, nest_place, body->outputs.count);
            (*writes)[ir_int(n, "index", 0)] = p->places[id];
        }
    }
}

static kernel_value value_of(const planner *p, const ir_node *n)
{
    return (kernel_value){p->places[pass_below_reshapes(n)->id].buffer, n->dtype, n->shape};
}

/* Of a body's input, or of a scalar constant in it. */
static int buffer_in_body(planner *p, const nest_group *group, const ir_node *n)
{
    return ops_is(n, OP_INPUT) ? group->inputs[ir_int(n, "index", 0)] : add_buffer(p, n);
}

static kernel_operand operand_of(planner *p, const nest_group *group, const ir_node *contract,
                                 int which)
{
    const ir_node *view = contract->in[which], *base = pass_below_views(view);
    kernel_operand operand;
    bool has_strides = pass_find_operand(p->g, view, base, which, &operand);

    ERROR_ASSERT(has_strides);
    operand.buffer = buffer_in_body(p, group, base);
    return operand;
}

static void plan_gemm(planner *p, const nest_group *group, const ir_node *n, kernel_nest *nest)
{
    nest->kind = KERNEL_GEMM;
    nest->rank = n->shape.rank;
    for (int i = 0; i < n->shape.rank; i++)
        nest->extent[i] = n->shape.dim[i];
    nest->gemm.dtype = n->in[0]->dtype;
    nest->gemm.rounds_b = ir_int(n, "rounds", 0);
    nest->gemm.k = n->in[0]->shape.dim[n->shape.rank - 1];
    nest->gemm.a = operand_of(p, group, n, 0);
    nest->gemm.b = operand_of(p, group, n, 1);
    nest->gemm.result = nest->has_body ? KERNEL_NO_BUFFER : group->outputs[0].buffer;
}

static void plan_routine(planner *p, const nest_group *group, const ir_node *n, kernel_nest *nest)
{
    const ir_shape *x = ops_is(n, OP_SCATTER) ? &n->shape : &n->in[0]->shape;
    int axis = ops_is(n, OP_SCAN) ? (int)ir_int(n, "axis", 0) : x->rank - 1;
    int *buffers = MEM_NEW(p->lasting, int, n->input_count + 1);

    for (int i = 0; i < n->input_count; i++)
        buffers[i] = buffer_in_body(p, group, pass_below_reshapes(n->in[i]));
    buffers[n->input_count] = group->outputs[0].buffer;
    nest->kind = KERNEL_ROUTINE;
    nest->buffers = buffers;
    nest->buffer_count = n->input_count + 1;
    nest->rank = 1;
    nest->extent[0] = ir_count(p->g, n);
    nest->routine.call = (kernel_routine){
        .op = ops_id_of(n),
        .combine = ir_find_attr(n, "combine") ? ops_combiner(n) : OP_MAX,
        .dtype = ops_is(n, OP_PHILOX) ? n->dtype : n->in[0]->dtype,
        .index_dtype = ops_is(n, OP_SCATTER) ? n->in[1]->dtype : IR_I32,
        .exclusive = ir_int(n, "exclusive", 0),
        .reverse = ir_int(n, "reverse", 0),
        .fills = ir_find_attr(n, "shape") != NULL,
        .has_sources = n->input_count > 3,
    };
    nest->routine.parts = n->input_count > 4 ? n->in[4]->shape.dim[1] : NULL;
    nest->routine.outer = ir_product(p->g, x, 0, axis);
    nest->routine.length = ops_is(n, OP_SCATTER) ? n->in[1]->shape.dim[0] : x->dim[axis];
    nest->routine.inner =
        ops_is(n, OP_SCAN) ? ir_product(p->g, x, axis + 1, x->rank) : n->shape.dim[axis];
}

static void plan_chain(const planner *p, const ir_node *fused, kernel_nest *nest)
{
    const sym *const *rows = ir_need_attr(fused, "rows", IR_ATTR_SIZES)->sizes;
    const sym **own = MEM_NEW(p->lasting, const sym *, nest->buffer_count);
    int read_count = nest->buffer_count - nest->written_count;

    /* A routine's buffers are not the node's inputs, and it reads them whole. */
    for (int i = 0; i < read_count; i++)
        own[i] = nest->kind == KERNEL_ROUTINE ? ir_size(p->g, 1) : rows[1 + i];
    for (int i = 0; i < nest->written_count; i++)
        own[read_count + i] = rows[1 + fused->input_count + i];
    nest->chain.number = (int)ir_int(fused, "chain", 0);
    nest->chain.sums = ir_int(fused, "sums", 0);
    nest->chain.is_replay = ir_int(fused, "replay", 0);
    nest->chain.rows = rows[0];
    nest->chain.buffer_rows = own;
}

static const ir_node *find_contract(const ir_graph *body)
{
    for (int id = 0; id < body->nodes.count; id++)
        if (ops_is(body->nodes.at[id], OP_CONTRACT))
            return body->nodes.at[id];
    return NULL;
}

static void describe(const planner *p, const ir_node *fused, const ir_graph *body,
                     kernel_nest *nest)
{
    VEC(ir_origin) origins = {0};
    map seen = {.arena = p->scratch};
    const char *apart = ir_string(fused, "apart", NULL);

    for (int id = -1; id < body->nodes.count; id++) {
        const ir_node *n = id < 0 ? fused : body->nodes.at[id];
        ir_origin origin = n->origin;
        /* Many nodes share the view of a constant, which has only the first one's origin. */
        if (ops_has(n, OP_GIVEN) || ops_is(pass_below_views(n), OP_CONST) || !origin.name)
            continue;

        void **slot = map_slot(&seen, origin.name, strlen(origin.name));
        if (*slot)
            continue;
        *slot = nest;
        origin.name = mem_format(p->lasting, "%s", origin.name);
        origin.op = origin.op ? mem_format(p->lasting, "%s", origin.op) : NULL;
        VEC_PUSH(p->lasting, &origins, origin);
    }
    nest->origins = origins.at;
    nest->origin_count = origins.count;
    nest->apart = apart ? mem_format(p->lasting, "%s", apart) : NULL;
}

static vir_program plan_nest(planner *p, const ir_node *fused, kernel_nest *nest)
{
    const ir_graph *body = ir_need_attr(fused, "body", IR_ATTR_GRAPH)->graph;
    const char *kind = ir_string(fused, "kind", "");
    const ir_node *contract = find_contract(body);
    int count = fused->input_count + body->outputs.count;
    int *buffers = MEM_NEW(p->lasting, int, count);
    nest_group group = {fused, body, buffers, p->writes[fused->id], p->options->target};
    vir_program program = {0};

    ERROR_ASSERT(group.outputs);
    for (int i = 0; i < count; i++)
        buffers[i] = i < fused->input_count ? value_of(p, fused->in[i]).buffer
                                            : group.outputs[i - fused->input_count].buffer;
    *nest = (kernel_nest){
        .name = mem_format(p->lasting, "%s %d: %s", kind, (int)ir_int(fused, "id", 0),
                           fused->origin.name),
        .id = (int)ir_int(fused, "id", 0),
        .bundle = (int)ir_int(fused, "bundle", 0),
        .follows_copies = ir_int(fused, "stage", 0),
        .buffer_count = count,
        .written_count = body->outputs.count,
        .buffers = buffers,
        .local_bytes = ir_size(p->g, 0),
        .work = ir_size(p->g, 1),
        .vector_axis = -1,
        .transposed_axis = -1,
    };
    if (p->options->describes)
        describe(p, fused, body, nest);
    if (strcmp(kind, "routine") == 0)
        plan_routine(p, &group, body->outputs.at[0], nest);
    else if (body->outputs.count > 1 || body->outputs.at[0] != contract)
        program = nest_generate(p->drafts, &group, nest);
    program.at = mem_copy(p->scratch, program.at, (size_t)program.count * sizeof *program.at);
    mem_arena_free(p->drafts);
    if (contract)
        plan_gemm(p, &group, contract, nest);
    if (ir_find_attr(fused, "chain"))
        plan_chain(p, fused, nest);
    return program;
}

static kernel_check plan_check(const planner *p, const ir_node *n)
{
    kernel_value *values = MEM_NEW(p->lasting, kernel_value, n->input_count);

    for (int i = 0; i < n->input_count; i++)
        values[i] = value_of(p, n->in[i]);
    return (kernel_check){ops_complaint_of(p->lasting, n), n->input_count, values};
}

kernel_program *pass_schedule(const ir_graph *g, const pass_options *options, vir_program **bodies)
{
    mem_arena *scratch = g->context->scratch, *lasting = g->context->lasting;
    planner p = {g,
                 options,
                 scratch,
                 lasting,
                 mem_arena_within(scratch),
                 .places = MEM_NEW(scratch, nest_place, g->nodes.count),
                 .writes = MEM_NEW(scratch, nest_place *, g->nodes.count)};
    kernel_program *program = MEM_NEW(lasting, kernel_program, 1);
    kernel_value *outputs = MEM_NEW(lasting, kernel_value, g->outputs.count);
    kernel_check *checks = MEM_NEW(lasting, kernel_check, g->effects.count);
    int nest_count = 0;

    place_values(&p);
    for (int i = 0; i < g->outputs.count; i++) {
        outputs[i] = value_of(&p, g->outputs.at[i]);
        ERROR_ASSERT(p.buffers.at && p.buffers.at[outputs[i].buffer].kind == KERNEL_TEMPORARY);
        p.buffers.at[outputs[i].buffer].kind = KERNEL_OUTPUT;
        p.buffers.at[outputs[i].buffer].index = i;
    }
    for (int i = 0; i < g->effects.count; i++)
        checks[i] = plan_check(&p, g->effects.at[i]);
    for (int id = 0; id < g->nodes.count; id++)
        nest_count += ops_is(g->nodes.at[id], OP_FUSED);

    kernel_nest *nests = MEM_NEW(lasting, kernel_nest, nest_count);
    *bodies = MEM_NEW(scratch, vir_program, nest_count);
    for (int id = 0, i = 0; id < g->nodes.count; id++)
        if (ops_is(g->nodes.at[id], OP_FUSED)) {
            (*bodies)[i] = plan_nest(&p, g->nodes.at[id], &nests[i]);
            i++;
        }
    *program = (kernel_program){
        p.buffers.count,
        nest_count,
        g->outputs.count,
        g->effects.count,
        mem_copy(lasting, p.buffers.at, (size_t)p.buffers.count * sizeof *p.buffers.at),
        nests,
        outputs,
        checks};
    return program;
}
