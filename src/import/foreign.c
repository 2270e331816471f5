#include "import/foreign.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

enum { SEARCHED = 64 * 1024, SAMPLED = 256 };

/* Places of a signature, besides offsets from the start. */
enum { AS_TEXT = -1, AT_END = -2 };

#define SEEMS "it seems to be "
#define FROM_KERAS ": load it in Keras, and call model.export(folder) for a SavedModel"
#define FROM_TORCH ": load it in PyTorch, and call torch.onnx.export()"
#define NO_GRAPH ", which has weights but no graph"
#define ORIGINAL ": use the model that it was converted from"
#define USE_FOLDER ": use a SavedModel's folder"
#define UNPACK ": unpack it first"
#define WEB_PAGE SEEMS "an HTML page: download the raw file, not the page that shows it"
#define AS_BINARY " as text: save it again in the binary form"
#define BYTES(text)                                                                                \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

/* clang-format off */
static const struct {
    int place;
    wire_bytes signature;
    const char *description;
    const char *mention; /* If not NULL, this must stand near the start or the end too. */
} kinds[] = {
    {AS_TEXT, BYTES("version https://git-lfs"),
              SEEMS "a Git LFS pointer: run 'git lfs pull' to fetch the model"},
    {AS_TEXT, BYTES("/annex/objects/"),
              SEEMS "a git-annex pointer: run 'git annex get' to fetch the model"},
    {AS_TEXT, BYTES("<!doctype html"),  WEB_PAGE},
    {AS_TEXT, BYTES("<"),               WEB_PAGE, "</html>"},
    {AS_TEXT, BYTES("<html"),           WEB_PAGE},
    {AS_TEXT, BYTES("<"),               SEEMS "an OpenVINO model" ORIGINAL, "<layers>"},
    {AS_TEXT, BYTES("<?xml"),           SEEMS "XML, not a model"},
    {AS_TEXT, BYTES("node {"),          SEEMS "a TensorFlow graph" AS_BINARY},
    {AS_TEXT, BYTES("saved_model_schema_version"), SEEMS "a SavedModel" AS_BINARY},
    {AS_TEXT, BYTES("ir_version"),      SEEMS "an ONNX model" AS_BINARY},
    {AS_TEXT, BYTES("{"),               SEEMS "JSON, not a model"},
    {0,       BYTES("PK\3\4"),          SEEMS "a .keras archive" FROM_KERAS, "model.weights."},
    {0,       BYTES("PK\3\4"),          SEEMS "a PyTorch archive" FROM_TORCH, "/data.pkl"},
    {0,       BYTES("PK\3\4"),          SEEMS "NumPy's .npz archive, not a model", ".npy"},
    {0,       BYTES("PK\3\4"),          SEEMS "a ZIP archive" UNPACK},
    {0,       BYTES("\211HDF\r\n"),     SEEMS "an HDF5 (.h5) archive" FROM_KERAS},
    {0,       BYTES("\037\213"),        SEEMS "compressed by gzip" UNPACK},
    {0,       BYTES("\3757zXZ"),        SEEMS "compressed by xz" UNPACK},
    {0,       BYTES("\050\265\057\375"), SEEMS "compressed by zstd" UNPACK},
    {0,       BYTES("\223NUMPY"),       SEEMS "a NumPy array, not a model"},
    {0,       BYTES("\200\2"),          SEEMS "a PyTorch pickle" FROM_TORCH, "torch"},
    {0,       BYTES("\200"),            SEEMS "a Python pickle: load it, and export it to ONNX"},
    {0,       BYTES("GGUF"),            SEEMS "a GGUF file" NO_GRAPH ORIGINAL},
    {4,       BYTES("TFL3"),            SEEMS "a TensorFlow Lite model" ORIGINAL},
    {4,       BYTES("ORTM"),            SEEMS "in ONNX Runtime's own format" ORIGINAL},
    {4,       BYTES("\0\0\0\0{\""),     SEEMS "a safetensors file" NO_GRAPH FROM_TORCH},
    {257,     BYTES("ustar\0" "00"),    SEEMS "a tar archive" UNPACK},
    {257,     BYTES("ustar  \0"),       SEEMS "a tar archive" UNPACK},
    {AT_END,  BYTES("\x57\xfb\x80\x8b\x24\x75\x47\xdb"),
              SEEMS "the index of a TensorFlow checkpoint" NO_GRAPH USE_FOLDER},
};

/* Files that lie beside a model, and have no signature. */
static const struct {
    const char *pattern, *description;
} companions[] = {
    {"*.meta",             SEEMS "the graph of a TensorFlow 1 checkpoint: restore it, and call "
                           "tf.compat.v1.saved_model.simple_save()"},
    {"*.data-*-of-?????",  SEEMS "the data of a TensorFlow checkpoint" NO_GRAPH USE_FOLDER},
    {"*keras_metadata.pb", SEEMS "only a part of a model" USE_FOLDER},
    {"*fingerprint.pb",    SEEMS "only a part of a model" USE_FOLDER},
    {"*.onnx?data",        SEEMS "the external data of an ONNX model: name the .onnx file"},
};
/* clang-format on */

bool import_is_text(wire_bytes bytes)
{
    for (size_t i = 0; i < bytes.length && i < SAMPLED; i++)
        if ((uint8_t)bytes.data[i] < ' ' && !isspace(bytes.data[i]))
            return false;
    return true;
}

static bool starts_as_text(wire_bytes bytes, wire_bytes words)
{
    static const char blanks[] = " \t\r\n\xef\xbb\xbf"; /* With the byte order mark. */
    size_t at = 0;

    if (!import_is_text(bytes))
        return false;
    while (at < bytes.length && at < SAMPLED && memchr(blanks, bytes.data[at], sizeof blanks - 1))
        at++;
    return bytes.length - at >= words.length &&
           strncasecmp(bytes.data + at, words.data, words.length) == 0;
}

static bool has_signature(wire_bytes bytes, int place, wire_bytes signature)
{
    if (bytes.length < signature.length)
        return false;
    if (place == AS_TEXT)
        return starts_as_text(bytes, signature);

    size_t last = bytes.length - signature.length, at = place == AT_END ? last : (size_t)place;
    return at <= last && memcmp(bytes.data + at, signature.data, signature.length) == 0;
}

static bool mentions(wire_bytes bytes, const char *word)
{
    size_t length = bytes.length < SEARCHED ? bytes.length : SEARCHED;

    return memmem(bytes.data, length, word, strlen(word)) ||
           memmem(bytes.data + bytes.length - length, length, word, strlen(word));
}

const char *import_describe_foreign(wire_bytes bytes)
{
    if (!bytes.length)
        return "it is empty";
    for (int i = 0; i < BASE_COUNT(kinds); i++)
        if (has_signature(bytes, kinds[i].place, kinds[i].signature) &&
            (!kinds[i].mention || mentions(bytes, kinds[i].mention)))
            return kinds[i].description;
    return NULL;
}

const char *import_describe_stand_in(wire_bytes bytes)
{
    return import_is_text(bytes) ? import_describe_foreign(bytes) : NULL;
}

const char *import_describe_by_name(const char *path)
{
    for (int i = 0; i < BASE_COUNT(companions); i++)
        if (fnmatch(companions[i].pattern, path, 0) == 0)
            return companions[i].description;
    return NULL;
}
