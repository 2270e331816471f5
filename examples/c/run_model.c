/* Loads a model, runs it on zeros, and lists its outputs.
 *
 *     cc run_model.c $(pkg-config --cflags --libs spotweld) -o run_model
 *     ./run_model model.onnx */
#include <spotweld.h>
#include <stdio.h>
#include <stdlib.h>

static sw_error error;

static void check(sw_status status)
{
    if (status != SW_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    sw_graph *graph;
    sw_session *session;
    int64_t id;

    if (argc != 2) {
        fprintf(stderr, "usage: run_model MODEL\n");
        return 2;
    }
    check(sw_graph_load(argv[1], NULL, NULL, &graph, &error));
    check(sw_session_new(NULL, &session, &error));
    check(sw_session_add(session, graph, &id, &error));

    int input_count = sw_graph_input_count(graph), output_count = sw_graph_output_count(graph);
    sw_tensor *inputs = calloc((size_t)input_count + (size_t)output_count, sizeof *inputs);
    if (!inputs)
        return 1;
    for (int i = 0; i < input_count; i++) {
        inputs[i] = sw_graph_input_at(graph, i)->tensor;
        for (int d = 0; d < inputs[i].rank; d++)
            if (inputs[i].shape[d] == SW_UNKNOWN)
                inputs[i].shape[d] = 1;
        inputs[i].data = calloc(sw_tensor_bytes(&inputs[i]), 1);
    }

    sw_tensor *outputs = inputs + input_count;
    check(sw_session_run(session, id, input_count, inputs, output_count, outputs, &error));
    for (int i = 0; i < output_count; i++) {
        printf("%s: %zu bytes of %s\n", outputs[i].name, sw_tensor_bytes(&outputs[i]),
               sw_dtype_name(outputs[i].dtype));
        sw_tensor_release(&outputs[i]);
    }

    for (int i = 0; i < input_count; i++)
        free(inputs[i].data);
    free(inputs);
    sw_session_free(session);
    sw_graph_free(graph);
    return 0;
}
