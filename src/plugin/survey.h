/* What the optimizer knows about a graph that Grappler hands it. Everything here may raise.
 *
 * The steps, each in a file of its own:
 *   survey.c      the order of the nodes, their types, and which of them must be kept
 *   conditions.c  the loop frames and branches in which each node runs
 *   variables.c   which variable each handle names, and how the graph uses it
 *   roles.c       what a cluster could do with each node
 *   rebuild.h     loops, branches and calls become single nodes, and the steps above run again
 *   partition.c   the possible clusters
 *   cost.c        which of them are worth having
 *   leftovers.c   savings for the nodes that stay in TensorFlow
 *   rewrite.c     the new graph; body.c makes what goes inside each cluster */
#ifndef PLUGIN_SURVEY_H
#define PLUGIN_SURVEY_H

#include "import/tensorflow/import.h"
#include "import/tensorflow/marks.h"
#include "plugin/draft.h"
#include "plugin/options.h"
#include "plugin/tensorflow.h"

/* A ref type's DataType number is its base type's plus this. */
enum { PLUGIN_REF = 100 };

typedef struct {
    int rank; /* Or IR_UNKNOWN, as any dimension may be. */
    int64_t dim[IR_MAX_RANK];
} plugin_shape;

/* Two nodes with the same condition are in one frame, and either both run or both are dead. */
typedef struct {
    int frame;            /* The innermost, counted from 1; 0 outside all loops. */
    plugin_ints literals; /* Sorted; all of them hold when the node runs. */
} plugin_condition;

typedef enum {
    VARIABLE_CAPTURED, /* By a function, which captures each variable once. */
    VARIABLE_NAMED,    /* By a VarHandleOp of this graph. */
    VARIABLE_PASSED,   /* As an argument, so it may be any of the others. */
    VARIABLE_REF,      /* A v1 variable, whose readers share its buffer. */
} plugin_variable_kind;

typedef struct {
    plugin_variable_kind kind;
    int id;
    int type; /* 0 if the graph makes no dense access. */
    plugin_shape shape;
    bool read, written, sparse; /* Anywhere in the graph. */
    bool stays;                 /* TensorFlow makes every access, since it may be an alias. */
} plugin_variable;

typedef enum {
    ROLE_OUTSIDE,  /* Only TensorFlow can run it. */
    ROLE_CONSTANT, /* Copied into each cluster that reads it. */
    ROLE_RELAY,    /* Identity, IdentityN, NoOp: it only passes on values and order. */
    ROLE_COMPUTE,
    ROLE_READ, /* From here on, accesses to a variable. */
    ROLE_SHAPE,
    ROLE_ASSIGN, /* From here on, writes. */
    ROLE_ADD,
    ROLE_SUBTRACT,
    ROLE_APPLY,
} plugin_role;

typedef struct plugin_cluster plugin_cluster;

typedef struct {
    const tf_node *def;
    const struct plugin_op *signature;
    bool preserved; /* Its name must stay in the graph. */
    bool fetched;   /* And so must its value. */
    bool fed;       /* A session may replace its value. */
    bool needed;    /* It runs whatever is fed. */
    bool has_readers;
    bool is_listed_by_port; /* An output other than its first is fetched or fed. */
    tf_edge origin;         /* See plugin_origin. */
    const plugin_condition *condition;
    plugin_variable *variable; /* Of a node that makes a handle or a ref. */
    bool replaces;             /* An AssignAdd or AssignSub that may assign the whole value. */
    bool writes_rows;          /* Outside the clusters, by the kernel of row_writes.h. */
    bool is_late;              /* No cluster takes it while any other node can run. */
    plugin_role role;
    const char *why; /* For the user: why roles.c has left it outside. */
    tf_support support;
    plugin_cluster *cluster;
} plugin_node;

struct plugin_cluster {
    int id;
    const char *name;    /* Of its op, once that is written. */
    plugin_ints members; /* Each after those that it depends on. */
};

typedef struct {
    mem_arena *arena;
    const plugin_options *options;
    const char *tasks; /* As sw_plugin_set_tasks has them. */
    const TF_GrapplerItem *item;
    const tf_graph *graph;
    wire_bytes versions; /* The graph's whole field. */
    bool is_function;    /* Or else it is a session's. */
    bool has_named_task; /* Some node is placed on another job than localhost. */
    int attempt;         /* How many of plugin_plan's came before. */
    int count, frame_count;
    plugin_node *nodes;
    plugin_ints order; /* Each node after its inputs, but for the back edges of loops. */
    VEC(plugin_variable *) variables;
    VEC(plugin_cluster *) clusters; /* Each after those that it depends on. */
    TF_GraphProperties *properties; /* Made when a shape is first hard to tell. */
} plugin_survey;

/* Needs the fields up to `graph`. Returns false for a graph that must be left alone. */
bool plugin_survey_graph(plugin_survey *s);
void plugin_find_conditions(plugin_survey *s);
void plugin_find_variables(plugin_survey *s);
void plugin_find_roles(plugin_survey *s);
void plugin_partition(plugin_survey *s);

/* Adds to s->clusters those that pay, and frees the members of the others. */
void plugin_keep_what_pays(plugin_survey *s, plugin_cluster *possible, int count);

/* Before partitioning: leaves to TensorFlow the constant work that ends in an op of its own. */
void plugin_leave_constants(plugin_survey *s);

/* A cheaper op of one input that does the work of a node outside the clusters. */
typedef struct {
    const char *op; /* NULL if there is none. */
    tf_edge input;
    int follows; /* The Const that it no longer reads, which may tie it to a loop or a branch. */
} plugin_shortcut;

plugin_shortcut plugin_find_shortcut(const plugin_survey *s, int node);

/* The graph with its clusters. Calls that remain get `call_config` merged into their ConfigProto.
 * Has no length if nothing changes. */
wire_bytes plugin_rewrite(plugin_survey *s, wire_bytes call_config);

bool plugin_is(const tf_node *node, const char *op);
bool plugin_op_starts(const tf_node *node, const char *prefix);
bool plugin_is_stateful(const plugin_node *n); /* As its op is declared. */
bool plugin_reads_only_shape(const tf_node *node);
bool plugin_is_value_type(int64_t type); /* A cluster can hold it: a tensor's type, or a list's. */

/* Such a value follows nothing, and a control edge would make a fed node run. */
bool plugin_is_given(const plugin_node *n);

/* Whether the attribute speaks of the graph around a cluster. */
bool plugin_is_about_outside(const tf_node *node, const tf_attr *attr);

/* A DataType number, or 0 if it is not known. */
int plugin_type(const plugin_survey *s, tf_edge output);
int plugin_output_count(const plugin_survey *s, int node);
const char *plugin_name_in_function(const plugin_survey *s, tf_edge output); /* "node:output:i" */

/* Where a value comes from, before the nodes that only carry it: Identity, Switch, Enter. */
tf_edge plugin_origin(const plugin_survey *s, tf_edge output);

/* The variable behind a handle, a ref or a ref's value, or NULL. */
plugin_variable *plugin_variable_of(const plugin_survey *s, tf_edge output);

/* The variable that a ReadVariableOp took this value from, or NULL. */
plugin_variable *plugin_variable_read(const plugin_survey *s, tf_edge output);

/* ROLE_READ to ROLE_SUBTRACT, by the op alone, or else ROLE_OUTSIDE. */
plugin_role plugin_access(const tf_node *node);
const char *plugin_access_op(plugin_role role);

/* A ResourceGather that may have ROLE_READ: a read of the whole table, and a Gather of that. */
bool plugin_is_large(const plugin_variable *v); /* A pass over it costs more than an op does. */
bool plugin_is_gather(const tf_node *node);
void plugin_draft_gather(plugin_draft *draft, const tf_node *gather); /* The Gather's attributes. */

/* A bool on a ReadVariableOp that stands for sparse accesses. */
#define PLUGIN_OF_TABLE "_spotweld_of_table"

/* What TensorFlow can prove about an output's shape (shapes.c). */
plugin_shape plugin_shape_of(plugin_survey *s, tf_edge output);
plugin_shape plugin_shape_attr(const tf_node *node, const char *name, int index);
int64_t plugin_element_count(const plugin_shape *shape); /* Or IR_UNKNOWN. */
bool plugin_may_be_equal(const plugin_shape *a, const plugin_shape *b);

#endif
