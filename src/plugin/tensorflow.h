/* The part of TensorFlow's C API that the plug-in uses. It is declared here and looked up at run
 * time, so that one build serves every TensorFlow from 2.16 on. */
#ifndef PLUGIN_TENSORFLOW_H
#define PLUGIN_TENSORFLOW_H

#include "base/arena.h"

typedef struct TF_Function TF_Function;
typedef struct TF_Graph TF_Graph;
typedef struct TF_GraphProperties TF_GraphProperties;
typedef struct TF_GrapplerItem TF_GrapplerItem;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_FunctionLibraryDefinition TF_Library;
typedef struct TF_OpDefinitionBuilder TF_OpBuilder;
typedef struct TF_OpKernelConstruction TF_Construction;
typedef struct TF_OpKernelContext TF_Context;
typedef struct TF_Operation TF_Operation;
typedef struct TF_Session TF_Session;
typedef struct TF_SessionOptions TF_SessionOptions;
typedef struct TF_ShapeInferenceContext TF_Inference;
typedef struct TF_Status TF_Status;
typedef struct TF_Tensor TF_Tensor;
typedef struct TF_VariableInputLockHolder TF_VariableLocks;

enum {
    TF_OK = 0,
    TF_CANCELLED = 1,
    TF_INVALID_ARGUMENT = 3,
    TF_RESOURCE_EXHAUSTED = 8,
    TF_ABORTED = 10,
    TF_UNIMPLEMENTED = 12,
    TF_INTERNAL = 13,
};

typedef struct {
    const void *data;
    size_t length;
    void (*release)(void *data, size_t length);
} TF_Buffer;

typedef struct {
    TF_Operation *operation;
    int index;
} TF_Output;

typedef struct {
    size_t struct_size;
    void *ext;
    void *(*create)(void);
    void (*optimize)(void *self, const TF_Buffer *graph, const TF_GrapplerItem *item,
                     TF_Buffer *result, TF_Status *status);
    void (*destroy)(void *self);
} TP_Optimizer;

typedef struct {
    size_t struct_size;
    void *ext;
    int32_t major, minor, patch;
    const char *device_type;
    void *configs;
    TP_Optimizer *optimizer;
} TP_Registration;

typedef void tf_list_size(const TF_GrapplerItem *, int *, size_t *, TF_Status *);
typedef void tf_list(const TF_GrapplerItem *, char **, size_t *, int, void *, size_t, TF_Status *);

/* Each field is the function of that name with the prefix TF_, or TFE_. */
typedef struct {
    TF_Status *(*NewStatus)(void);
    void (*DeleteStatus)(TF_Status *);
    void (*SetStatus)(TF_Status *, int, const char *);
    int (*GetCode)(const TF_Status *);
    const char *(*Message)(const TF_Status *);
    TF_Buffer *(*NewBuffer)(void);
    void (*DeleteBuffer)(TF_Buffer *);

    TF_Tensor *(*NewTensor)(int, const int64_t *, int, void *, size_t,
                            void (*)(void *, size_t, void *), void *);
    void (*DeleteTensor)(TF_Tensor *);
    int (*NumDims)(const TF_Tensor *);
    int64_t (*Dim)(const TF_Tensor *, int);
    void *(*TensorData)(const TF_Tensor *);

    TF_OpBuilder *(*NewOpDefinitionBuilder)(const char *);
    void (*OpDefinitionBuilderAddAttr)(TF_OpBuilder *, const char *);
    void (*OpDefinitionBuilderAddInput)(TF_OpBuilder *, const char *);
    void (*OpDefinitionBuilderAddOutput)(TF_OpBuilder *, const char *);
    void (*OpDefinitionBuilderSetIsStateful)(TF_OpBuilder *, bool);
    void (*OpDefinitionBuilderSetShapeInferenceFunction)(TF_OpBuilder *,
                                                         void (*)(TF_Inference *, TF_Status *));
    void (*ShapeInferenceContextSetUnknownShape)(TF_Inference *, TF_Status *);
    void (*RegisterOpDefinition)(TF_OpBuilder *, TF_Status *);

    TF_KernelBuilder *(*NewKernelBuilder)(const char *, const char *, void *(*)(TF_Construction *),
                                          void (*)(void *, TF_Context *), void (*)(void *));
    void (*RegisterKernelBuilder)(const char *, TF_KernelBuilder *, TF_Status *);
    TF_Buffer *(*OpKernelConstruction_GetNodeDef)(TF_Construction *, TF_Status *);
    void (*OpKernelConstruction_Failure)(TF_Construction *, TF_Status *);
    void (*OpKernelContext_Failure)(TF_Context *, TF_Status *);
    void (*GetInput)(TF_Context *, int, TF_Tensor **, TF_Status *);
    void (*SetOutput)(TF_Context *, int, const TF_Tensor *, TF_Status *);
    int64_t (*StepId)(TF_Context *);
    void (*GetSerializedConfigProto)(TF_Context *, TF_Buffer *, TF_Status *);

    tf_list_size *GetNodesToPreserveListSize, *GetFetchNodesListSize;
    tf_list *GetNodesToPreserveList, *GetFetchNodesList;
    TF_GraphProperties *(*NewGraphProperties)(const TF_GrapplerItem *);
    void (*DeleteGraphProperties)(TF_GraphProperties *);
    void (*InferStatically)(TF_GraphProperties *, unsigned char, unsigned char, unsigned char,
                            unsigned char, TF_Status *);
    void (*GetOutputPropertiesListSize)(TF_GraphProperties *, const char *, int *, TF_Status *);
    void (*GetOutputPropertiesList)(TF_GraphProperties *, const char *, TF_Buffer **, int,
                                    TF_Status *);
    TF_Library *(*NewFunctionLibraryDefinition)(const TF_Buffer *, TF_Status *);
    void (*DeleteFunctionLibraryDefinition)(TF_Library *);
    void (*LookUpOpDef)(TF_Library *, const char *, TF_Buffer *, TF_Status *);

    TF_Graph *(*NewGraph)(void);
    void (*DeleteGraph)(TF_Graph *);
    TF_ImportGraphDefOptions *(*NewImportGraphDefOptions)(void);
    void (*DeleteImportGraphDefOptions)(TF_ImportGraphDefOptions *);
    void (*GraphImportGraphDef)(TF_Graph *, const TF_Buffer *, const TF_ImportGraphDefOptions *,
                                TF_Status *);
    TF_Operation *(*GraphOperationByName)(TF_Graph *, const char *);
    TF_SessionOptions *(*NewSessionOptions)(void);
    void (*DeleteSessionOptions)(TF_SessionOptions *);
    void (*SetConfig)(TF_SessionOptions *, const void *, size_t, TF_Status *);
    TF_Session *(*NewSession)(TF_Graph *, const TF_SessionOptions *, TF_Status *);
    void (*DeleteSession)(TF_Session *, TF_Status *);
    void (*SessionRun)(TF_Session *, const TF_Buffer *, const TF_Output *, TF_Tensor *const *, int,
                       const TF_Output *, TF_Tensor **, int, TF_Operation *const *, int,
                       TF_Buffer *, TF_Status *);

    TF_Function *(*ContextGetFunction)(void *context, const char *, TF_Status *);
    void (*FunctionToFunctionDef)(TF_Function *, TF_Buffer *, TF_Status *);
    void (*DeleteFunction)(TF_Function *);
} plugin_api;

extern plugin_api tf;

typedef void tf_copy(TF_Context *, TF_Tensor *from, TF_Tensor *to);

/* Either all of these are there or none, as in TensorFlow 2.20 and 2.21. */
typedef struct {
    int (*TensorType)(const TF_Tensor *);
    size_t (*TensorByteSize)(const TF_Tensor *);
    void (*MaybeLockVariableInputMutexesInOrder)(TF_Context *, bool locks, bool sparse, const int *,
                                                 size_t, tf_copy *, TF_VariableLocks **,
                                                 TF_Status *);
    void (*GetInputTensorFromVariable)(TF_Context *, int, bool is_locked, bool is_variant,
                                       bool sparse, tf_copy *, TF_Tensor **, TF_Status *);
    void (*ReleaseVariableInputLockHolder)(TF_VariableLocks *);
    void (*KernelBuilder_Label)(TF_KernelBuilder *, const char *);
} plugin_in_place_api;

extern plugin_in_place_api tf_in_place;

/* Fills in `tf` from the TensorFlow that this process has loaded. Not for two threads at once. */
bool plugin_find_api(sw_error *error);

/* Fails if a library other than `own`'s offers a graph optimizer for the CPU: TensorFlow would
 * abort the process on meeting a second. */
bool plugin_check_rivals(void (*own)(TP_Registration *, TF_Status *), sw_error *error);

/* These belong to the arena. */
TF_Status *plugin_new_status(mem_arena *arena);
TF_Buffer *plugin_new_buffer(mem_arena *arena);

/* Raises SW_INTERNAL with the status's message, unless it is TF_OK. */
void plugin_check(const TF_Status *status);

/* Gives the status the code that TensorFlow has for this kind of failure. */
void plugin_set_status(TF_Status *status, const sw_error *error);

#endif
