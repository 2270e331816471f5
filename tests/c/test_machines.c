/* Plans for machines that this one is not: other caches, and many cores. */
#include "graphs.h"

#include "cpu/caches.h"
#include "ops/lower.h"
#include "runtime/binding.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { CORES = 64, ROWS = 4096, WIDTH = 256 };

static void caches_are_read_from_files(mem_arena *arena)
{
    static const char *const names[] = {"level", "type", "size"};
    static const char *const caches[][3] = {{"1\n", "Data\n", "64K\n"},
                                            {"1\n", "Instruction\n", "16K\n"},
                                            {"2\n", "Unified\n", "1024K\n"},
                                            {"3\n", "Unified\n", "32768K\n"}};
    char root[] = "/tmp/spotweld-caches-XXXXXX";
    VEC(const char *) made = {0};
    cpu_machine machine = {1, 2};

    CHECK(mkdtemp(root), "no folder");
    cpu_read_caches(&machine, root);
    CHECK(machine.l1_bytes == 1 && machine.l2_bytes == 2, "an empty folder changes nothing");
    for (int i = 0; i < BASE_COUNT(caches); i++) {
        VEC_PUSH(arena, &made, mem_format(arena, "%s/index%d", root, i));
        mkdir(made.at[made.count - 1], 0700);
        for (int j = 0; j < BASE_COUNT(names); j++) {
            VEC_PUSH(arena, &made, mem_format(arena, "%s/index%d/%s", root, i, names[j]));
            FILE *file = fopen(made.at[made.count - 1], "w");
            CHECK(file && fputs(caches[i][j], file) >= 0 && fclose(file) == 0, "%s", names[j]);
        }
    }
    cpu_read_caches(&machine, root);
    CHECK(machine.l1_bytes == 64 << 10 && machine.l2_bytes == 1 << 20, "the data caches");
    while (made.count)
        (void)remove(made.at[--made.count]);
    (void)remove(root);
}

static void blocks_follow_the_cache(mem_arena *arena)
{
    kernel_gemm gemm = {
        IR_F32,           .m = 2048,           .n = 2048, .k = 2048, .a = {.row = 2048, 1},
        {.row = 2048, 1}, .has_epilogue = true};

    for (int isa = 0; isa <= (int)cpu_best_isa(); isa++) {
        for (int64_t l2 = 128 << 10; l2 <= 2 << 20; l2 *= 2) {
            cpu_machine real = cpu_imagine((cpu_machine){32 << 10, l2, 6000});
            kernel_gemm_plan plan;
            cpu_target(isa)->plan_gemm(&plan, &gemm, 1);
            cpu_imagine(real);
            CHECK(plan.scratch_bytes > l2 / 4 && plan.scratch_bytes <= l2 + l2 / 4,
                  "%ld bytes for %ld", (long)plan.scratch_bytes, (long)l2);
        }
    }
}

typedef const ir_node *kernel_maker(ir_graph *g, const ir_node *x, const ir_node *w);

static const ir_node *map_of(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_unary(g, OP_EXP, x);
}

static const ir_node *row_sums(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_reduce(g, OP_ADD, map_of(g, x, w), 2);
}

static const ir_node *column_sums(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_reduce(g, OP_ADD, map_of(g, x, w), 1);
}

static const ir_node *total(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_reduce(g, OP_ADD, map_of(g, x, w), 3);
}

static const ir_node *transposed(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_transpose(g, x, (int64_t[]){1, 0});
}

static const ir_node *scanned(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_scan(g, OP_ADD, x, 1, false, false);
}

static const ir_node *one_column(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_contract(g, x, ops_slice(g, w, 1, ir_size(g, 0), ir_size(g, 1), 1));
}

static const ir_node *weight_gradient(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_contract(g, transposed(g, x, w), x);
}

static const ir_node *two_layers(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return ops_contract(g, scanned(g, ops_contract(g, x, w), w), w);
}

static const ir_node *dense_and_rows(ir_graph *g, const ir_node *x, const ir_node *w)
{
    return row_sums(g, ops_contract(g, x, w), w);
}

static void drop(void *entry)
{
    runtime_entry_drop(entry);
}

static kernel_maker *current;

static const ir_node *lower_current(ir_graph *g, const ir_node *n)
{
    return current(g, n->in[0], n->in[1]);
}

/* The binding of a graph on [rows, WIDTH] and [WIDTH, WIDTH], which is never run. */
static runtime_binding *bind(mem_arena *arena, kernel_maker *make, int64_t rows)
{
    static const ir_op op = {OP_RESULT, "made", 2, 0, ops_dtype_first, NULL, lower_current};
    static float nothing;
    const ir_tensor inputs[] = {{IR_F32, 2, {rows, WIDTH}, &nothing},
                                {IR_F32, 2, {WIDTH, WIDTH}, &nothing}};
    runtime_graph graph = {.name = "made",
                           .passes = {.level = 3, .target = cpu_target(cpu_best_isa())},
                           .threads = CORES};
    ir_graph *g = ir_graph_new(ir_context_new(arena, arena), false);
    runtime_call call = {2, inputs};
    const ir_node *wanted;
    int64_t key[8];
    sw_error error;

    current = make;
    for (int i = 0; i < 2; i++)
        ops_input(g, IR_F32, 2, inputs[i].dim, false);
    VEC_PUSH(arena, &g->outputs, ir_emit(g, &(ir_node){&op, .input_count = 2, .in = g->inputs.at}));

    runtime_variant *variant =
        runtime_variant_new(&graph, g, &call, (runtime_advice){0}, &wanted, &error);
    ERROR_ASSERT(variant && variant->program && runtime_read_key(variant, &call, key));
    mem_on_free(arena, drop, variant);

    runtime_binding *binding = runtime_binding_new(&graph, variant, &call, key, NULL, &error);
    ERROR_ASSERT(binding);
    mem_on_free(arena, drop, binding);
    return binding;
}

static void large_kernels_fill_the_cores(mem_arena *arena)
{
    static kernel_maker *const makers[] = {map_of,     row_sums,        column_sums,
                                           total,      transposed,      scanned,
                                           one_column, weight_gradient, two_layers};

    for (int i = 0; i < BASE_COUNT(makers); i++) {
        const runtime_binding *binding = bind(arena, makers[i], 8L * ROWS);
        double all = 0, longest = 0;
        for (const runtime_step *s = binding->steps; s < binding->steps + binding->step_count;
             s++) {
            int64_t rounds = (s->tasks + CORES - 1) / CORES;
            all += s->cycles;
            longest += s->cycles / (double)s->tasks * (double)rounds;
        }
        CHECK(binding->threads == CORES && all / longest > CORES / 2.0,
              "kernel %d: %d threads, %.0f", i, binding->threads, all / longest);
        CHECK(bind(arena, makers[i], 2)->threads == 1 || makers[i] == weight_gradient,
              "kernel %d on two rows", i);
    }
}

static void rows_wait_only_for_their_own(mem_arena *arena)
{
    const pool_graph *graph = &bind(arena, dense_and_rows, ROWS)->graph;
    const pool_stage *last = &graph->stages[graph->stage_count - 1];

    CHECK(graph->stage_count == 2 && last->need_count == 1, "%d stages", graph->stage_count);
    for (int task = 0; task < last->tasks; task++) {
        pool_range needed = pool_needed_tasks(graph, (pool_place){1, task}, last->needs);
        int64_t count = needed.last - needed.first + 1;
        CHECK(count > 0 && count <= graph->stages[0].tasks / 8, "%ld tasks", (long)count);
    }
}

int main(void)
{
    RUN(caches_are_read_from_files);
    RUN(blocks_follow_the_cache);
    RUN(large_kernels_fill_the_cores);
    RUN(rows_wait_only_for_their_own);
    return DONE;
}
