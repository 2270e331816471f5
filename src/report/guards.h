#ifndef REPORT_GUARDS_H
#define REPORT_GUARDS_H

#include "ir/graph.h"
#include "ir/sym.h"
#include "report/contents.h"

/* First the sizes that may vary, then how they are tied, and then those that are fixed. `values`
 * has one for each symbol. */
report_lines report_list_guards(mem_arena *arena, const ir_graph *g, const sym_table *sizes,
                                const int64_t *values);

#endif
