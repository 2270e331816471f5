#include "plugin/in_place.h"

#include "import/tensorflow/import.h"
#include "runtime/session.h"

#include <string.h>

static void copy_tensor(TF_Context *context, TF_Tensor *from, TF_Tensor *to)
{
    size_t bytes = tf_in_place.TensorByteSize(from);

    if (bytes)
        memcpy(tf.TensorData(to), tf.TensorData(from), bytes);
    tf.DeleteTensor(from);
    tf.DeleteTensor(to);
}

bool plugin_lock_variables(TF_Context *context, int count, const int *numbers,
                           const ir_dtype *dtypes, TF_Tensor **values, TF_VariableLocks **locks,
                           TF_Status *status)
{
    const char *fault = NULL;

    if (!tf_in_place.TensorType) {
        tf.SetStatus(status, TF_UNIMPLEMENTED, "this TensorFlow cannot update variables in place");
        return false;
    }
    tf_in_place.MaybeLockVariableInputMutexesInOrder(context, true, false, numbers, (size_t)count,
                                                     copy_tensor, locks, status);
    for (int i = 0; !fault && i < count && tf.GetCode(status) == TF_OK; i++) {
        tf_in_place.GetInputTensorFromVariable(context, i, true, false, false, copy_tensor,
                                               &values[i], status);
        if (!values[i])
            fault = "a variable that is to be updated has been deleted or was never initialized";
        else if (tf_in_place.TensorType(values[i]) != tf_from_dtype(dtypes[i]))
            fault = "a variable that is to be updated has another dtype than its update";
    }
    if (fault)
        tf.SetStatus(status, TF_INVALID_ARGUMENT, fault);
    return tf.GetCode(status) == TF_OK;
}

void plugin_unlock_variables(TF_VariableLocks **locks)
{
    if (*locks)
        tf_in_place.ReleaseVariableInputLockHolder(*locks);
    *locks = NULL;
}

/* If the variable adopted the engine's buffer, TensorFlow would copy it for the next update. */
bool plugin_settle_variable(const ir_tensor *variable, const ir_tensor *value)
{
    if (value->data == variable->data)
        return true;
    if (!ir_same_type(variable, value))
        return false;
    memcpy(variable->data, value->data,
           (size_t)ir_tensor_count(value) * (size_t)ir_dtype_size(value->dtype));
    runtime_release(value->data);
    return true;
}
