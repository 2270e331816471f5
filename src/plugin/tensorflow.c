#include "plugin/tensorflow.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

plugin_api tf;
plugin_in_place_api tf_in_place;

#define FUNCTION(name)                                                                             \
    {                                                                                              \
        "TF_" #name, offsetof(plugin_api, name)                                                    \
    }

static const struct {
    const char *name;
    size_t offset;
} functions[] = {
    FUNCTION(NewStatus),
    FUNCTION(DeleteStatus),
    FUNCTION(SetStatus),
    FUNCTION(GetCode),
    FUNCTION(Message),
    FUNCTION(NewBuffer),
    FUNCTION(DeleteBuffer),
    FUNCTION(NewTensor),
    FUNCTION(DeleteTensor),
    FUNCTION(NumDims),
    FUNCTION(Dim),
    FUNCTION(TensorData),
    FUNCTION(NewOpDefinitionBuilder),
    FUNCTION(OpDefinitionBuilderAddAttr),
    FUNCTION(OpDefinitionBuilderAddInput),
    FUNCTION(OpDefinitionBuilderAddOutput),
    FUNCTION(OpDefinitionBuilderSetIsStateful),
    FUNCTION(OpDefinitionBuilderSetShapeInferenceFunction),
    FUNCTION(ShapeInferenceContextSetUnknownShape),
    FUNCTION(RegisterOpDefinition),
    FUNCTION(NewKernelBuilder),
    FUNCTION(RegisterKernelBuilder),
    FUNCTION(OpKernelConstruction_GetNodeDef),
    FUNCTION(OpKernelConstruction_Failure),
    FUNCTION(OpKernelContext_Failure),
    FUNCTION(GetInput),
    FUNCTION(SetOutput),
    FUNCTION(StepId),
    FUNCTION(GetSerializedConfigProto),
    FUNCTION(NewGraphProperties),
    FUNCTION(DeleteGraphProperties),
    FUNCTION(InferStatically),
    FUNCTION(GetOutputPropertiesListSize),
    FUNCTION(GetOutputPropertiesList),
    FUNCTION(NewFunctionLibraryDefinition),
    FUNCTION(DeleteFunctionLibraryDefinition),
    FUNCTION(LookUpOpDef),
    FUNCTION(NewGraph),
    FUNCTION(DeleteGraph),
    FUNCTION(NewImportGraphDefOptions),
    FUNCTION(DeleteImportGraphDefOptions),
    FUNCTION(GraphImportGraphDef),
    FUNCTION(GraphOperationByName),
    FUNCTION(NewSessionOptions),
    FUNCTION(DeleteSessionOptions),
    FUNCTION(SetConfig),
    FUNCTION(NewSession),
    FUNCTION(DeleteSession),
    FUNCTION(SessionRun),
    FUNCTION(GetNodesToPreserveListSize),
    FUNCTION(GetFetchNodesListSize),
    FUNCTION(GetNodesToPreserveList),
    FUNCTION(GetFetchNodesList),
    {"TFE_ContextGetFunction", offsetof(plugin_api, ContextGetFunction)},
    FUNCTION(FunctionToFunctionDef),
    FUNCTION(DeleteFunction),
};

_Static_assert(BASE_COUNT(functions) * sizeof(void *) == sizeof tf, "a function is not listed");

/* Python loads libraries locally, so each has to be asked by name. */
static void *find_symbol(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = handle ? dlsym(handle, name) : NULL;

    if (handle)
        dlclose(handle);
    return symbol;
}

static void *find_function(const char *name)
{
    void *symbol = find_symbol("libtensorflow_cc.so.2", name);

    return symbol ? symbol : find_symbol("libtensorflow_framework.so.2", name);
}

static void find_in_place_api(void)
{
    static const char *const names[] = {"TF_TensorType",
                                        "TF_TensorByteSize",
                                        "TF_MaybeLockVariableInputMutexesInOrder",
                                        "TF_GetInputTensorFromVariable",
                                        "TF_ReleaseVariableInputLockHolder",
                                        "TF_KernelBuilder_Label"};
    void *symbols[BASE_COUNT(names)];

    _Static_assert(sizeof symbols == sizeof tf_in_place, "they stand in the fields' order");
    for (int i = 0; i < BASE_COUNT(names); i++) {
        symbols[i] = find_function(names[i]);
        if (!symbols[i])
            return;
    }
    memcpy(&tf_in_place, (const void *)symbols, sizeof symbols);
}

bool plugin_find_api(sw_error *error)
{
    for (int i = 0; i < BASE_COUNT(functions); i++) {
        void *symbol = find_function(functions[i].name);
        if (!symbol)
            return error_set(error, SW_UNSUPPORTED, "this TensorFlow lacks the function %s",
                             functions[i].name);
        memcpy((char *)&tf + functions[i].offset, (const void *)&symbol, sizeof symbol);
    }
    find_in_place_api();
    return true;
}

typedef void graph_entry(TP_Registration *, TF_Status *);

typedef struct {
    graph_entry *own;
    mem_arena arena;
} rival_search;

typedef struct {
    int skip;
    char path[4096];
} library_cursor;

/* The loader is locked during this call, so it only copies one name out. */
static int copy_path(struct dl_phdr_info *info, size_t size, void *context)
{
    library_cursor *cursor = context;

    if (cursor->skip-- > 0)
        return 0;
    strncpy(cursor->path, info->dlpi_name, sizeof cursor->path - 1);
    return 1;
}

/* A plug-in tells its device only by filling in a registration. */
static bool claims_cpu(mem_arena *arena, graph_entry *entry)
{
    enum { ROOM = 512 }; /* For structs that later versions make longer. */
    TP_Registration *registration = mem_alloc(arena, ROOM, 1);

    registration->struct_size = sizeof *registration;
    registration->configs = mem_alloc(arena, ROOM, 1);
    registration->optimizer = mem_alloc(arena, ROOM, 1);
    entry(registration, plugin_new_status(arena));
    return registration->device_type && !strcmp(registration->device_type, "CPU");
}

static void search_rivals(void *context)
{
    rival_search *search = context;

    for (int i = 0;; i++) {
        library_cursor cursor = {.skip = i};
        if (!dl_iterate_phdr(copy_path, &cursor))
            return;

        void *symbol = cursor.path[0] ? find_symbol(cursor.path, "TF_InitGraph") : NULL;
        graph_entry *entry = (graph_entry *)symbol;
        if (entry && entry != search->own && claims_cpu(&search->arena, entry))
            error_raise(SW_UNSUPPORTED, "another graph plug-in for the CPU is loaded (%s)",
                        cursor.path);
    }
}

bool plugin_check_rivals(graph_entry *own, sw_error *error)
{
    rival_search search = {.own = own};
    bool alone = error_catch(search_rivals, &search, error);

    mem_arena_free(&search.arena);
    return alone;
}

static void delete_status(void *status)
{
    tf.DeleteStatus(status);
}

TF_Status *plugin_new_status(mem_arena *arena)
{
    TF_Status *status = tf.NewStatus();

    mem_on_free(arena, delete_status, status);
    return status;
}

static void delete_buffer(void *buffer)
{
    tf.DeleteBuffer(buffer);
}

TF_Buffer *plugin_new_buffer(mem_arena *arena)
{
    TF_Buffer *buffer = tf.NewBuffer();

    mem_on_free(arena, delete_buffer, buffer);
    return buffer;
}

void plugin_check(const TF_Status *status)
{
    if (tf.GetCode(status) != TF_OK)
        error_raise(SW_INTERNAL, "%s", tf.Message(status));
}

void plugin_set_status(TF_Status *status, const sw_error *error)
{
    int code = TF_INTERNAL;

    switch (error->status) {
    case SW_INVALID_ARGUMENT: code = TF_INVALID_ARGUMENT; break;
    case SW_OUT_OF_MEMORY: code = TF_RESOURCE_EXHAUSTED; break;
    case SW_UNSUPPORTED: code = TF_UNIMPLEMENTED; break;
    case SW_CANCELLED: code = TF_CANCELLED; break;
    default: break;
    }
    tf.SetStatus(status, code, error->message);
}
