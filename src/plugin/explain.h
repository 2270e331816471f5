/* Fills the report of `spotweld.explain`. Python opens one, which has a number, and runs a function
 * whose private option `_report` is that number. Other graphs are not seen. Nothing here raises. */
#ifndef PLUGIN_EXPLAIN_H
#define PLUGIN_EXPLAIN_H

#include "plugin/survey.h"

/* Returns the number. There is one report at a time. */
SW_API int64_t sw_plugin_open_report(const char *title);
SW_API void sw_plugin_add_fact(const char *label, const char *value);

/* Gives the text, the page and the JSON, which last until the report is closed. source_of writes
 * where a node was made, if it knows. Fails if anything has failed since the report was opened. */
SW_API bool sw_plugin_render_report(void (*source_of)(const char *node, char *source, size_t room),
                                    const char *forms[3], sw_error *error);
SW_API void sw_plugin_close_report(void);

/* These do nothing unless the options name the open report. */

/* After plugin_rewrite. */
void plugin_explain_plan(const plugin_survey *s);

/* As report_measure. Clusters take turns in it, so that they do not disturb each other. */
void plugin_explain_run(const plugin_options *options, void (*run)(void *state), void *state);

void plugin_explain_refusal(const plugin_options *options, const char *cluster, const char *why);

#endif
