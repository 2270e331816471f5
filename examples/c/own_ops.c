/* Registers one op with a lowering and one with a kernel, and runs Sort(Cube(x)). */
#include <spotweld.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The engine compiles this, and fuses it with its neighbours. */
static sw_status lower_cube(const sw_node *node, sw_graph *graph, const sw_value **outputs,
                            sw_error *error)
{
    const sw_value *x = node->values[0];
    const sw_value *square = sw_graph_op(graph, "Square", 1, &x, 0, NULL);

    outputs[0] = sw_graph_op(graph, "Mul", 2, (const sw_value *[]){square, x}, 0, NULL);
    return SW_OK;
}

/* The output starts with the input's dtype and shape, so there is only a check to make. */
static sw_status infer_sort(const sw_node *node, sw_tensor *outputs, sw_error *error)
{
    if (node->inputs[0].dtype == SW_FLOAT32 && node->inputs[0].rank == 1)
        return SW_OK;
    snprintf(error->message, sizeof error->message, "it takes a vector of float32");
    return SW_INVALID_ARGUMENT;
}

static int compare(const void *left, const void *right)
{
    const float *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

static sw_status sort(const sw_node *node, sw_tensor *outputs, sw_error *error)
{
    memcpy(outputs[0].data, node->inputs[0].data, sw_tensor_bytes(&outputs[0]));
    qsort(outputs[0].data, (size_t)outputs[0].shape[0], sizeof(float), compare);
    return SW_OK;
}

static sw_graph *build(const sw_registry *registry)
{
    sw_graph *graph = sw_graph_new(registry);
    const sw_value *x = sw_graph_input(graph, &(sw_tensor){"x", SW_FLOAT32, 1, {SW_UNKNOWN}});
    const sw_value *cube = sw_graph_op(graph, "Cube", 1, &x, 0, NULL);

    sw_graph_output(graph, "y", sw_graph_op(graph, "Sort", 1, &cube, 0, NULL));
    return graph;
}

int main(void)
{
    const sw_op cube_op = {sizeof(sw_op), "Cube", 1, .lower = lower_cube};
    const sw_op sort_op = {sizeof(sw_op), "Sort", 1, .infer_shapes = infer_sort, .kernel = sort};
    float data[] = {2, -1, 3};
    sw_tensor x = {"x", SW_FLOAT32, 1, {3}, data}, y = {0};
    sw_registry *registry = sw_registry_new();
    sw_session *session = NULL;
    sw_graph *graph = NULL;
    sw_error error;
    int64_t id;

    if (!sw_registry_add_op(registry, &cube_op, &error) &&
        !sw_registry_add_op(registry, &sort_op, &error) &&
        !sw_session_new(NULL, &session, &error) &&
        !sw_session_add(session, graph = build(registry), &id, &error) &&
        !sw_session_run(session, id, 1, &x, 1, &y, &error)) {
        const float *sorted = y.data;
        printf("%g %g %g\n", sorted[0], sorted[1], sorted[2]);
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    sw_tensor_release(&y);
    sw_session_free(session);
    sw_graph_free(graph);
    sw_registry_free(registry);
    return error.status != SW_OK;
}
