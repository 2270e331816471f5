#include "import/tensorflow/resources.h"

#include "import/tensorflow/calls.h"
#include "import/tensorflow/twins.h"

#include <string.h>
#include <sys/random.h>

typedef struct {
    tf_store *store;
    tf_sheet *sheet;
    mem_arena *arena;
    const tf_node *node;
    const tf_value *in;
    tf_variable *variable; /* Of the first input. */
    const char *pure;      /* The row's. */
} job;

/* Writes an op with one type attribute. */
#define WRITE(j, op, attr, dtype, ...)                                                             \
    write_typed(j, op, attr, dtype, BASE_COUNT(((tf_value[]){__VA_ARGS__})),                       \
                (tf_value[]){__VA_ARGS__})

static tf_value write_typed(const job *j, const char *op, const char *name, ir_dtype dtype,
                            int count, const tf_value *in)
{
    tf_attr type = tf_type_attr(j->arena, name, dtype);

    return tf_write(j->sheet, op, count, in, 1, &type);
}

/* With the node's attributes, but for those in `dropped`, and with a type in front of them. */
static tf_value write_like(const job *j, const char *op, tf_attr type, const char *dropped,
                           int count, const tf_value *in)
{
    tf_attr *attrs = MEM_NEW(j->arena, tf_attr, j->node->attr_count + 1);
    int kept = 0;

    attrs[kept++] = type;
    for (int i = 0; i < j->node->attr_count; i++)
        if (strcmp(j->node->attrs[i].name, dropped) != 0)
            attrs[kept++] = j->node->attrs[i];
    return tf_write(j->sheet, op, count, in, kept, attrs);
}

static tf_attr variable_type(const job *j, const char *name)
{
    return tf_type_attr(j->arena, name, j->variable->dtype);
}

static ir_dtype type_of(const job *j, const char *attr)
{
    return tf_to_dtype(tf_int(j->node, attr, 0));
}

static tf_value number(const job *j, int32_t value)
{
    return tf_write_constant(j->sheet, IR_I32, 0, 1, &value);
}

/* Variables. */

static tf_variable *variable_named(const job *j, const char *name, ir_dtype dtype, bool is_ref)
{
    mem_arena *arena = j->store->by_name.arena;
    void **slot = map_slot(&j->store->by_name, name, strlen(name));

    if (!*slot) {
        tf_variable made = {mem_format(arena, "%s", name),
                            mem_copy(arena, j->node, sizeof *j->node), dtype, is_ref};
        *slot = mem_copy(arena, &made, sizeof made);
    }

    tf_variable *v = *slot;
    if (v->dtype != dtype || v->is_ref != is_ref)
        error_raise(SW_INVALID_ARGUMENT, "two variables that differ in type are named '%.200s'",
                    name);
    return v;
}

static const char *text_attr(const job *j, const char *name)
{
    const tf_attr *attr = tf_find_attr(j->node, name);

    return attr && attr->kind == TF_ATTR_STRING
               ? mem_string(j->arena, attr->bytes->data, attr->bytes->length)
               : "";
}

static tf_value make_handle(const job *j)
{
    static const char anonymous[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
    const char *name = text_attr(j, "shared_name"), *container = text_attr(j, "container");

    if (!*name || !strcmp(name, anonymous))
        name = mem_format(j->arena, "%s%s", j->node->name, *name ? ":anonymous" : "");
    if (*container && strcmp(container, "localhost") != 0)
        name = mem_format(j->arena, "%s:%s", container, name);
    return (tf_value){
        .variable = variable_named(j, name, type_of(j, "dtype"), !tf_is(j->node, "VarHandleOp"))};
}

static tf_value read_value(const job *j)
{
    return tf_use(j->sheet, j->in[0]);
}

static tf_value pass_handle(const job *j)
{
    return j->in[0];
}

static tf_value read_with(const job *j)
{
    const char *type = j->node->input_count == 1 ? "T" : "Tparams";

    return write_like(j, j->pure, variable_type(j, type), "", j->node->input_count, j->in);
}

static tf_value gather(const job *j)
{
    tf_value in[] = {j->in[0], j->in[1], number(j, (int32_t)tf_int(j->node, "batch_dims", 0))};

    return write_like(j, j->pure, variable_type(j, "Tparams"), "validate_indices", 3, in);
}

static tf_value ask_if_set(const job *j)
{
    bool is_set = j->variable->origin_graph;

    for (const tf_sheet *sheet = j->sheet; sheet; sheet = sheet->block->around)
        is_set |= tf_known_value(sheet, j->variable) != NULL;
    return tf_write_constant(j->sheet, IR_BOOL, 0, 1, &is_set);
}

static tf_value assign(const job *j)
{
    const tf_attr *shape = tf_find_attr(j->variable->node, "shape");
    int64_t dims[IR_MAX_RANK];

    /* Early versions wrote an unknown shape as a scalar's. */
    if (!tf_int(j->node, "validate_shape", j->variable->is_ref) || !shape ||
        shape->kind != TF_ATTR_SHAPE ||
        (tf_is(j->variable->node, "Variable") && !tf_read_shape(*shape->bytes, dims)))
        return j->in[1];
    return tf_write(j->sheet, "EnsureShape", 1, &j->in[1], 2,
                    (tf_attr[]){variable_type(j, "T"), *shape});
}

/* AddN refuses to broadcast, as AssignAdd does. */
static tf_value add(const job *j)
{
    return WRITE(j, "AddN", "T", j->variable->dtype, j->in[0], j->in[1]);
}

static tf_value subtract(const job *j)
{
    ir_dtype dtype = j->variable->dtype;
    tf_value zeros = WRITE(j, "ZerosLike", "T", dtype, j->in[0]);
    tf_value delta = ir_is_float(dtype) ? WRITE(j, "Neg", "T", dtype, j->in[1])
                                        : WRITE(j, "AddN", "T", dtype, zeros, j->in[1]);

    return WRITE(j, ir_is_float(dtype) ? "AddN" : "Sub", "T", dtype, j->in[0], delta);
}

static tf_value update_with(const job *j)
{
    return write_like(j, j->pure, variable_type(j, "T"), "use_locking", j->node->input_count,
                      j->in);
}

/* The indices name rows and have any rank, and the update may be a scalar. */
static tf_value scatter_rows(const job *j)
{
    ir_dtype dtype = j->variable->dtype, index = type_of(j, "Tindices");
    tf_value column = tf_write_constant(j->sheet, IR_I32, 1, 2, (int32_t[]){-1, 1});
    tf_value indices = WRITE(j, "Reshape", "T", index, j->in[1], column);
    tf_value given = WRITE(j, "Gather", "Tparams", dtype, j->in[0], j->in[1]);
    tf_value rows = WRITE(j, "GatherNd", "Tparams", dtype, j->in[0], indices);

    given = WRITE(j, "Shape", "T", dtype, given);
    rows = WRITE(j, "Shape", "T", dtype, rows);

    tf_value updates = WRITE(j, "BroadcastTo", "T", dtype, j->in[2], given);
    updates = WRITE(j, "Reshape", "T", dtype, updates, rows);
    return WRITE(j, j->pure, "T", dtype, j->in[0], indices, updates);
}

/* TensorArrays. The scalar that flows from each op to the next is the list. */

static tf_value element_shape(const job *j)
{
    const tf_attr *attr = tf_find_attr(j->node, "element_shape");
    int64_t dims[IR_MAX_RANK];
    int32_t narrow[IR_MAX_RANK];
    int rank = attr && attr->kind == TF_ATTR_SHAPE ? tf_read_shape(*attr->bytes, dims) : IR_UNKNOWN;

    if (rank < 0 || rank > IR_MAX_RANK)
        return number(j, -1);
    for (int d = 0; d < rank; d++)
        narrow[d] = dims[d] > INT32_MAX ? -1 : (int32_t)dims[d];
    return tf_write_constant(j->sheet, IR_I32, 1, rank, narrow);
}

static tf_value make_array(const job *j)
{
    return WRITE(j, j->pure, "element_dtype", type_of(j, "dtype"), element_shape(j), j->in[0]);
}

static tf_value read_array(const job *j)
{
    return WRITE(j, j->pure, "element_dtype", type_of(j, "dtype"), j->in[2], j->in[1],
                 element_shape(j));
}

static tf_value write_array(const job *j)
{
    tf_attr grows = tf_number_attr(j->arena, "resize_if_index_out_of_bounds", TF_ATTR_BOOL,
                                   tf_int(j->in[0].array, "dynamic_size", false));

    return tf_write(j->sheet, j->pure, 3, (tf_value[]){j->in[3], j->in[1], j->in[2]}, 1, &grows);
}

static tf_value scatter_array(const job *j)
{
    return tf_write(j->sheet, j->pure, 3, (tf_value[]){j->in[3], j->in[2], j->in[1]}, 0, NULL);
}

static tf_value measure_array(const job *j)
{
    return tf_write(j->sheet, j->pure, 1, &j->in[1], 0, NULL);
}

typedef enum { MAKES_VARIABLE, READS, WRITES, MAKES_ARRAY, TAKES_ARRAY } role;

typedef struct {
    const char *op, *ref_op; /* On a handle, and on a ref. */
    role role;
    int inputs;
    tf_value (*write)(const job *j); /* The output; for WRITES, the variable's new value. */
    const char *pure;
} row;

/* clang-format off */
#define SCATTER(name)                                                                              \
    {"ResourceScatter" name,   "Scatter" name,   WRITES, 3, scatter_rows, "TensorScatter" name},   \
    {"ResourceScatterNd" name, "ScatterNd" name, WRITES, 3, update_with,  "TensorScatter" name}

static const row rows[] = {
    {"VarHandleOp",         "VariableV2",            MAKES_VARIABLE, 0, make_handle},
    {"",                    "Variable",              MAKES_VARIABLE, 0, make_handle},
    {"ReadVariableOp",      "",                      READS,  1, read_value},
    {"DisableCopyOnRead",   "",                      READS,  1, pass_handle},
    {"VarIsInitializedOp",  "IsVariableInitialized", READS,  1, ask_if_set},
    {"VariableShape",       "",                      READS,  1, read_with, "Shape"},
    {"ResourceGatherNd",    "",                      READS,  2, read_with, "GatherNd"},
    {"ResourceGather",      "",                      READS,  2, gather,    "GatherV2"},
    {"AssignVariableOp",    "Assign",                WRITES, 2, assign},
    {"AssignAddVariableOp", "AssignAdd",             WRITES, 2, add},
    {"AssignSubVariableOp", "AssignSub",             WRITES, 2, subtract},
    {"ResourceStridedSliceAssign", "StridedSliceAssign", WRITES, 5, update_with,
     "TensorStridedSliceUpdate"},
    SCATTER("Update"), SCATTER("Add"), SCATTER("Sub"), SCATTER("Min"), SCATTER("Max"),

    {"TensorArrayV3",        "", MAKES_ARRAY, 1, make_array,    "TensorListReserve"},
    {"TensorArrayReadV3",    "", TAKES_ARRAY, 3, read_array,    "TensorListGetItem"},
    {"TensorArrayGatherV3",  "", TAKES_ARRAY, 3, read_array,    "TensorListGather"},
    {"TensorArrayWriteV3",   "", TAKES_ARRAY, 4, write_array,   "TensorListSetItem"},
    {"TensorArrayScatterV3", "", TAKES_ARRAY, 4, scatter_array, "TensorListScatterIntoExistingList"},
    {"TensorArraySizeV3",    "", TAKES_ARRAY, 2, measure_array, "TensorListLength"},
    {"TensorArrayCloseV3",   "", TAKES_ARRAY, 1, pass_handle},
};
/* clang-format on */

static const row *row_of(const tf_node *node)
{
    for (const row *r = rows; *node->op && r < rows + BASE_COUNT(rows); r++)
        if ((tf_is(node, r->op) || tf_is(node, r->ref_op)) && node->input_count == r->inputs)
            return r;
    return NULL;
}

/* How many of its first inputs an optimizer's op updates. */
static int variables_updated(const tf_node *node)
{
    const tf_row *found =
        strstr(node->op, "Apply") ? tf_find_row(node->op, strlen(node->op)) : NULL;

    return found && found->variables <= node->input_count ? (int)found->variables : 0;
}

bool tf_changes_state(const tf_node *node)
{
    const row *r = row_of(node);

    return (r && r->role == WRITES) || variables_updated(node) || tf_twin_of(node);
}

static bool update_variables(const job *j, int count)
{
    for (int i = 0; i < count; i++)
        if (!j->in[i].variable)
            return false;

    tf_attr mark = tf_number_attr(j->arena, TF_ON_VALUES, TF_ATTR_BOOL, true);
    tf_value value = write_like(j, j->node->op, mark, "", j->node->input_count, j->in);
    for (; value.edge.port < count; value.edge.port++)
        tf_assign(j->sheet, j->in[value.edge.port].variable, value);
    return true;
}

/* A draw is its stateless twin, and a variable counts the blocks that it has used. */
static tf_value draw(const job *j)
{
    static const uint64_t none[2], step[] = {TF_BLOCKS_PER_ELEMENT, 0};
    const tf_node *node = j->node;
    uint64_t seeds[] = {(uint64_t)tf_int(node, "seed", 0), (uint64_t)tf_int(node, "seed2", 0)};
    const char *name =
        mem_format(j->arena, "%s:counter_%d", node->name, j->sheet->block->pad->draws++);
    tf_value counter = {.variable = variable_named(j, name, IR_U64, false)};
    ir_dtype dtype = type_of(j, node->input_count > 1 ? "Tout" : "dtype");

    counter.variable->initial = (ir_tensor){IR_U64, 1, {2}, (void *)none};
    if (!seeds[0] && !seeds[1] && getrandom(seeds, sizeof seeds, 0) != sizeof seeds)
        error_raise(SW_IO_ERROR, "%s: the system gives no random seed", node->name);

    tf_value high = tf_write_constant(j->sheet, IR_U64, 1, 2, (uint64_t[]){0, seeds[1]});
    tf_value in[6] = {j->in[0], tf_write_constant(j->sheet, IR_U64, 1, 1, seeds)};
    in[2] = WRITE(j, "AddN", "T", IR_U64, counter, high);
    in[3] = number(j, TF_PHILOX);
    for (int i = 1; i < node->input_count; i++)
        in[3 + i] = j->in[i];

    tf_value drawn = write_typed(j, tf_twin_of(node), "dtype", dtype, 3 + node->input_count, in);
    tf_attr types[] = {
        tf_type_attr(j->arena, "T", dtype), tf_type_attr(j->arena, "out_type", IR_I64),
        tf_type_attr(j->arena, "SrcT", IR_I64), tf_type_attr(j->arena, "DstT", IR_U64)};
    tf_value used = tf_write(j->sheet, "Size", 1, &drawn, 2, types);
    used = tf_write(j->sheet, "Cast", 1, &used, 2, types + 2);
    used = WRITE(j, "Mul", "T", IR_U64, used, tf_write_constant(j->sheet, IR_U64, 1, 2, step));
    tf_assign(j->sheet, counter.variable, WRITE(j, "AddN", "T", IR_U64, counter, used));
    return drawn;
}

static bool can_write(const job *j, role kind)
{
    if (kind == MAKES_VARIABLE || kind == MAKES_ARRAY)
        return type_of(j, "dtype") != IR_NONE;
    return kind == TAKES_ARRAY ? j->in[0].array != NULL : j->variable != NULL;
}

bool tf_write_stateful(tf_store *store, tf_sheet *sheet, const tf_node *node, const tf_value *in,
                       tf_values *outputs)
{
    const row *r = row_of(node);
    job j = {store,
             sheet,
             sheet->block->pad->arena,
             node,
             in,
             node->input_count ? in[0].variable : NULL,
             r ? r->pure : NULL};
    tf_value value;

    if (r && can_write(&j, r->role)) {
        value = r->write(&j);
        if (r->role == MAKES_ARRAY)
            VEC_PUSH(j.arena, outputs, (tf_value){.array = node});
        if (r->role == WRITES) {
            tf_assign(sheet, j.variable, value);
            value = in[0];
        }
    } else if (variables_updated(node) && update_variables(&j, variables_updated(node))) {
        value = in[0];
    } else if (tf_twin_of(node) && (node->input_count == 1 || node->input_count == 3)) {
        value = draw(&j);
    } else {
        return false;
    }
    VEC_PUSH(j.arena, outputs, value);
    return true;
}
