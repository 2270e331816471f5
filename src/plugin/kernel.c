#include "plugin/kernel.h"

#include "plugin/draws.h"
#include "plugin/explain.h"
#include "plugin/fallback.h"
#include "plugin/in_place.h"
#include "plugin/lifetime.h"
#include "plugin/options.h"
#include "plugin/own_ops.h"
#include "plugin/program.h"
#include "plugin/row_writes.h"
#include "plugin/setup.h"
#include "runtime/buffers.h"
#include "runtime/warnings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* TensorFlow may run one kernel on several threads at once. */
typedef struct {
    mem_arena arena;
    const char *name;
    wire_bytes body;
    plugin_options options;
    int input_count, output_count; /* Of the body. */
    int node_inputs, node_outputs; /* The first of those. The rest are the generators'. */
    plugin_generators *generators; /* Or NULL. */
    ir_dtype *input_types;
    bool loses_updates;
    int handle_count;              /* The first inputs are variables, to be updated in place. */
    int *handle_numbers, *updates; /* For each: its input, and the output that is its new value. */

    plugin_lease lease; /* Of a program, which is made by the first run that finds none. */

    pthread_mutex_t lock; /* Of the next two. */
    mem_arena fallback_arena;
    plugin_fallback *fallback;
    atomic_uint_fast64_t refused_shapes; /* A hash of the last that it could not compile for. */
    atomic_int running;
} kernel;

/* One run. The arrays share one allocation, which starts with `inputs`. */
typedef struct {
    kernel *k;
    plugin_program *program;
    TF_Context *context;
    TF_Status *status;
    ir_tensor *inputs, *outputs;
    uint64_t *versions;
    TF_Tensor **held, **results;
    TF_VariableLocks *locks;
    sw_error error;
} call;

static atomic_int_fast64_t fallback_runs;

int64_t plugin_fallback_runs(void)
{
    return fallback_runs;
}

static void destroy(void *self)
{
    kernel *k = self;

    if (!k)
        return;
    plugin_lease_end(&k->lease);
    mem_arena_free(&k->fallback_arena);
    mem_arena_free(&k->arena);
    pthread_mutex_destroy(&k->lock);
    free(k);
}

static wire_bytes keep_string(kernel *k, const tf_node *node, const char *name)
{
    const tf_attr *attr = tf_find_attr(node, name);

    ERROR_ASSERT(attr && attr->kind == TF_ATTR_STRING);
    return (wire_bytes){mem_copy(&k->arena, attr->bytes->data, attr->bytes->length),
                        attr->bytes->length};
}

static void read_handles(kernel *k, const tf_attr *updates, const tf_attr *outputs)
{
    k->handle_count = updates->count;
    k->handle_numbers = MEM_NEW(&k->arena, int, updates->count);
    k->updates = MEM_NEW(&k->arena, int, updates->count);
    ERROR_ASSERT(updates->count <= k->node_inputs);
    for (int i = 0; i < updates->count; i++) {
        ERROR_ASSERT(updates->ints[i] >= 0 && updates->ints[i] < outputs->count);
        k->handle_numbers[i] = i;
        k->updates[i] = (int)updates->ints[i];
        k->input_types[i] = tf_to_dtype(outputs->ints[k->updates[i]]);
    }
}

static void read_node(void *self, tf_node node, mem_arena *scratch)
{
    kernel *k = self;

    if (!plugin_is(&node, PLUGIN_OP))
        node = plugin_as_cluster(scratch, &node);

    const tf_attr *inputs = tf_find_attr(&node, "Tin"), *outputs = tf_find_attr(&node, "Tout");
    sw_error error;

    ERROR_ASSERT(inputs && outputs);
    k->name = mem_format(&k->arena, "%s", node.name);
    k->body = keep_string(k, &node, "body");
    k->loses_updates = tf_int(&node, "loses_updates", false);
    k->input_count = k->node_inputs = inputs->count;
    k->output_count = k->node_outputs = outputs->count;

    const tf_attr *seeds = tf_find_attr(&node, "seeds");
    if (seeds && seeds->kind == TF_ATTR_STRING && seeds->bytes->length)
        k->generators =
            plugin_generators_new(&k->arena, *seeds->bytes, &k->input_count, &k->output_count);
    k->input_types = MEM_NEW(&k->arena, ir_dtype, k->input_count);

    const tf_attr *updates = tf_find_attr(&node, "in_place");
    if (updates && updates->kind == TF_ATTR_INT)
        read_handles(k, updates, outputs);
    for (int i = k->handle_count; i < k->input_count; i++) {
        k->input_types[i] = i < inputs->count ? tf_to_dtype(inputs->ints[i]) : IR_U64;
        ERROR_ASSERT(k->input_types[i] != IR_NONE);
    }
    if (!plugin_options_read(&k->options, keep_string(k, &node, "options"), &error))
        error_raise(error.status, "%s", error.message);
}

static void *create(TF_Construction *context)
{
    kernel *k = calloc(1, sizeof *k);

    if (k) {
        pthread_mutex_init(&k->lock, NULL);
        plugin_lease_start(&k->lease);
    }
    return plugin_construct(context, k, read_node, "a cluster");
}

static runtime_entry *new_program(const kernel *k, TF_Context *context)
{
    plugin_program_source source = {k->name,        k->body,         &k->options,
                                    k->input_count, k->handle_count, k->updates};

    return (runtime_entry *)plugin_program_new(&source, context);
}

/* Gives the call a reference to the program, if there is one. */
static bool load(call *c)
{
    plugin_lease *lease = &c->k->lease;

    pthread_mutex_lock(&lease->lock);
    if (!lease->held)
        lease->held = new_program(c->k, c->context);
    if (lease->held)
        runtime_entry_hold(lease->held);
    c->program = (plugin_program *)lease->held;
    pthread_mutex_unlock(&lease->lock);

    if (!c->program)
        return error_set(&c->error, SW_OUT_OF_MEMORY, "out of memory for a cluster");
    if (c->program->refusal.status != SW_OK)
        c->error = c->program->refusal;
    return c->error.status == SW_OK;
}

static bool describe_inputs(call *c)
{
    static _Alignas(64) char nothing[64]; /* An empty tensor has no address. */

    for (int i = 0; i < c->k->input_count; i++) {
        ir_tensor *t = &c->inputs[i];
        t->dtype = c->k->input_types[i];
        t->rank = tf.NumDims(c->held[i]);
        if (t->rank > IR_MAX_RANK)
            return error_set(&c->error, SW_UNSUPPORTED, "an input has rank %d, over %d", t->rank,
                             IR_MAX_RANK);
        for (int d = 0; d < t->rank; d++)
            t->dim[d] = tf.Dim(c->held[i], d);
        t->data = tf.TensorData(c->held[i]);
        if (!t->data)
            t->data = nothing;
    }
    return true;
}

static uint64_t hash_shapes(const call *c)
{
    uint64_t hash = 0;

    for (int i = 0; i < c->k->input_count; i++)
        hash = map_hash(c->inputs[i].dim, (size_t)c->inputs[i].rank * sizeof(int64_t), hash);
    return hash | 1;
}

static void release_output(void *data, size_t length, void *unused)
{
    runtime_release(data);
}

static bool falls_back(const call *c)
{
    return !c->k->options.strict &&
           (c->error.status == SW_UNSUPPORTED || c->error.status == SW_INTERNAL);
}

static bool run_program(call *c)
{
    const plugin_program *p = c->program;

    if (p->pins)
        plugin_pins_check(p->pins, c->inputs, c->versions, c->context, c->status);
    if (!runtime_run(p->session, p->id, c->k->input_count, c->inputs, p->pins ? c->versions : NULL,
                     c->k->output_count, c->outputs, &c->error))
        return false;
    if (p->pins)
        plugin_pins_update(p->pins, p->session, p->id);
    return true;
}

typedef struct {
    call c;
    mem_arena arena;
} trial;

static void run_trial(void *state)
{
    trial *t = state;
    const kernel *k = t->c.k;
    ir_tensor *inputs = mem_copy(&t->arena, t->c.inputs, (size_t)k->input_count * sizeof *inputs);

    t->c.inputs = inputs;
    for (int i = 0; i < k->handle_count; i++) {
        size_t bytes = (size_t)ir_tensor_count(&inputs[i]) * (size_t)ir_dtype_size(inputs[i].dtype);
        char *room = mem_alloc(&t->arena, bytes + RUNTIME_ALIGNMENT, 1);
        inputs[i].data = memcpy(room + -(uintptr_t)room % RUNTIME_ALIGNMENT, inputs[i].data, bytes);
    }
    if (!run_program(&t->c))
        return;
    for (int i = 0; i < k->handle_count; i++)
        if (t->c.outputs[k->updates[i]].data == inputs[i].data)
            t->c.outputs[k->updates[i]].data = NULL;
    for (int i = 0; i < k->output_count; i++)
        runtime_release(t->c.outputs[i].data);
}

/* A run that leaves no trace: it has copies of the variables that it may overwrite. A failure of
 * the body shows in the run that counts. */
static void try_program(void *state)
{
    trial t = {*(call *)state};
    sw_error error;
    bool ok = error_catch(run_trial, &t, &error);

    mem_arena_free(&t.arena);
    if (!ok)
        error_raise(error.status, "%s", error.message);
}

static bool run_engine(call *c)
{
    kernel *k = c->k;

    if (!load(c) || !describe_inputs(c))
        return false;

    if (k->refused_shapes && k->refused_shapes == hash_shapes(c))
        return error_set(&c->error, SW_UNSUPPORTED, "it could not before");
    plugin_explain_run(&k->options, try_program, c);
    if (!run_program(c)) {
        if (falls_back(c))
            k->refused_shapes = hash_shapes(c);
        return false;
    }
    for (int i = 0; i < k->handle_count; i++) {
        if (plugin_settle_variable(&c->inputs[i], &c->outputs[k->updates[i]])) {
            c->results[k->updates[i]] = c->held[i];
            c->held[i] = NULL;
        }
    }
    for (int i = 0; i < k->output_count; i++) {
        const ir_tensor *t = &c->outputs[i];
        if (c->results[i])
            continue;

        size_t bytes = (size_t)ir_tensor_count(t) * (size_t)ir_dtype_size(t->dtype);
        c->results[i] = tf.NewTensor(tf_from_dtype(t->dtype), t->dim, t->rank, t->data, bytes,
                                     release_output, NULL);
    }
    return true;
}

static void make_fallback(void *context)
{
    kernel *k = context;

    k->fallback = plugin_fallback_new(&k->fallback_arena, k->body, k->input_count, k->output_count);
}

static void run_tensorflow(call *c)
{
    kernel *k = c->k;
    sw_error error;

    plugin_unlock_variables(&c->locks); /* Its threads may be waiting to read them. */
    pthread_mutex_lock(&k->lock);
    if (!k->fallback && error_catch(make_fallback, k, &error))
        runtime_warn("TensorFlow runs a cluster that Spotweld cannot compile: %s",
                     c->error.message);
    if (!k->fallback)
        mem_arena_free(&k->fallback_arena);

    const plugin_fallback *fallback = k->fallback;
    pthread_mutex_unlock(&k->lock);
    fallback_runs++;
    plugin_explain_refusal(&k->options, k->name, c->error.message);
    if (fallback)
        plugin_fallback_run(fallback, c->held, c->results, c->status);
    else
        plugin_set_status(c->status, &error);
}

/* The message of a user's error starts with a node's name. Given that in its own notation,
 * TensorFlow shows where the node was defined, instead of looking for the cluster's source. */
static void report_failure(call *c)
{
    sw_error *error = &c->error;

    if (error->status == SW_INVALID_ARGUMENT || error->status == ERROR_UNCLASSIFIED) {
        sw_error cause = *error;
        error_append(error, "\n\t [[{{node %.*s}}]]", (int)strcspn(cause.message, " :"),
                     cause.message);
    }
    plugin_set_status(c->status, error);
}

static void run_body(call *c)
{
    if (run_engine(c))
        return;
    if (falls_back(c))
        run_tensorflow(c);
    else
        report_failure(c);
}

static void run_body_with_draws(call *c)
{
    const kernel *k = c->k;

    if (plugin_generators_start(k->generators, c->held + k->node_inputs)) {
        run_body(c);
    } else {
        error_set(&c->error, SW_OUT_OF_MEMORY, "out of memory for a run");
        plugin_set_status(c->status, &c->error);
    }
    plugin_generators_finish(k->generators,
                             tf.GetCode(c->status) == TF_OK ? c->results + k->node_outputs : NULL);
}

static void run(call *c)
{
    const kernel *k = c->k;

    if (k->handle_count && !plugin_lock_variables(c->context, k->handle_count, k->handle_numbers,
                                                  k->input_types, c->held, &c->locks, c->status))
        return;
    for (int i = k->handle_count; i < k->node_inputs; i++) {
        tf.GetInput(c->context, i, &c->held[i], c->status);
        if (!c->held[i])
            return;
    }
    if (k->generators)
        run_body_with_draws(c);
    else
        run_body(c);
    for (int i = 0; i < k->node_outputs && tf.GetCode(c->status) == TF_OK; i++)
        tf.SetOutput(c->context, i, c->results[i], c->status);
}

static bool allocate(call *c)
{
    size_t inputs = (size_t)c->k->input_count, all = inputs + (size_t)c->k->output_count;

    c->inputs = malloc((all + 1) * (sizeof(ir_tensor) + sizeof(uint64_t) + sizeof(TF_Tensor *)));
    if (!c->inputs)
        return error_set(&c->error, SW_OUT_OF_MEMORY, "out of memory for a run");
    c->outputs = c->inputs + inputs;
    c->versions = (uint64_t *)(c->inputs + all);
    c->held = (TF_Tensor **)(c->versions + all);
    c->results = c->held + inputs;
    memset((void *)c->held, 0, all * sizeof(TF_Tensor *));
    return true;
}

static void warn_of_overlap(void)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;

    if (!atomic_flag_test_and_set(&warned))
        runtime_warn("several threads are updating the same weights at once, so updates can be "
                     "lost; enable Spotweld with atomic_updates=True to keep them all");
}

static void compute(void *self, TF_Context *context)
{
    kernel *k = self;
    call c; /* Not cleared: the error's message is long. */

    c.k = k;
    c.program = NULL;
    c.locks = NULL;
    c.context = context;
    c.status = tf.NewStatus();
    c.error.status = SW_OK;
    if (k->loses_updates && k->running++ > 0)
        warn_of_overlap();
    if (plugin_admit(&k->lease, context, &c.error) && allocate(&c)) {
        run(&c);
        plugin_unlock_variables(&c.locks);
        runtime_entry_drop((runtime_entry *)c.program);
        for (int i = 0; i < k->input_count + k->output_count; i++)
            if (c.held[i])
                tf.DeleteTensor(c.held[i]);
        free(c.inputs);
    } else {
        plugin_set_status(c.status, &c.error);
    }
    if (k->loses_updates)
        k->running--;
    if (tf.GetCode(c.status) != TF_OK)
        tf.OpKernelContext_Failure(context, c.status);
    tf.DeleteStatus(c.status);
}

static void add_kernel(const char *op, TF_Status *status)
{
    tf.RegisterKernelBuilder(op, tf.NewKernelBuilder(op, "CPU", create, compute, destroy), status);
}

bool plugin_register_op(sw_error *error)
{
    static const char *const attrs[] = {
        "Tin: list(type) >= 0",    "Tout: list(type) >= 0", "body: string",
        "options: string",         "loses_updates: bool",   "seeds: string = ''",
        "in_place: list(int) = []"};
    TF_Status *status = tf.NewStatus();
    TF_OpBuilder *op = tf.NewOpDefinitionBuilder(PLUGIN_OP);

    for (int i = 0; i < BASE_COUNT(attrs); i++)
        tf.OpDefinitionBuilderAddAttr(op, attrs[i]);
    tf.OpDefinitionBuilderAddInput(op, "inputs: Tin");
    tf.OpDefinitionBuilderAddOutput(op, "outputs: Tout");
    tf.OpDefinitionBuilderSetIsStateful(op, true); /* It may run only for the checks that it has. */
    tf.OpDefinitionBuilderSetShapeInferenceFunction(op, tf.ShapeInferenceContextSetUnknownShape);
    tf.RegisterOpDefinition(op, status);
    if (tf.GetCode(status) == TF_OK)
        add_kernel(PLUGIN_OP, status);
    plugin_register_own_ops(add_kernel, status);
    plugin_register_row_writes(status);

    bool registered = tf.GetCode(status) == TF_OK;
    if (!registered)
        error_set(error, SW_INTERNAL, "TensorFlow refused the op: %s", tf.Message(status));
    tf.DeleteStatus(status);
    return registered;
}
