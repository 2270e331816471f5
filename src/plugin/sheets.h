/* What frames.c writes on: the functions in the making, and the name that a value has in each. It
 * is private to that file, members.c and sheets.c. */
#ifndef PLUGIN_SHEETS_H
#define PLUGIN_SHEETS_H

#include "plugin/draws.h"
#include "plugin/rebuild.h"
#include "plugin/regions.h"

/* Inside a unit a variable is a value, and for integers also the sum of its deltas so far. Each is
 * named by an edge from a node below zero. A stack's list, and a draw's counter and key, are named
 * by one from below those. */
enum { STATE_VALUE, STATE_DELTA, STATE_KEY };

typedef VEC(const char *) names;

/* A function in the making, or the nodes around an outermost unit. */
typedef struct {
    struct site *site; /* NULL around an outermost unit. */
    mem_text nodes;
    map values; /* From a tf_edge to the name of its tensor here; TF_CONTROL, of an effect. */
    names results, effects;
} sheet;

/* A unit in the making. Its functions share their arguments. */
typedef struct site {
    const plugin_unit *unit;
    const char *name;
    sheet *sheets;
    plugin_edges arguments, results, written;
    map places; /* From a tf_edge to its place among the arguments. */
    bool has_effect;
} site;

/* How the outermost unit at hand uses a variable. */
typedef struct {
    tf_edge handle;
    bool is_assigned, is_unchecked, has_deltas;
} use;

typedef struct {
    plugin_survey *s;
    plugin_regions r;
    plugin_splice splice;
    bool *is_invariant;    /* For each Merge of a loop. */
    plugin_edges *exports; /* For each unit, its values that later units of its region read. */
    plugin_edges *awaited; /* For each outermost unit. */
    map passed;            /* From an outermost unit's export, or a stack, to a tensor's name. */
    use *uses;
    const char *outermost, *device, *gate;
    int made; /* Numbers the new names. */
} writer;

static inline const tf_node *def_of(const writer *w, int node)
{
    return w->s->nodes[node].def;
}

static inline tf_edge state_of(const plugin_variable *v, int kind)
{
    return (tf_edge){-1 - v->id, kind};
}

static inline tf_edge state_of_node(const writer *w, int node, int kind)
{
    return (tf_edge){-1 - w->s->variables.count - node, kind};
}

/* The StackV2 or the draw that has this state; for any other edge, less than zero. */
static inline int node_behind(const writer *w, tf_edge edge)
{
    return -1 - edge.node - w->s->variables.count;
}

static inline bool is_of_draw(const writer *w, tf_edge edge)
{
    return node_behind(w, edge) >= 0 && plugin_is_draw(def_of(w, node_behind(w, edge)));
}

/* Goes back through the nodes that vanish. */
tf_edge sheet_resolve(const writer *w, tf_edge edge);

/* The unit of this branch in which the edge starts, at any depth; or NULL. Outside that unit the
 * value is an optional, once for each unit that it has left. */
const plugin_unit *sheet_source_unit(const writer *w, const site *at, tf_edge edge);

int sheet_way_of(const writer *w, const site *at, int node);
int sheet_type_of(const writer *w, tf_edge edge);

/* Of a value that passes between the units of a branch, as their functions have it. */
int sheet_type_inside(const writer *w, const site *at, tf_edge edge);

const char *sheet_define(sheet *on, tf_edge edge, const char *tensor);

/* A function names a tensor by the op's name for the output, and a graph by its number. */
const char *sheet_output(const writer *w, const sheet *on, const char *node, const char *name,
                         int index);

void sheet_finish(writer *w, sheet *on, plugin_draft *draft);
const char *sheet_new_name(writer *w, const char *owner);

/* An op of one type with one input or two. Returns its output. */
const char *sheet_make(writer *w, sheet *on, const char *name, const char *op, int type,
                       const char *x, const char *y);

const char *sheet_argument_name(const writer *w, int place);
const char *sheet_argument(const writer *w, site *at, tf_edge edge);
void sheet_copy_attrs(plugin_draft *draft, const tf_node *def);
const char *sheet_constant(writer *w, sheet *on, const char *owner, ir_tensor value);

/* The shape of a list's elements that says nothing. */
const char *sheet_any_shape(writer *w, sheet *on, const char *owner);

/* Each function has its own copy of a constant. */
const char *sheet_value_of(writer *w, sheet *on, tf_edge edge);

void sheet_set_state(writer *w, sheet *on, tf_edge state, const char *tensor);
void sheet_add_effect(writer *w, sheet *on, const char *name);

/* members.c. Writes a member of the unit that closes no inner unit, unless it vanishes. */
void sheet_write_member(writer *w, site *at, int node);

#endif
