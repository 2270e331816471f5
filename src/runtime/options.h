/* What the options mean on this machine. */
#ifndef RUNTIME_OPTIONS_H
#define RUNTIME_OPTIONS_H

#include "kernel/target.h"
#include "runtime/session.h"

/* With the reference interpreter, the portable target: the passes still need its cost figures. */
const kernel_target *runtime_options_target(const runtime_options *options);
bool runtime_options_interpret(const runtime_options *options);
int runtime_options_threads(const runtime_options *options);
int64_t runtime_options_cache_bytes(const runtime_options *options);

#endif
