#include "import/tensorflow/marks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define SCOPE "spotweld_scope."
#define REGION "_recompute_region"
#define TELLS_GRADIENTS "_spotweld_tells_gradients"

static const struct {
    const char *attr;
    unsigned mark;
} scopes[] = {
    {"_keep_dtype", IR_KEEP_DTYPE},
    {"_recompute", IR_RECOMPUTE},
    {"_backward", IR_BACKWARD},
    {"_optimizer", IR_OPTIMIZER},
    {"_disable_autofuse_scope", IR_UNFUSED},
    {"_without_npu_compile", TF_STAYS_OUTSIDE},
};

/* Of a name, between slashes; or of such a part, between dots. */
static wire_bytes first_piece(const char *text, const char *separators)
{
    return (wire_bytes){text, strcspn(text, separators)};
}

static wire_bytes last_part(const char *name)
{
    const char *slash = strrchr(name, '/');

    return first_piece(slash ? slash + 1 : name, "");
}

static bool starts(wire_bytes piece, const char *prefix)
{
    return piece.length >= strlen(prefix) && !memcmp(piece.data, prefix, strlen(prefix));
}

static bool equals(wire_bytes piece, const char *word)
{
    return piece.length == strlen(word) && starts(piece, word);
}

/* TensorFlow tells equal names apart by a suffix: "gradients_2". */
static bool is_numbered(wire_bytes part, const char *word)
{
    size_t length = strlen(word);

    return starts(part, word) && length + strspn(part.data + length, "_0123456789") == part.length;
}

static bool is_call(wire_bytes part)
{
    return is_numbered(part, "PartitionedCall") || is_numbered(part, "StatefulPartitionedCall");
}

/* If that part of the name is a call, its whole path goes into the hash. */
static uint64_t add_call(uint64_t calls, const char *name, wire_bytes part)
{
    return is_call(part) ? map_hash(name, (size_t)(part.data - name) + part.length, calls) : calls;
}

static unsigned mark_named(wire_bytes word)
{
    for (int i = 0; i < BASE_COUNT(scopes); i++)
        if (equals(word, scopes[i].attr))
            return scopes[i].mark;
    return 0;
}

/* A function that is called twice has its regions twice. `calls` is 0, or a hash of the path. */
static int region_in(uint64_t calls, int64_t number)
{
    if (!calls && number >= 0 && number <= INT_MAX)
        return (int)number;
    return number ? (int)(map_hash(&number, sizeof number, calls) % INT_MAX) + 1 : 0;
}

static void read_scope(ir_origin *origin, const char *part, uint64_t calls)
{
    ir_origin read = {0};
    const char *at = part + strlen(SCOPE) - 1;

    while (*at == '.') {
        wire_bytes word = first_piece(at + 1, "./");
        read.marks |= mark_named(word);
        if (starts(word, REGION "-"))
            read.region = region_in(calls, strtoll(word.data + strlen(REGION "-"), NULL, 10));
        at = word.data + word.length;
    }

    /* A gradient's name holds that of its forward node, whose other marks it does not share. */
    if (*at && !is_call(first_piece(at + 1, "/")))
        read = (ir_origin){.marks = read.marks & IR_KEEP_DTYPE};
    origin->marks |= read.marks;
    origin->region = read.region ? read.region : origin->region;
}

static ir_origin read_marks(const tf_node *node, ir_origin origin, uint64_t calls)
{
    wire_bytes part = first_piece(node->name, "/");

    for (; part.data[part.length]; part = first_piece(part.data + part.length + 1, "/")) {
        if (equals(part, "gradient_tape") || is_numbered(part, "gradients"))
            origin.marks |= IR_BACKWARD;
        else if (is_numbered(part, "NpuRecompute") && !(origin.marks & IR_BACKWARD))
            origin.marks |= IR_RECOMPUTE; /* The Ascend adapter for TensorFlow 1 marks by name. */
        else if (starts(part, SCOPE))
            read_scope(&origin, part.data, calls);
        else
            calls = add_call(calls, node->name, part);
    }
    for (int i = 0; i < BASE_COUNT(scopes); i++)
        origin.marks |= tf_int(node, scopes[i].attr, 0) ? scopes[i].mark : 0;
    if (tf_int(node, REGION, 0))
        origin.region = region_in(calls, tf_int(node, REGION, 0));
    origin.region = origin.marks & IR_RECOMPUTE ? origin.region : 0;
    return origin;
}

bool tf_is_mark(const tf_attr *attr)
{
    return !strcmp(attr->name, REGION) || !strcmp(attr->name, TELLS_GRADIENTS) ||
           mark_named(first_piece(attr->name, ""));
}

unsigned tf_marks(const tf_node *node)
{
    return read_marks(node, (ir_origin){0}, 0).marks;
}

/* A tape sums the gradients of a value outside its name scope. */
static void mark_sums(const tf_graph *graph, ir_origin *origins)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < graph->nodes.count; i++) {
            const tf_node *node = &graph->nodes.at[i];
            if (origins[i].marks & (IR_BACKWARD | IR_OPTIMIZER) || strcmp(node->op, "AddN") != 0)
                continue;

            bool sums_gradients = node->input_count > 0;
            for (int k = 0; k < node->input_count; k++)
                sums_gradients &= !!(origins[node->in[k].node].marks & IR_BACKWARD);
            origins[i].marks |= sums_gradients ? IR_BACKWARD : 0;
            changed |= sums_gradients;
        }
    }
}

/* In a graph that was traced without Spotweld, no gradient says that its forward node is kept. It
 * is taken for one if it reads an operand of such a node. */
static void guess_kept_gradients(mem_arena *arena, const tf_graph *graph, ir_origin *origins)
{
    bool *is_operand = MEM_NEW(arena, bool, graph->nodes.count);

    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_node *node = &graph->nodes.at[i];
        if (origins[i].marks & IR_KEEP_DTYPE && origins[i].marks & IR_BACKWARD)
            return;

        bool is_foreign = tf_int(node, "_keep_dtype", 0) && !tf_int(node, TELLS_GRADIENTS, 0);
        for (int k = 0; is_foreign && k < node->input_count; k++)
            is_operand[node->in[k].node] = true;
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_node *node = &graph->nodes.at[i];
        for (int k = 0; origins[i].marks & IR_BACKWARD && k < node->input_count; k++)
            origins[i].marks |= is_operand[node->in[k].node] ? IR_KEEP_DTYPE : 0;
    }
}

const ir_origin *tf_find_origins(mem_arena *arena, const tf_graph *graph, ir_origin caller)
{
    ir_origin *origins = MEM_NEW(arena, ir_origin, graph->nodes.count);
    uint64_t calls = caller.name ? add_call(0, caller.name, last_part(caller.name)) : 0;

    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_node *node = &graph->nodes.at[i];
        origins[i] = read_marks(node, caller, calls);
        origins[i].name = mem_string(arena, node->name, strlen(node->name));
        origins[i].marks &= ~(unsigned)TF_STAYS_OUTSIDE;
    }
    mark_sums(graph, origins);
    guess_kept_gradients(arena, graph, origins);
    return origins;
}
