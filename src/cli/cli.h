/* The spotweld command. Everything here raises; main prints the message and exits. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "base/arena.h"

#include <stdio.h>

typedef VEC(const char *) cli_words;

typedef struct {
    mem_arena *arena; /* It lasts to the end. */
    const char *model, *output, *html;
    cli_words inputs, shapes;   /* As given. */
    cli_words loading, running; /* Options, for the public functions. */
    double seconds;
    int64_t runs;     /* Or 0, to go by the seconds. */
    bool was_misused; /* The failure is one of usage. */
    bool guessed_sizes;

    sw_graph *graph;
    sw_session *session;
    int64_t id;
} cli_job;

typedef struct {
    const char *name;
    void (*carry_out)(cli_job *job);
    const char *flags; /* The letters of its own, from the table in arguments.c. */
} cli_command;

/* arguments.c. NULL if the arguments only ask for help or the version, which it has printed. */
const cli_command *cli_read_arguments(cli_job *job, int count, char **arguments);
_Noreturn void cli_misuse(cli_job *job, const char *format, ...) BASE_PRINTF(2);

/* The commands. The job has a session, and no graph so far. */
void cli_run(cli_job *job);
void cli_bench(cli_job *job);
void cli_explain(cli_job *job);

/* model.c */

void cli_start_session(cli_job *job);
void cli_load(cli_job *job);

typedef VEC(sw_tensor) cli_tensors;

/* Those of --input. */
cli_tensors cli_read_inputs(cli_job *job);

/* Those, and made-up ones for the rest, with the sizes of --shape. */
cli_tensors cli_make_up_inputs(cli_job *job);

/* They are the caller's to release. */
void cli_run_once(const cli_job *job, const cli_tensors *inputs, sw_tensor *outputs);

/* The same, but the outputs are left without data. */
void cli_try_once(const cli_job *job, const cli_tensors *inputs, sw_tensor *outputs);

/* "float32 [3, 5]" */
const char *cli_type_text(mem_arena *arena, const sw_tensor *tensor);

/* npy.c: NumPy's files. bfloat16 is two plain bytes there, as ml_dtypes saves it. */

sw_tensor cli_read_npy(mem_arena *arena, const char *path);
bool cli_write_npy(mem_arena *arena, FILE *file, const sw_tensor *tensor);

/* terminal.c */

/* Prints a line in which no name from a file can steer the terminal. */
void cli_print(FILE *file, const char *format, ...) BASE_PRINTF(2);

/* If stderr is a terminal and the work takes long, shows it there, with the time so far. NULL ends
 * that. The text must last. */
void cli_progress(const char *work);

#endif
