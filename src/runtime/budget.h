/* Holds variants to the option memory_budget. The passes work from estimates; a binding knows. */
#ifndef RUNTIME_BUDGET_H
#define RUNTIME_BUDGET_H

#include "runtime/binding.h"

/* For runtime_advice. Where sizes have been growing, it leaves room for more. */
int64_t runtime_first_aim(const runtime_graph *graph, bool sizes_grow);

/* As runtime_variant_new. With automatic recomputation it aims lower, a few times, until the
 * workspace for these inputs fits the budget; or else gives the leanest variant that it found. */
runtime_variant *runtime_variant_in_budget(runtime_graph *graph, const ir_graph *prepared,
                                           const runtime_call *call, runtime_advice advice,
                                           const ir_node **wanted, sw_error *error);

/* Whether a smaller workspace than the binding's so far is worth colder caches. */
bool runtime_wants_less(const runtime_graph *graph, const runtime_binding *binding);

/* Whether the binding breaks the budget, which a variant made for its sizes might meet. */
bool runtime_is_outgrown(const runtime_graph *graph, const runtime_variant *variant,
                         const runtime_binding *binding);

/* Warns, once for each graph, if the binding will run although it breaks the budget. */
void runtime_check_budget(runtime_graph *graph, const runtime_variant *variant,
                          const runtime_binding *binding);

#endif
