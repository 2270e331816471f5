#include "plugin/draws.h"

#include "import/tensorflow/marks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { TENSOR_ALIGNMENT = 64 };

plugin_seeds plugin_seeds_of(const tf_node *def)
{
    return (plugin_seeds){(uint64_t)tf_int(def, "seed", 0), (uint64_t)tf_int(def, "seed2", 0)};
}

bool plugin_is_draw(const tf_node *def)
{
    return tf_twin_of(def) != NULL;
}

static bool are_set(plugin_seeds seeds)
{
    return seeds.seed || seeds.seed2;
}

static bool read_carried(const tf_node *def, size_t i, plugin_carried_draw *draw)
{
    const tf_attr *attr = tf_find_attr(def, PLUGIN_CARRIED_DRAWS);

    if (!attr || !attr->bytes || attr->bytes->length / sizeof *draw <= i)
        return false;
    memcpy(draw, (const char *)attr->bytes->data + i * sizeof *draw, sizeof *draw);
    return true;
}

bool plugin_has_draws(const tf_node *def)
{
    return plugin_is_draw(def) || tf_find_attr(def, PLUGIN_CARRIED_DRAWS);
}

bool plugin_has_seeds(const tf_node *def)
{
    plugin_carried_draw draw;

    for (size_t i = 0; read_carried(def, i, &draw); i++)
        if (are_set(draw.seeds))
            return true;
    return plugin_is_draw(def) && are_set(plugin_seeds_of(def));
}

plugin_draft plugin_draft_twin(mem_arena *arena, const tf_node *def)
{
    plugin_draft draft = draft_new(arena, def->name, tf_twin_of(def), NULL);

    draft_number(&draft, "dtype", TF_VALUE_TYPE, tf_int(def, "dtype", tf_int(def, "Tout", 0)));
    draft_number(&draft, "Tshape", TF_VALUE_TYPE, tf_int(def, "T", 0));
    for (int i = 0; i < def->attr_count; i++)
        if (tf_is_mark(&def->attrs[i]))
            draft_copy(&draft, &def->attrs[i]);
    return draft;
}

/* A session has one counter for an op, whatever is fetched; but its clusters differ by fetch. */
bool plugin_supports_draw(const plugin_survey *s, const tf_node *def, tf_support *support)
{
    mem_text fields = plugin_draft_twin(s->arena, def).fields;
    tf_node twin = tf_read_node(s->arena, (wire_bytes){fields.data, fields.length});
    const char *reason;

    return def->input_count > 0 && (s->is_function || !plugin_has_seeds(def)) &&
           tf_supports(s->arena, s->graph, &twin, support, &reason);
}

/* Returns its name. */
static const char *write_state(plugin_draw_writer *w, int64_t length)
{
    const char *name = mem_format(w->graph->arena, "spotweld_input_%d", w->next_input);
    plugin_draft draft = draft_new(w->graph->arena, name, "_Arg", NULL);

    draft_number(&draft, "T", TF_VALUE_TYPE, tf_from_dtype(IR_U64));
    draft_number(&draft, "index", TF_VALUE_INT, w->next_input++);
    draft_shapes(&draft, "_output_shapes", 1, &length);
    draft_finish(&draft, w->graph);
    return name;
}

static void write_output(plugin_draw_writer *w, const char *tensor, ir_dtype dtype)
{
    const char *name = mem_format(w->graph->arena, "spotweld_output_%d", w->next_output);
    plugin_draft draft = draft_new(w->graph->arena, name, "_Retval", NULL);

    draft_input(&draft, tensor);
    draft_number(&draft, "T", TF_VALUE_TYPE, tf_from_dtype(dtype));
    draft_number(&draft, "index", TF_VALUE_INT, w->next_output++);
    draft_finish(&draft, w->graph);
}

static void write_size(plugin_draw_writer *w, const tf_node *def)
{
    const char *name = mem_format(w->graph->arena, "%s/spotweld_size", def->name);
    plugin_draft size = draft_new(w->graph->arena, name, "Size", NULL);

    draft_input(&size, def->name);
    draft_number(&size, "T", TF_VALUE_TYPE, tf_int(def, "dtype", tf_int(def, "Tout", 0)));
    draft_number(&size, "out_type", TF_VALUE_TYPE, tf_from_dtype(IR_I64));
    draft_finish(&size, w->graph);
    write_output(w, name, IR_I64);
}

plugin_draft plugin_start_draw(plugin_draw_writer *w, const tf_node *def, const char *shape)
{
    mem_arena *arena = w->graph->arena;
    const char *name = mem_format(arena, "%s/spotweld_algorithm", def->name);
    plugin_draft twin = plugin_draft_twin(arena, def),
                 algorithm = draft_new(arena, name, "Const", NULL);

    draft_input(&twin, shape);
    draft_input(&twin, write_state(w, 1));
    draft_input(&twin, write_state(w, 2));
    draft_input(&twin, name);
    draft_constant(&algorithm, &(ir_tensor){IR_I32, .data = &(int32_t){TF_PHILOX}});
    draft_finish(&algorithm, w->graph);
    if (plugin_has_seeds(def))
        write_size(w, def);
    VEC_PUSH(arena, w->draws, plugin_seeds_of(def));
    return twin;
}

void plugin_feed_draws(plugin_draw_writer *w, const tf_node *def, const char **inputs)
{
    plugin_carried_draw draw;

    for (size_t i = 0; read_carried(def, i, &draw); i++) {
        ERROR_ASSERT(draw.key >= 0 && draw.key < def->input_count);
        ERROR_ASSERT(draw.counter >= 0 && draw.counter < def->input_count);
        inputs[draw.key] = write_state(w, 1);
        inputs[draw.counter] = write_state(w, 2);
        if (are_set(draw.seeds))
            write_output(w, draft_tensor(w->graph->arena, def->name, (int)draw.output), IR_U64);
        draw.seeds.is_carried = true;
        VEC_PUSH(w->graph->arena, w->draws, draw.seeds);
    }
}

typedef struct {
    bool is_seeded, is_carried;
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

        bool is_seeded = are_set(own), is_carried = own.is_carried;
        if (!is_seeded && getentropy(&own, sizeof own) != 0)
            error_raise(SW_INTERNAL, "the system gives no seed for a random op");
        all->at[i] = (generator){is_seeded, is_carried, own.seed, {0, own.seed2}};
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

        uint64_t word = *(const uint64_t *)tf.TensorData(*outputs++);
        uint64_t blocks = own->is_carried ? word - own->counter[0] : word * TF_BLOCKS_PER_ELEMENT;
        own->counter[0] += blocks;
        own->counter[1] += own->counter[0] < blocks;
    }
    if (generators->seeded_count)
        pthread_mutex_unlock(&generators->lock);
}
