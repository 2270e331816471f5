/* What TensorFlow and the Python package call. It is private to the two. */
#ifndef PLUGIN_PLUGIN_H
#define PLUGIN_PLUGIN_H

#include "plugin/tensorflow.h"

SW_API void TF_InitGraph(TP_Registration *registration, TF_Status *status);
SW_API void TF_InitKernel(void);

/* Whether TensorFlow, which must be loaded, can take the plug-in. Not for two threads at once. */
SW_API bool sw_plugin_check_host(sw_error *error);

/* Whether TensorFlow has taken it. Handing it over a second time would abort the process. */
SW_API bool sw_plugin_is_registered(void);

/* Every option's name, and then NULL. */
SW_API const char *sw_plugin_option_name(int i);

/* Options are names and values in turn, each ended by a NUL. */
SW_API bool sw_plugin_check_options(const char *options, size_t length, sw_error *error);

/* Graphs that are optimized from now on get clusters with these options, and keep them.
 * call_config is a ConfigProto for the calls that remain. All is copied. On failure nothing
 * changes. */
SW_API bool sw_plugin_enable(const char *options, size_t options_length, const char *call_config,
                             size_t config_length, sw_error *error);
SW_API void sw_plugin_disable(void);

/* Leaves a warning if these valid options do less on this CPU than they ask. Enabling does too. */
SW_API void sw_plugin_warn_of(const char *options, size_t length);

/* The tasks that this process is in clusters of machines, as the prefixes of their devices with
 * blanks between: "/job:worker/replica:0/task:1/". The text is copied. False for lack of memory. */
SW_API bool sw_plugin_set_tasks(const char *tasks);

/* The value of that option among valid options. */
SW_API bool sw_plugin_short_calls(const char *options, size_t length);

/* The TFE_Context that has the bodies of functions, or NULL. It must live until it is replaced. */
SW_API void sw_plugin_set_eager_context(void *context);

typedef struct {
    int64_t compilations, runs, fallback_runs, graphs_live, bytes_held;
    int64_t bindings, packings, allocations;
    double compile_seconds;
} sw_plugin_stats;

SW_API void sw_plugin_read_stats(sw_plugin_stats *stats);

#endif
