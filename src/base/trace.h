/* A Chrome trace file, for Perfetto. Any thread may add to it. A NULL trace records nothing. */
#ifndef BASE_TRACE_H
#define BASE_TRACE_H

#include "base/error.h"

#include <stdint.h>

typedef struct trace trace;

/* NULL on failure. */
trace *trace_open(const char *path, sw_error *error);
void trace_close(trace *t);

/* Monotonic nanoseconds. */
int64_t trace_now(void);

/* Records a span of the calling thread. name may be any text. */
void trace_span(trace *t, const char *category, const char *name, int64_t start, int64_t end);

/* The same, for a thread that is only imagined. Real ones have numbers from 1 up. */
void trace_span_of(trace *t, int thread, const char *category, const char *name, int64_t start,
                   int64_t end);

/* Leaves the file complete and valid JSON, although the trace stays open. */
void trace_flush(trace *t);

#endif
