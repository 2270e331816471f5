/* Sessions hold graphs by id, and compile and run them. Nothing here raises. Any thread may call
 * anything at any time, except that a session must be idle when it is freed. */
#ifndef RUNTIME_SESSION_H
#define RUNTIME_SESSION_H

#include "ir/graph.h"

/* The engine's options. All zeros is not valid: start from runtime_options_init. */
typedef struct {
    int level;
    uint64_t skipped; /* As in pass_options. */
    int threads;      /* 0: by the machine. */
    int isa;          /* Private to the runtime. */
    bool fast_math;
    int64_t cache_bytes;                                  /* Below 0: by the machine's memory. */
    int recompute;                                        /* A pass_recomputing. */
    int64_t memory_budget;                                /* 0: none. */
    void (*warn)(const char *format, ...) BASE_PRINTF(1); /* Called on any thread; may be NULL. */
    char dump_dir[4096], trace_file[4096];
    int precision; /* These three as in pass_options. */
    char mixlist[8192];
    bool check_overflow;
    bool perf_map;
    bool rehearses; /* See runtime/rehearse.h. Its name, _rehearse, is private and not listed. */
    bool forces_chains; /* As in pass_options. Likewise private: _force_chains. */
} runtime_options;

void runtime_options_init(runtime_options *options);

/* The names that runtime_options_set knows, and then NULL. */
const char *runtime_option_name(int i);

/* Sets one from text; lists are separated by commas. A failure names the option and its choices.
 * isa is auto, avx512, avx2, portable, or reference for the plain interpreter. */
bool runtime_options_set(runtime_options *options, const char *name, const char *value,
                         sw_error *error);

/* What the user should be told of these options on this machine, or NULL. */
const char *runtime_options_warning(const runtime_options *options);

/* For a host's own options, so that all are spelled and refused alike. */
bool runtime_parse_bool(const char *name, const char *value, bool *out, sw_error *error);
bool runtime_parse_int(const char *name, const char *value, int64_t low, int64_t high, int64_t *out,
                       sw_error *error);

typedef struct runtime_session runtime_session;

/* NULL on failure. Sessions are cheap. The threads, the caches and their budget (which the latest
 * session sets) belong to the process, and sessions with one trace_file share it. */
runtime_session *runtime_session_new(const runtime_options *options, sw_error *error);
void runtime_session_free(runtime_session *session);

/* Builds a graph without shapes, all of it in the context's arenas. May raise. */
typedef const ir_graph *runtime_builder(ir_context *context, void *state);

/* Calls build before it returns, and gives the graph a new id. name is for dumps and traces. */
bool runtime_add(runtime_session *session, const char *name, runtime_builder *build, void *state,
                 int64_t *id, sw_error *error);

/* Frees all that the graph holds, once the runs in progress have ended. */
bool runtime_remove(runtime_session *session, int64_t id, sw_error *error);

/* Before the first run: lets each run write output outputs[i] over input i, for each i below count.
 * No two of those inputs may share memory with each other or any other, and the array must outlive
 * the graph. Where a run does so, the output has the input's data, which is not for
 * runtime_release. A run that fails has written over nothing. */
bool runtime_offer(runtime_session *session, int64_t id, int count, const int *outputs,
                   sw_error *error);

/* Does the compiling that a run on such inputs would, as far as shapes do not depend on data. */
bool runtime_compile(runtime_session *session, int64_t id, int input_count, const ir_tensor *inputs,
                     sw_error *error);

/* Inputs are only read, unless offered. versions may be NULL, or has one for each input: 0, or a
 * number that stands for these very contents of a stable input and for no others, ever. What was
 * packed from them is then kept for later runs.
 *
 * On success each output has data of its own, aligned to 64 bytes and never NULL, which the caller
 * gives back by runtime_release. SW_INVALID_ARGUMENT is the user's error, and names the node;
 * SW_UNSUPPORTED and SW_INTERNAL mean that the engine cannot run the graph on these inputs. */
bool runtime_run(runtime_session *session, int64_t id, int input_count, const ir_tensor *inputs,
                 const uint64_t *versions, int output_count, ir_tensor *outputs, sw_error *error);

/* On any thread, even after the session is gone. */
void runtime_release(void *data);

/* Sets wanted[i] for each input whose version would save work in the variants compiled so far. */
void runtime_wanted_versions(runtime_session *session, int64_t id, int input_count, bool *wanted);

/* Of the whole process. */
typedef struct {
    int64_t compilations, runs, graphs_live, bytes_held;
    double compile_seconds;
    /* Work that a steady step does not repeat: bindings made, weights packed for keeping, and
     * buffers taken from the system. */
    int64_t bindings, packings, allocations;
} runtime_stats;

runtime_stats runtime_read_stats(void);

#endif
