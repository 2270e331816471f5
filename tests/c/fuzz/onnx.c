/* For libFuzzer: loads the bytes as a model. With FUZZ_COMPILES set, it also compiles one whose
 * inputs are small. scripts/fuzz-onnx builds it, makes its seeds and runs it. */
#include "spotweld.h"

#include <stdlib.h>

static int has_small_inputs(const sw_graph *graph)
{
    for (int i = 0; i < sw_graph_input_count(graph); i++) {
        const sw_tensor *input = &sw_graph_input_at(graph, i)->tensor;
        double count = 1;
        for (int d = 0; d < input->rank; d++)
            count *= input->shape[d] > 1 ? (double)input->shape[d] : 1;
        if (count > 1 << 16)
            return 0;
    }
    return 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const options[] = {"threads=1", NULL};
    sw_graph *graph;
    sw_session *session;
    sw_error error;
    int64_t id;

    if (sw_graph_load_bytes(data, size, NULL, NULL, &graph, &error) != SW_OK)
        return 0;
    if (getenv("FUZZ_COMPILES") && has_small_inputs(graph) &&
        sw_session_new(options, &session, &error) == SW_OK) {
        if (sw_session_add(session, graph, &id, &error) == SW_OK)
            sw_session_compile(session, id, 0, NULL, &error);
        sw_session_free(session);
    }
    sw_graph_free(graph);
    return 0;
}
