#include "plugin/pins.h"

#include "plugin/loans.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SAMPLES = 8,
    LONG_LIFE = 4,      /* Runs after which a pin has paid for the copy that it causes. */
    MOST_PATIENCE = 64, /* Runs that a weight must last before it is pinned again. */
    SURVEY_PERIOD = 32, /* Runs between two looks at what the engine wants. */
};

typedef struct {
    ir_tensor seen;
    uint64_t sample;
    int64_t age, patience;
    TF_Tensor *tensor;
    uint64_t version;
} pin;

struct plugin_pins {
    pthread_mutex_t lock;
    int count;
    const bool *stable;
    bool *wanted;
    pin *at;
    atomic_uint_fast64_t runs;
};

static atomic_uint_fast64_t last_version;

static void let_go(pin *p)
{
    if (p->tensor)
        tf.DeleteTensor(p->tensor);
    p->tensor = NULL;
    p->version = 0;
}

static void release(void *object)
{
    plugin_pins *pins = object;

    for (int i = 0; i < pins->count; i++)
        let_go(&pins->at[i]);
    pthread_mutex_destroy(&pins->lock);
}

plugin_pins *plugin_pins_new(mem_arena *arena, int input_count, const bool *stable)
{
    plugin_pins *pins = MEM_NEW(arena, plugin_pins, 1);

    pins->count = input_count;
    pins->stable = stable;
    pins->wanted = MEM_NEW(arena, bool, input_count);
    pins->at = MEM_NEW(arena, pin, input_count);
    pthread_mutex_init(&pins->lock, NULL);
    mem_on_free(arena, release, pins);
    return pins;
}

/* A hash of a few elements. It shows most updates in place while a weight is not pinned yet. It
 * also shows a refill of borrowed memory that plugin/loans.h was not told of. */
static uint64_t sample(const ir_tensor *t)
{
    size_t size = (size_t)ir_dtype_size(t->dtype), count = (size_t)ir_tensor_count(t);
    uint64_t words[SAMPLES] = {0};

    for (size_t i = 0; count && i < SAMPLES; i++)
        memcpy(&words[i], (const char *)t->data + (count - 1) * i / (SAMPLES - 1) * size, size);
    return map_hash(words, sizeof words, 0);
}

static bool is_unchanged(const pin *p, const ir_tensor *t, uint64_t hash)
{
    return p->seen.data == t->data && p->sample == hash && ir_same_type(&p->seen, t);
}

/* A pin makes the next update in place copy the weight, so one that keeps changing must last ever
 * longer to be pinned again. Returns whether it is time to pin it. */
static bool observe(pin *p, const ir_tensor *t)
{
    uint64_t hash = sample(t);

    if (is_unchanged(p, t, hash))
        return ++p->age > p->patience && !p->tensor;
    if (p->tensor && p->age >= p->patience + LONG_LIFE)
        p->patience = 0;
    else if (p->tensor && p->patience < MOST_PATIENCE)
        p->patience = 2 * p->patience + 1;
    let_go(p);
    p->seen = *t;
    p->sample = hash;
    p->age = 0;
    return false;
}

void plugin_pins_check(plugin_pins *pins, const ir_tensor *inputs, uint64_t *versions,
                       TF_Context *context, TF_Status *status)
{
    bool is_first = pins->runs == 0; /* What the engine wants is not known yet. */

    pthread_mutex_lock(&pins->lock);
    for (int i = 0; i < pins->count; i++) {
        pin *p = &pins->at[i];
        if (pins->stable[i] && (is_first || pins->wanted[i]) && observe(p, &inputs[i]) &&
            pins->wanted[i] && !plugin_is_borrowed(inputs[i].data)) {
            tf.GetInput(context, i, &p->tensor, status);
            p->version = p->tensor ? ++last_version : 0;
        }
        versions[i] = p->version;
    }
    pthread_mutex_unlock(&pins->lock);
}

void plugin_pins_update(plugin_pins *pins, runtime_session *session, int64_t id)
{
    if (pins->runs++ % SURVEY_PERIOD)
        return;
    pthread_mutex_lock(&pins->lock);
    runtime_wanted_versions(session, id, pins->count, pins->wanted);
    pthread_mutex_unlock(&pins->lock);
}
