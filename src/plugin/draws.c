#include "plugin/draws.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* TensorFlow moves a counter on by this many blocks for each element, however few it used. */
enum { BLOCKS_PER_ELEMENT = 256 };
enum { PHILOX = 1, TENSOR_ALIGNMENT = 64 };

static const char *twin_of(const tf_node *def)
{
    return plugin_is(def, "RandomUniform")          ? "StatelessRandomUniformV2"
           : plugin_is(def, "RandomStandardNormal") ? "StatelessRandomNormalV2"
           : plugin_is(def, "RandomUniformInt")     ? "StatelessRandomUniformIntV2"
                                                    : NULL;
}

static plugin_seeds seeds_of(const tf_node *def)
{
    return (plugin_seeds){(uint64_t)tf_int(def, "seed", 0), (uint64_t)tf_int(def, "seed2", 0)};
}

bool plugin_is_draw(const tf_node *def)
{
    return twin_of(def) != NULL;
}

bool plugin_is_seeded(const tf_node *def)
{
    return plugin_is_draw(def) && (seeds_of(def).seed || seeds_of(def).seed2);
}

static plugin_draft draft_twin(mem_arena *arena, const tf_node *def)
{
    plugin_draft draft = draft_new(arena, def->name, twin_of(def), NULL);

    draft_number(&draft, "dtype", TF_VALUE_TYPE, tf_int(def, "dtype", tf_int(def, "Tout", 0)));
    draft_number(&draft, "Tshape", TF_VALUE_TYPE, tf_int(def, "T", 0));
    return draft;
}

/* A session has one counter for an op, whatever is fetched; but its clusters differ by fetch. */
bool plugin_supports_draw(const plugin_survey *s, const tf_node *def, tf_support *support)
{
    mem_text fields = draft_twin(s->arena, def).fields;
    tf_node twin = tf_read_node(s->arena, (wire_bytes){fields.data, fields.length});
    const char *reason;

    return def->input_count > 0 && (s->is_function || !plugin_is_seeded(def)) &&
           tf_supports(s->arena, s->graph, &twin, support, &reason);
}

static plugin_draft draft_beside(mem_arena *arena, const tf_node *def, const char *role,
                                 const char *op, plugin_draft *reader)
{
    const char *name = mem_format(arena, "%s/spotweld_%s", def->name, role);

    if (reader)
        draft_input(reader, name);
    return draft_new(arena, name, op, NULL);
}

static void write_state(plugin_draw_writer *w, const tf_node *def, const char *role, int64_t length,
                        plugin_draft *twin)
{
    plugin_draft draft = draft_beside(w->graph->arena, def, role, "_Arg", twin);

    draft_number(&draft, "T", TF_VALUE_TYPE, tf_from_dtype(IR_U64));
    draft_number(&draft, "index", TF_VALUE_INT, w->next_input++);
    draft_shapes(&draft, "_output_shapes", 1, &length);
    draft_finish(&draft, w->graph);
}

static void write_size(plugin_draw_writer *w, const tf_node *def)
{
    plugin_draft output = draft_beside(w->graph->arena, def, "drawn", "_Retval", NULL);
    plugin_draft size = draft_beside(w->graph->arena, def, "size", "Size", &output);

    draft_input(&size, def->name);
    draft_number(&size, "T", TF_VALUE_TYPE, tf_int(def, "dtype", tf_int(def, "Tout", 0)));
    draft_number(&size, "out_type", TF_VALUE_TYPE, tf_from_dtype(IR_I64));
    draft_finish(&size, w->graph);
    draft_number(&output, "T", TF_VALUE_TYPE, tf_from_dtype(IR_I64));
    draft_number(&output, "index", TF_VALUE_INT, w->next_output++);
    draft_finish(&output, w->graph);
}

plugin_draft plugin_start_draw(plugin_draw_writer *w, const tf_node *def, const char *shape)
{
    mem_arena *arena = w->graph->arena;
    plugin_draft twin = draft_twin(arena, def);

    draft_input(&twin, shape);
    write_state(w, def, "key", 1, &twin);
    write_state(w, def, "counter", 2, &twin);

    plugin_draft algorithm = draft_beside(arena, def, "algorithm", "Const", &twin);
    draft_scalar(&algorithm, PHILOX);
    draft_finish(&algorithm, w->graph);
    if (plugin_is_seeded(def))
        write_size(w, def);
    VEC_PUSH(arena, w->draws, seeds_of(def));
    return twin;
}

typedef struct {
    bool is_seeded;
    uint64_t key, counter[2];
} generator;

/* How far a seeded counter moves is known only after the run, hence the lock. Any other op starts
 * each run 2^64 blocks after the last, so it needs none. */
struct plugin_generators {
    int count, seeded_count;
    generator *at;
    pthread_mutex_t lock;
    atomic_uint_fast64_t runs;
};

static void release_generators(void *object)
{
    pthread_mutex_destroy(&((plugin_generators *)object)->lock);
}

plugin_generators *plugin_generators_new(mem_arena *arena, wire_bytes seeds, int *input_count,
                                         int *output_count)
{
    plugin_generators *all = MEM_NEW(arena, plugin_generators, 1);

    all->count = (int)(seeds.length / sizeof(plugin_seeds));
    all->at = MEM_NEW(arena, generator, all->count);
    pthread_mutex_init(&all->lock, NULL);
    mem_on_free(arena, release_generators, all);
    for (int i = 0; i < all->count; i++) {
        plugin_seeds own;
        memcpy(&own, (const char *)seeds.data + (size_t)i * sizeof own, sizeof own);

        bool is_seeded = own.seed || own.seed2;
        if (!is_seeded && getentropy(&own, sizeof own) != 0)
            error_raise(SW_INTERNAL, "the system gives no seed for a random op");
        all->at[i] = (generator){is_seeded, own.seed, {0, own.seed2}};
        all->seeded_count += is_seeded;
    }
    *input_count += 2 * all->count;
    *output_count += all->seeded_count;
    return all;
}

static void release_words(void *data, size_t length, void *unused)
{
    free(data);
}

static TF_Tensor *new_words(const uint64_t *words, int64_t count)
{
    size_t bytes = (size_t)count * sizeof *words;
    void *data = aligned_alloc(TENSOR_ALIGNMENT, TENSOR_ALIGNMENT);

    if (!data)
        return NULL;
    memcpy(data, words, bytes);
    return tf.NewTensor(tf_from_dtype(IR_U64), &count, 1, data, bytes, release_words, NULL);
}

bool plugin_generators_start(plugin_generators *generators, TF_Tensor **inputs)
{
    uint64_t run = generators->runs++;

    if (generators->seeded_count)
        pthread_mutex_lock(&generators->lock);
    for (int i = 0; i < generators->count; i++, inputs += 2) {
        generator now = generators->at[i];
        now.counter[1] += now.is_seeded ? 0 : run;
        inputs[0] = new_words(&now.key, 1);
        inputs[1] = new_words(now.counter, 2);
        if (!inputs[0] || !inputs[1])
            return false;
    }
    return true;
}

void plugin_generators_finish(plugin_generators *generators, TF_Tensor *const *outputs)
{
    for (int i = 0; outputs && i < generators->count; i++) {
        generator *own = &generators->at[i];
        if (!own->is_seeded)
            continue;

        uint64_t blocks = *(const uint64_t *)tf.TensorData(*outputs++) * BLOCKS_PER_ELEMENT;
        own->counter[0] += blocks;
        own->counter[1] += own->counter[0] < blocks;
    }
    if (generators->seeded_count)
        pthread_mutex_unlock(&generators->lock);
}
