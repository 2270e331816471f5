/* Memory that TensorFlow has only borrowed: a session's feed, or a DLPack import. A variable that
 * is assigned such a tensor shares it, and its owner can change it at any time. Any thread may
 * call. */
#ifndef PLUGIN_LOANS_H
#define PLUGIN_LOANS_H

#include "spotweld.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct plugin_loan plugin_loan;

/* NULL for lack of memory. */
SW_API plugin_loan *sw_plugin_start_loan(const void *data, size_t bytes);
SW_API void sw_plugin_end_loan(plugin_loan *loan);

/* A loan of a dense DLManagedTensor's data, until its deleter runs. False for lack of memory. */
SW_API bool sw_plugin_watch_dlpack(void *tensor);

bool plugin_is_borrowed(const void *data);

#endif
