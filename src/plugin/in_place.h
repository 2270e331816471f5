/* Variables that a cluster updates in their own buffers. Their handles are its first inputs. */
#ifndef PLUGIN_IN_PLACE_H
#define PLUGIN_IN_PLACE_H

#include "ir/graph.h"
#include "plugin/tensorflow.h"

/* Locks the variables, and gives the value of each in a buffer that nobody else holds: TensorFlow
 * copies one that somebody does. So until the unlock, writing there is an update like its own.
 * `numbers` counts from 0. On failure the status says why, and the lock must still be given back.
 */
bool plugin_lock_variables(TF_Context *context, int count, const int *numbers,
                           const ir_dtype *dtypes, TF_Tensor **values, TF_VariableLocks **locks,
                           TF_Status *status);

/* Accepts NULL, and leaves it. */
void plugin_unlock_variables(TF_VariableLocks **locks);

/* Makes sure that the new value is in the variable's buffer, and releases any other that it had.
 * False if it has another shape, and stays where it is. */
bool plugin_settle_variable(const ir_tensor *variable, const ir_tensor *value);

#endif
