#include "cli/cli.h"
#include "runtime/session.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    ENGINE_FLAG = 256,
    LINE_WIDTH = 80
};                 /* An engine's option is ENGINE_FLAG plus its number. */
enum { WORD = 1 }; /* What getopt_long calls an argument that is no flag. */

static const char help[] =
    "Runs ONNX files, SavedModel folders and frozen TensorFlow graphs.\n"
    "\n"
    "usage: spotweld run     MODEL --input NAME=FILE.npy ... --output DIR\n"
    "       spotweld bench   MODEL [--shape NAME=1x128 ...] [--seconds S | --runs N]\n"
    "       spotweld explain MODEL [--shape NAME=1x128 ...] [--html FILE]\n"
    "\n"
    "  run      writes each output to DIR/NAME.npy\n"
    "  bench    times loading, the first run and later runs\n"
    "  explain  shows the kernels that run, with their nodes, times and memory\n"
    "\n"
    "  -i, --input NAME=FILE  an input; NAME= may be left out if there is only one\n"
    "  -o, --output DIR       the folder for the outputs, which is made if need be\n"
    "  -s, --shape NAME=1x128 the shape of an input, or the value of a named size\n"
    "      --seconds S        how long to measure (2)\n"
    "      --runs N           how many runs to measure\n"
    "      --html FILE        also writes the report as a page\n"
    "      --signature NAME   which of a SavedModel's to load\n"
    "      --outputs A,B      the tensors to compute, in place of the model's outputs\n"
    "  -h, --help, --version\n"
    "\n"
    "It exits with 0 on success, 1 on a bad model or input, and 2 on wrong usage.\n"
    "The engine's options, such as --threads 4, override SPOTWELD_THREADS and so on:\n";

static const cli_command commands[] = {
    {"run", cli_run, "io"},
    {"bench", cli_bench, "isSR"},
    {"explain", cli_explain, "isH"},
};

static const struct option own_flags[] = {
    {"input", required_argument, NULL, 'i'},   {"output", required_argument, NULL, 'o'},
    {"shape", required_argument, NULL, 's'},   {"seconds", required_argument, NULL, 'S'},
    {"runs", required_argument, NULL, 'R'},    {"signature", required_argument, NULL, 'G'},
    {"outputs", required_argument, NULL, 'O'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},       {"html", required_argument, NULL, 'H'},
};

static const char flags_of_all[] = "GOhV";

void cli_misuse(cli_job *job, const char *format, ...)
{
    sw_error error;
    va_list args;

    va_start(args, format);
    vsnprintf(error.message, sizeof error.message, format, args);
    va_end(args);
    job->was_misused = true;
    error_raise(SW_INVALID_ARGUMENT, "%s", error.message);
}

static const char *with_dashes(mem_arena *arena, const char *name)
{
    char *copy = mem_format(arena, "%s", name);

    for (char *at = copy; (at = strchr(at, '_'));)
        *at = '-';
    return copy;
}

static bool is_switch(mem_arena *arena, const char *name)
{
    runtime_options *trial = MEM_NEW(arena, runtime_options, 1);
    sw_error error;

    return runtime_options_set(trial, name, "true", &error) &&
           !runtime_options_set(trial, name, "neither", &error);
}

/* The engine's options are taken with dashes, and as Python spells them. */
static const struct option *list_flags(mem_arena *arena)
{
    VEC(struct option) flags = {0};

    for (int i = 0; i < BASE_COUNT(own_flags); i++)
        VEC_PUSH(arena, &flags, own_flags[i]);
    for (int i = 0; runtime_option_name(i); i++) {
        const char *name = runtime_option_name(i);
        struct option flag = {name, is_switch(arena, name) ? optional_argument : required_argument,
                              NULL, ENGINE_FLAG + i};
        VEC_PUSH(arena, &flags, flag);
        flag.name = with_dashes(arena, name);
        VEC_PUSH(arena, &flags, flag);
    }
    VEC_PUSH(arena, &flags, (struct option){0});
    return flags.at;
}

static void print_help(mem_arena *arena)
{
    int column = 0;

    fputs(help, stdout);
    for (int i = 0; runtime_option_name(i); i++) {
        const char *flag = mem_format(arena, "  --%s", with_dashes(arena, runtime_option_name(i)));
        if (column + (int)strlen(flag) > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%s", flag);
    }
    putchar('\n');
}

static void take_flag(cli_job *job, int flag, const char *value)
{
    mem_arena *arena = job->arena;
    sw_error error;
    char *end;

    switch (flag) {
    case 'i': VEC_PUSH(arena, &job->inputs, value); break;
    case 's': VEC_PUSH(arena, &job->shapes, value); break;
    case 'o': job->output = value; break;
    case 'H': job->html = value; break;
    case 'G': VEC_PUSH(arena, &job->loading, mem_format(arena, "signature=%s", value)); break;
    case 'O': VEC_PUSH(arena, &job->loading, mem_format(arena, "outputs=%s", value)); break;
    case 'R':
        if (!runtime_parse_int("--runs", value, 1, INT32_MAX / 2, &job->runs, &error))
            cli_misuse(job, "%s", error.message);
        break;
    case 'S':
        job->seconds = strtod(value, &end);
        if (*end || !(job->seconds > 0 && job->seconds < 1e6))
            cli_misuse(job, "option --seconds cannot be '%.200s': choose a number above 0", value);
        break;
    default:
        VEC_PUSH(arena, &job->running,
                 mem_format(arena, "%s=%s", runtime_option_name(flag - ENGINE_FLAG),
                            value ? value : "true"));
    }
}

static const cli_command *find_command(cli_job *job, const cli_words *words, const bool *was_given)
{
    const cli_command *command = commands, *end = commands + BASE_COUNT(commands);

    if (!words->count)
        cli_misuse(job, "name a command: run, bench or explain");
    while (command < end && strcmp(command->name, words->at[0]) != 0)
        command++;
    if (command == end)
        cli_misuse(job, "there is no command '%.200s': choose run, bench or explain", words->at[0]);
    if (words->count == 1)
        cli_misuse(job, "%s needs a model", command->name);
    if (words->count > 2)
        cli_misuse(job, "%s takes one model, but '%.200s' follows it", command->name, words->at[2]);
    for (const struct option *f = own_flags; f < own_flags + BASE_COUNT(own_flags); f++)
        if (was_given[f->val] && !strchr(command->flags, f->val) && !strchr(flags_of_all, f->val))
            cli_misuse(job, "%s does not take --%s", command->name, f->name);
    job->model = words->at[1];
    return command;
}

/* getopt_long takes any start of a name, whose meaning a later flag could change. */
static bool is_abbreviation(const char *argument, const struct option *flag)
{
    return strcspn(argument, "=") != strlen("--") + strlen(flag->name);
}

const cli_command *cli_read_arguments(cli_job *job, int count, char **arguments)
{
    const struct option *flags = list_flags(job->arena);
    bool was_given[ENGINE_FLAG] = {0};
    cli_words words = {0};

    job->seconds = 2;
    for (int at = optind, row = -1, flag;
         (flag = getopt_long(count, arguments, "-:hi:o:s:", flags, &row)) >= 0;
         at = optind, row = -1) {
        if (flag == '?' || flag == ':' || (row >= 0 && is_abbreviation(arguments[at], &flags[row])))
            cli_misuse(job, "option %.200s %s", arguments[at],
                       flag == ':' ? "needs a value" : "is unknown");
        if (flag == 'h' || flag == 'V') {
            flag == 'h' ? print_help(job->arena) : cli_print(stdout, "spotweld %s", sw_version());
            return NULL;
        }
        if (flag < ENGINE_FLAG)
            was_given[flag] = true;
        if (flag == WORD)
            VEC_PUSH(job->arena, &words, optarg);
        else
            take_flag(job, flag, optarg);
    }
    for (int i = optind; i < count; i++)
        VEC_PUSH(job->arena, &words, arguments[i]);
    VEC_PUSH(job->arena, &job->loading, NULL);
    VEC_PUSH(job->arena, &job->running, NULL);

    return find_command(job, &words, was_given);
}
