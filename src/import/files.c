/* A model's files, and the weights in them. */
#include "base/files.h"

#include "import/model.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A smaller weight is copied, so that it is aligned and keeps no page of its file in memory. */
enum { SMALLEST_WEIGHT_IN_PLACE = 16 * 1024 };

/* Elsewhere, a load from an odd address may trap. */
#if defined(__x86_64__) || defined(__aarch64__)
enum { READS_UNALIGNED = 1 };
#else
enum { READS_UNALIGNED = 0 };
#endif

struct import_files {
    map by_real_path;
};

static wire_bytes read_once(const import_source *source, const char *real_path, const char *name)
{
    map *known = &source->files->by_real_path;
    const wire_bytes *found = map_get(known, real_path, strlen(real_path));

    if (found)
        return *found;

    files_contents contents = files_read(source->context->lasting, real_path, name);
    wire_bytes bytes = {contents.data, contents.length};
    void *kept = mem_copy(source->temporary, &bytes, sizeof bytes);
    *map_slot(known, real_path, strlen(real_path)) = kept;
    return bytes;
}

static const char *resolve(mem_arena *arena, const char *path)
{
    char *real = mem_alloc(arena, PATH_MAX, 1);

    if (!realpath(path, real))
        files_fail(path);
    return real;
}

static const char *join(mem_arena *arena, const char *folder, const char *name)
{
    return mem_format(arena, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

static const char *folder_of(mem_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? mem_string(arena, path, (size_t)(slash - path) + (slash == path)) : ".";
}

static const char *main_file_in(mem_arena *arena, const char *folder)
{
    static const struct {
        const char *file, *meaning;
    } others[] = {
        {"saved_model.pbtxt", "it is a SavedModel as text: save it again in the binary form"},
        {"model.weights.h5", "it seems to be a Keras model: load it, and call model.export()"},
        {"checkpoint", "it seems to be a checkpoint, which has weights but no graph: restore it, "
                       "and call tf.saved_model.save()"},
        {"model.onnx", "name the file model.onnx in it"},
        {"onnx/model.onnx", "name the file onnx/model.onnx in it"},
        {"1/saved_model.pb", "name the folder of one of its versions, such as 1"},
    };
    const char *path = join(arena, folder, "saved_model.pb");
    struct stat status;

    if (lstat(path, &status) == 0 || errno != ENOENT)
        return path;
    for (int i = 0; i < BASE_COUNT(others); i++)
        if (access(join(arena, folder, others[i].file), F_OK) == 0)
            error_raise(SW_INVALID_ARGUMENT, "%s: the folder has no saved_model.pb; %s", folder,
                        others[i].meaning);
    error_raise(SW_INVALID_ARGUMENT, "%s: the folder has no saved_model.pb", folder);
}

void import_open(import_source *source, const char *path)
{
    mem_arena *arena = source->context->lasting;
    struct stat status;

    if (stat(path, &status) != 0)
        files_fail(*path ? path : "''");
    if (S_ISFIFO(status.st_mode)) /* One without a name, as /dev/stdin may be, has no real path. */
        error_raise(SW_IO_ERROR, "%s: it is not a regular file", path);
    source->name =
        S_ISDIR(status.st_mode) ? main_file_in(arena, path) : mem_format(arena, "%s", path);
    source->folder = folder_of(arena, source->name);
    source->files = MEM_NEW(source->temporary, struct import_files, 1);
    source->files->by_real_path.arena = source->temporary;
    source->bytes = read_once(source, resolve(source->temporary, source->name), source->name);
}

static bool lies_in(const char *real_path, const char *real_folder)
{
    size_t length = strlen(real_folder);

    return strncmp(real_path, real_folder, length) == 0 &&
           (real_path[length] == '/' || !real_path[length] || length == 1);
}

/* Judged without a look at the disk, so that a model cannot learn which files exist. */
static bool climbs_out(const char *path)
{
    int depth = *path == '/' ? -1 : 0;

    for (; *path && depth >= 0; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        depth += strncmp(path, "..", length) == 0 ? 1 - (int)length : 1;
        path += length;
    }
    return depth < 0;
}

wire_bytes import_map(const import_source *source, const char *relative_path)
{
    if (!source->folder)
        error_raise(SW_INVALID_ARGUMENT, "it needs the file '%.200s', so load it by its path",
                    relative_path);
    if (climbs_out(relative_path))
        error_raise(SW_INVALID_ARGUMENT, "its file '%.200s' lies outside the model's folder",
                    relative_path);

    mem_arena *arena = source->temporary;
    const char *path = join(arena, source->folder, relative_path), *real = resolve(arena, path);

    /* A download cache makes all of a model's files links into one other folder. */
    if (!lies_in(real, resolve(arena, source->folder)) &&
        strcmp(folder_of(arena, real), folder_of(arena, resolve(arena, source->name))) != 0)
        error_raise(SW_INVALID_ARGUMENT, "%s: it links to a file outside the model's folder", path);
    return read_once(source, real, path);
}

static bool are_flags(wire_bytes bytes)
{
    uint8_t all = 0;

    for (size_t i = 0; i < bytes.length; i++)
        all |= (uint8_t)bytes.data[i];
    return all <= 1;
}

ir_tensor import_weight(const import_source *source, const char *what, const ir_tensor *header,
                        wire_bytes bytes)
{
    ir_tensor tensor = *header;
    int64_t size = ir_dtype_size(tensor.dtype), wanted = size;

    ERROR_ASSERT(tensor.dtype < IR_NONE && tensor.rank >= 0 && tensor.rank <= IR_MAX_RANK);
    for (int d = 0; d < tensor.rank; d++)
        if (tensor.dim[d] < 0 || __builtin_mul_overflow(wanted, tensor.dim[d], &wanted))
            error_raise(SW_INVALID_ARGUMENT, "%s has an impossible shape", what);
    if ((uint64_t)wanted != bytes.length)
        error_raise(SW_INVALID_ARGUMENT, "%s has %zu bytes, but its shape takes %" PRId64, what,
                    bytes.length, wanted);

    bool is_readable = READS_UNALIGNED || (uintptr_t)bytes.data % (uintptr_t)size == 0;
    if (bytes.length >= SMALLEST_WEIGHT_IN_PLACE && is_readable &&
        (tensor.dtype != IR_BOOL || are_flags(bytes))) {
        tensor.data = (void *)bytes.data;
        return tensor;
    }

    uint8_t *copy = tensor.data = mem_copy(source->context->lasting, bytes.data, bytes.length);
    for (size_t i = 0; tensor.dtype == IR_BOOL && i < bytes.length; i++)
        copy[i] = copy[i] != 0;
    return tensor;
}

void import_done_with(wire_bytes bytes)
{
    files_drop_pages(bytes.data, bytes.length);
}
