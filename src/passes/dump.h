/* The files of dump_dir. A failure to write raises SW_IO_ERROR, naming the file. */
#ifndef PASSES_DUMP_H
#define PASSES_DUMP_H

#include "kernel/program.h"

/* Writes "<prefix><number>-<name>" with the endings .ir and .dot. */
void pass_dump_graph(const char *prefix, int number, const char *name, const ir_graph *g);

/* Writes the vector program of each nest that has one, to a file that ends in .vir. */
void pass_dump_bodies(const char *prefix, int number, const char *name,
                      const kernel_program *program, const vir_program *bodies);

#endif
