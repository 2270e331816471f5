#include "plugin/loans.h"

#include "runtime/list.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

/* DLPack's DLManagedTensor. */
typedef struct dlpack {
    char *data;
    int32_t device_type, device, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
    void *context;
    void (*deleter)(struct dlpack *self);
} dlpack;

struct plugin_loan {
    runtime_link link;
    uintptr_t start;
    size_t bytes;
    void *context; /* A DLPack tensor's own, for which the loan stands in. */
    void (*deleter)(dlpack *self);
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static runtime_list loans;

plugin_loan *sw_plugin_start_loan(const void *data, size_t bytes)
{
    plugin_loan *loan = malloc(sizeof *loan);

    if (loan) {
        *loan = (plugin_loan){.start = (uintptr_t)data, .bytes = bytes};
        pthread_mutex_lock(&lock);
        runtime_list_add(&loans, &loan->link);
        pthread_mutex_unlock(&lock);
    }
    return loan;
}

void sw_plugin_end_loan(plugin_loan *loan)
{
    pthread_mutex_lock(&lock);
    runtime_list_remove(&loans, &loan->link);
    pthread_mutex_unlock(&lock);
    free(loan);
}

static void give_back(dlpack *tensor)
{
    plugin_loan *loan = tensor->context;

    tensor->context = loan->context;
    tensor->deleter = loan->deleter;
    sw_plugin_end_loan(loan);
    if (tensor->deleter)
        tensor->deleter(tensor);
}

bool sw_plugin_watch_dlpack(void *tensor)
{
    dlpack *t = tensor;
    size_t bytes = (size_t)(t->bits * t->lanes + 7) / 8;

    for (int i = 0; i < t->rank; i++)
        bytes *= (size_t)t->shape[i];

    plugin_loan *loan = sw_plugin_start_loan(t->data, t->byte_offset + bytes);
    if (loan) {
        loan->context = t->context;
        loan->deleter = t->deleter;
        t->context = loan;
        t->deleter = give_back;
    }
    return loan;
}

bool plugin_is_borrowed(const void *data)
{
    bool found = false;

    pthread_mutex_lock(&lock);
    for (runtime_link *link = loans.newest; link && !found; link = link->older) {
        const plugin_loan *loan = RUNTIME_ITEM(link, plugin_loan, link);
        found = (uintptr_t)data - loan->start < loan->bytes;
    }
    pthread_mutex_unlock(&lock);
    return found;
}
