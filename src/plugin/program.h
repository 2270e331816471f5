/* A cluster's body in the engine. */
#ifndef PLUGIN_PROGRAM_H
#define PLUGIN_PROGRAM_H

#include "import/wire.h"
#include "plugin/options.h"
#include "plugin/pins.h"
#include "runtime/cache.h"

typedef struct {
    runtime_entry entry;
    runtime_session *session;
    int64_t id;
    plugin_pins *pins; /* NULL if no input is stable. */
    sw_error refusal;  /* Why the engine did not take the body, if it did not. */
} plugin_program;

typedef struct {
    const char *name;
    wire_bytes body;
    const plugin_options *options;
    int input_count;
    int handle_count; /* The first inputs are variables, to be updated in place. */
    int *updates;     /* For each, the output that is its new value. */
} plugin_program_source;

/* Gives a reference, or NULL for lack of memory. A body that the engine refuses may be no error to
 * TensorFlow, so TensorFlow gets to judge. */
plugin_program *plugin_program_new(const plugin_program_source *source, TF_Context *context);

#endif
