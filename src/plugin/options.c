#include "plugin/options.h"

#include "runtime/warnings.h"

#include <string.h>

enum { MOST_NODES = 500000 }; /* Compiling more would take several gigabytes. */

static const char *const own_names[] = {"min_nodes", "exclude_ops", "strict", "atomic_updates",
                                        "short_calls"};

const char *plugin_option_name(int i)
{
    int engine = 0;

    while (runtime_option_name(engine))
        engine++;
    if (i < engine)
        return runtime_option_name(i);
    return i - engine < BASE_COUNT(own_names) ? own_names[i - engine] : NULL;
}

static bool set(plugin_options *options, const char *name, const char *value, sw_error *error)
{
    if (!strcmp(name, "min_nodes"))
        return runtime_parse_int(name, value, 1, INT32_MAX, &options->min_nodes, error);
    if (!strcmp(name, "strict"))
        return runtime_parse_bool(name, value, &options->strict, error);
    if (!strcmp(name, "atomic_updates"))
        return runtime_parse_bool(name, value, &options->atomic_updates, error);
    if (!strcmp(name, "short_calls")) /* The Python package acts on it. */
        return runtime_parse_bool(name, value, &options->short_calls, error);
    if (!strcmp(name, "_report"))
        return runtime_parse_int(name, value, 1, INT64_MAX, &options->report, error);
    if (!strcmp(name, "_most_nodes"))
        return runtime_parse_int(name, value, 1, INT32_MAX, &options->most_nodes, error);
    if (!strcmp(name, "_wrong_op")) {
        options->wrong_op = value;
        return true;
    }
    if (!strcmp(name, "exclude_ops")) {
        options->exclude_ops = value;
        return true;
    }
    if (name[0] == '_' && runtime_options_set(&options->engine, name, value, error))
        return true;
    for (int i = 0; runtime_option_name(i); i++)
        if (!strcmp(name, runtime_option_name(i)))
            return runtime_options_set(&options->engine, name, value, error);

    error_set(error, SW_INVALID_ARGUMENT, "unknown option '%s'; the choices are", name);
    for (int i = 0; plugin_option_name(i); i++)
        error_append(error, "%s %s", i ? "," : "", plugin_option_name(i));
    return false;
}

static const char *take_word(wire_bytes *text)
{
    const char *word = text->data, *end = text->length ? memchr(word, '\0', text->length) : NULL;

    if (!end)
        return NULL;
    text->length -= (size_t)(end + 1 - word);
    text->data = end + 1;
    return word;
}

bool plugin_options_read(plugin_options *options, wire_bytes text, sw_error *error)
{
    *options = (plugin_options){.exclude_ops = "", .short_calls = true, .text = text};
    options->most_nodes = MOST_NODES;
    runtime_options_init(&options->engine);
    options->engine.warn = runtime_warn;
    while (text.length) {
        const char *name = take_word(&text), *value = take_word(&text);
        if (!name || !value)
            return error_set(error, SW_INVALID_ARGUMENT, "an option has no value");
        if (!set(options, name, value, error))
            return false;
    }
    if (options->engine.check_overflow && !options->min_nodes)
        options->min_nodes = 1; /* A node that stays in TensorFlow would go unchecked. */
    return true;
}

bool plugin_marked_options(const tf_node *node, wire_bytes *text)
{
    const tf_attr *attr = tf_find_attr(node, PLUGIN_MARKER);

    if (!attr || attr->kind != TF_ATTR_STRING || attr->is_list)
        return false;
    *text = attr->bytes[0];
    return true;
}

bool plugin_excludes(const plugin_options *options, const char *op)
{
    for (const char *at = options->exclude_ops; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ", ");
        if (!strncmp(at, op, length) && !op[length])
            return true;
        at += length;
    }
    return false;
}
