#include "passes/dump.h"

#include "ir/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *prefix, *name;
    int number;
    const ir_graph *graph;
    const kernel_program *program;
    const vir_program *bodies;
    mem_arena arena; /* Its own, since a dump may be far larger than its graph. */
} dump;

static void write_file(dump *d, const char *ending, const mem_text *text)
{
    const char *path = mem_format(&d->arena, "%s%02d-%s.%s", d->prefix, d->number, d->name, ending);
    FILE *file = fopen(path, "we");
    bool ok = file && (!text->length || fwrite(text->data, 1, text->length, file) == text->length);

    if ((file && fclose(file) != 0) || !ok)
        error_raise(SW_IO_ERROR, "cannot write the dump %s: %s", path, strerror(errno));
}

static void write_graph(void *state)
{
    dump *d = state;
    mem_text text = {&d->arena}, dot = {&d->arena};

    ir_print(&text, d->graph);
    write_file(d, "ir", &text);
    ir_print_dot(&dot, d->graph);
    write_file(d, "dot", &dot);
}

static void write_bodies(void *state)
{
    dump *d = state;
    mem_text text = {&d->arena};

    for (int i = 0; i < d->program->nest_count; i++) {
        mem_text_format(&text, "nest %d ", i);
        ir_print_string(&text, d->program->nests[i].name ? d->program->nests[i].name : "");
        mem_text_format(&text, ", bundle %d", d->program->nests[i].bundle);
        if (d->program->nests[i].chain.number)
            mem_text_format(&text, ", chain %d", d->program->nests[i].chain.number);
        mem_text_add(&text, "\n", 1);
        vir_print(&text, &d->bodies[i]);
        mem_text_add(&text, "\n", 1);
    }
    write_file(d, "vir", &text);
}

static void run(void (*write)(void *), dump d)
{
    sw_error error;
    bool ok = error_catch(write, &d, &error);

    mem_arena_free(&d.arena);
    if (!ok)
        error_raise(error.status, "%s", error.message);
}

void pass_dump_graph(const char *prefix, int number, const char *name, const ir_graph *g)
{
    run(write_graph, (dump){prefix, name, number, .graph = g});
}

void pass_dump_bodies(const char *prefix, int number, const char *name,
                      const kernel_program *program, const vir_program *bodies)
{
    run(write_bodies, (dump){prefix, name, number, .program = program, .bodies = bodies});
}
