/* Tells the engine which weights are as they were, so that it packs them once. TensorFlow never
 * changes a variable's buffer while someone else holds it: it makes a new one. So the value of a
 * ReadVariableOp that is held here (pinned) is unchanged for as long as its address is. */
#ifndef PLUGIN_PINS_H
#define PLUGIN_PINS_H

#include "plugin/tensorflow.h"
#include "runtime/session.h"

typedef struct plugin_pins plugin_pins;

/* stable says which inputs may be pinned. Freeing the arena lets go of them. May raise. */
plugin_pins *plugin_pins_new(mem_arena *arena, int input_count, const bool *stable);

/* Gives each input of this run its version, or 0. Any number of runs may call at once. */
void plugin_pins_check(plugin_pins *pins, const ir_tensor *inputs, uint64_t *versions,
                       TF_Context *context, TF_Status *status);

/* After a run: learns which versions the engine has a use for. */
void plugin_pins_update(plugin_pins *pins, runtime_session *session, int64_t id);

#endif
