/* Loops and branches, as they are found among the Enter, Merge, Switch and Exit nodes. */
#ifndef PLUGIN_REGIONS_H
#define PLUGIN_REGIONS_H

#include "plugin/survey.h"

typedef struct plugin_region plugin_region;
typedef struct plugin_unit plugin_unit;

/* One way of a branch; or a loop's test, or its body, which lies inside the test. NULL stands for
 * the graph itself. */
typedef struct plugin_arm {
    plugin_region *region;
    const struct plugin_arm *parent;
    const plugin_condition *condition;
} plugin_arm;

enum { ARM_TEST, ARM_BODY };

/* A loop, or all the branches on one predicate. */
struct plugin_region {
    bool is_loop;
    bool is_left; /* It stays as it is, and so does any region around it. */
    int pivot;    /* The LoopCond, or the first Switch; -1 if there is none. */
    int ways;
    plugin_arm *arms;
    plugin_ints merges; /* Of a loop: one for each of its variables. */
    int closer_count;

    plugin_ints accesses; /* To variables, at any depth. */
    bool must_run;        /* One of them cannot move out of a branch. */

    plugin_ints ready; /* Closers that wait for a unit. */
    int unit_count;
    plugin_unit *first_unit, *last_unit;
};

/* What becomes one functional node: a loop, or those Merge nodes of a branch that can run together,
 * with all that only they need. A branch and its gradient are two units of one region. */
struct plugin_unit {
    plugin_region *region;
    int time;
    plugin_unit *previous; /* Of its region. */
    plugin_unit *home;     /* That it lies in, or NULL. */
    plugin_ints closers;
    plugin_ints members; /* Each after its inputs. */
};

/* A node's place among the regions. */
typedef struct {
    const plugin_arm *arm; /* That it runs in. */
    plugin_region *opens;  /* Of a Switch or an Enter. */
    plugin_region *closes; /* Of an Exit, or of the Merge of a branch. */
    plugin_unit *unit;     /* That it closes. */
    plugin_unit *home;     /* That it is a member of. NULL if its name stays in the graph. */
} plugin_spot;

typedef struct {
    plugin_survey *s;
    plugin_spot *spots;
    VEC(plugin_region *) regions;
    VEC(plugin_unit *) units;
} plugin_regions;

/* regions.c. `left` has the names of the pivots of regions to leave. */
plugin_regions plugin_find_regions(plugin_survey *s, const map *left);
void plugin_leave_region(plugin_region *region); /* Accepts NULL. */
plugin_region *plugin_region_around(const plugin_region *region);
bool plugin_is_taken(const plugin_region *region); /* Accepts NULL. */

/* units.c. Returns false if there is none. */
bool plugin_find_units(plugin_regions *r);

/* The unit of that region that holds this one, or is this one; or NULL. */
plugin_unit *plugin_unit_within(plugin_unit *unit, const plugin_region *region);

/* stacks.c. The StackV2 that the node pushes on or pops from, or -1. */
int plugin_stack_of(const plugin_survey *s, const tf_node *def);

/* Adds to `left` the regions that share a stack with TensorFlow. Returns whether there is any. */
bool plugin_leave_split_stacks(const plugin_regions *r, map *left);

#endif
