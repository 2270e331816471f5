#include "plugin/explain.h"

#include "report/report.h"

#include <pthread.h>
#include <stdatomic.h>

enum { LONGEST_SOURCE = 1024, NO_CAUSE = -1, AFTER_CLUSTER = -2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Of all below. */
static mem_arena arena;
static report *current;
static atomic_int_fast64_t number; /* Only Python's thread changes it. */
static sw_error failure;           /* The first. */
static void (*find_source)(const char *node, char *source, size_t room);

static void update(int64_t wanted, void (*change)(void *state), const void *state)
{
    if (!wanted)
        return;
    pthread_mutex_lock(&lock);
    if (wanted == number && failure.status == SW_OK)
        error_catch(change, (void *)state, &failure);
    pthread_mutex_unlock(&lock);
}

void sw_plugin_close_report(void)
{
    pthread_mutex_lock(&lock);
    number++;
    failure.status = SW_OK;
    mem_arena_free(&arena);
    pthread_mutex_unlock(&lock);
}

static void start(void *title)
{
    current = report_new(&arena, title);
}

int64_t sw_plugin_open_report(const char *title)
{
    sw_plugin_close_report();
    update(number, start, title);
    return number;
}

static void add_fact(void *state)
{
    const char *const *texts = state;

    report_add_fact(current, texts[0], texts[1]);
}

void sw_plugin_add_fact(const char *label, const char *value)
{
    update(number, add_fact, (const char *[]){label, value});
}

static const char *ask_for_source(const char *node)
{
    static char source[LONGEST_SOURCE];

    source[0] = '\0';
    find_source(node, source, sizeof source);
    return source;
}

static void render(void *state)
{
    static void (*const writers[])(mem_text *, const report *) = {report_text, report_html,
                                                                  report_json};
    const char **forms = state;

    report_find_sources(current, ask_for_source);
    for (int i = 0; i < BASE_COUNT(writers); i++) {
        mem_text text = {.arena = &arena};
        writers[i](&text, current);
        forms[i] = text.data;
    }
}

bool sw_plugin_render_report(void (*source_of)(const char *node, char *source, size_t room),
                             const char *forms[3], sw_error *error)
{
    find_source = source_of;
    update(number, render, (const void *)forms);
    *error = failure;
    return failure.status == SW_OK;
}

/* Whether the node only carries values and order. One node stands for each loop, and the Merge
 * nodes for a branch. */
static bool is_plumbing(const plugin_survey *s, const plugin_node *n)
{
    static const char *const ops[] = {"Const",       "Identity",    "IdentityN", "NoOp",
                                      "Placeholder", "VarHandleOp", "VariableV2"};
    const tf_node *def = n->def;

    for (int i = 0; i < BASE_COUNT(ops); i++)
        if (plugin_is(def, ops[i]))
            return true;
    for (int i = 0; i < def->input_count; i++)
        if (tf_is_back_edge(s->nodes[def->in[i].node].def))
            return true;
    return !n->needed || n->fed || plugin_op_starts(def, "_") || tf_is_switch(def) ||
           tf_is_enter(def) || tf_is_exit(def) || tf_is_back_edge(def);
}

static const char *why_left(const plugin_node *n)
{
    if (plugin_is(n->def, "LoopCond"))
        return "TensorFlow runs this loop, since no cluster can take all of it";
    if (tf_is_merge(n->def))
        return "TensorFlow runs this branch, since no cluster can take all of it or none would pay";
    if (n->why)
        return n->why;
    if (n->role == ROLE_OUTSIDE)
        return "it is constant, or its tensor list would cross a cluster's boundary";
    return "it has too little work around it to pay for a cluster; see min_nodes";
}

/* `causes` has, for each earlier node, the first node of TensorFlow's on a way to it from a
 * cluster. A node that the engine cannot take counts before one that it merely has not taken. */
static int find_cause(const plugin_survey *s, int node, const int *causes)
{
    const plugin_node *n = &s->nodes[node];
    int best = NO_CAUSE;

    for (int i = 0; i < n->def->input_count + n->def->control_count; i++) {
        const plugin_node *source = &s->nodes[n->def->in[i].node];
        int cause = source->cluster ? AFTER_CLUSTER : causes[n->def->in[i].node];
        if (best == NO_CAUSE || (cause >= 0 && (best < 0 || !s->nodes[best].why)))
            best = cause;
    }
    if (n->cluster || best == NO_CAUSE || is_plumbing(s, n))
        return best;
    return best < 0 || (n->why && !s->nodes[best].why) ? node : best;
}

static void add_plan(void *state)
{
    const plugin_survey *s = state;
    int *causes = MEM_NEW(s->arena, int, s->count);

    for (int i = 0; i < s->count; i++)
        causes[i] = NO_CAUSE;
    for (int i = 0; i < s->count; i++) {
        const plugin_node *n = &s->nodes[s->order.at[i]];
        causes[s->order.at[i]] = find_cause(s, s->order.at[i], causes);
        if (!n->cluster && !is_plumbing(s, n))
            report_add_left(current, n->def->name, n->def->op, why_left(n));
    }
    for (int i = 0; i < s->clusters.count; i++) {
        const plugin_cluster *cluster = s->clusters.at[i];
        const char *waits_for = NULL;
        int count = 0;
        for (int k = 0; k < cluster->members.count; k++) {
            int node = cluster->members.at[k];
            count += !is_plumbing(s, &s->nodes[node]);
            if (!waits_for && causes[node] >= 0)
                waits_for = s->nodes[causes[node]].def->name;
        }
        report_add_cluster(current, cluster->name, count, waits_for);
    }
}

void plugin_explain_plan(const plugin_survey *s)
{
    update(s->options->report, add_plan, s);
}

typedef struct {
    void (*run)(void *state);
    void *state;
} runner;

static void measure(void *state)
{
    const runner *r = state;

    report_measure(current, r->run, r->state);
}

void plugin_explain_run(const plugin_options *options, void (*run)(void *state), void *state)
{
    update(options->report, measure, &(runner){run, state});
}

static void add_refusal(void *state)
{
    const char *const *texts = state;

    report_add_refusal(current, texts[0], texts[1]);
}

void plugin_explain_refusal(const plugin_options *options, const char *cluster, const char *why)
{
    update(options->report, add_refusal, (const char *[]){cluster, why});
}
