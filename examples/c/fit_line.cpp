// Builds a graph with a variable, and fits the slope of a line by gradient descent.
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <spotweld.h>

int main()
{
    std::unique_ptr<sw_graph, decltype(&sw_graph_free)> graph(sw_graph_new(nullptr), sw_graph_free);
    sw_graph *g = graph.get();
    auto op = [g](const char *name, std::initializer_list<const sw_value *> inputs) {
        return sw_graph_op(g, name, static_cast<int>(inputs.size()), inputs.begin(), 0, nullptr);
    };

    float zero = 0, xs[] = {1, 2, 3, 4}, ys[] = {3, 6, 9, 12};
    const sw_tensor start{"slope", SW_FLOAT32, 0, {}, &zero};
    const sw_tensor data[] = {{"x", SW_FLOAT32, 1, {4}, xs}, {"y", SW_FLOAT32, 1, {4}, ys}};

    const sw_value *x = sw_graph_input(g, &data[0]), *y = sw_graph_input(g, &data[1]);
    const sw_value *slope = sw_graph_variable(g, &start);
    const sw_value *miss = op("Sub", {op("Mul", {slope, x}), y});
    const sw_value *gradient = op("Mean", {op("Mul", {miss, x}), sw_graph_scalar(g, SW_INT32, 0)});
    const sw_value *step = op("Mul", {gradient, sw_graph_scalar(g, SW_FLOAT32, 0.1)});
    sw_graph_assign(g, "slope", op("Sub", {slope, step}));

    sw_session *session = nullptr;
    sw_tensor fitted{};
    sw_error error;
    int64_t id = 0;
    bool ok =
        !sw_session_new(nullptr, &session, &error) && !sw_session_add(session, g, &id, &error);
    for (int i = 0; ok && i < 20; i++)
        ok = !sw_session_run(session, id, 2, data, 0, nullptr, &error);
    ok = ok && !sw_session_read_variable(session, "slope", &fitted, &error);

    if (ok)
        std::printf("slope %.3f\n", *static_cast<const float *>(fitted.data));
    else
        std::fprintf(stderr, "%s\n", error.message);
    sw_tensor_release(&fitted);
    sw_session_free(session);
    return !ok;
}
