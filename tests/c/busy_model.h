/* A frozen graph that takes most of the runtime's paths: a convolution, a loop with a packed
 * weight, and a size that depends on data. Its arithmetic is exact. */
#ifndef TESTS_BUSY_MODEL_H
#define TESTS_BUSY_MODEL_H

#include "graphdefs.h"

#include <stdlib.h>

enum { BUSY_SIDE = 8, BUSY_CHANNELS = 32, BUSY_IMAGE = BUSY_SIDE * BUSY_SIDE * BUSY_CHANNELS };
enum { BUSY_STEPS = 3, BUSY_MOST_IMAGES = 48 };

static inline void put_busy_loop(mem_text *def)
{
    ir_attr frame = IR_STRING("frame_name", "loop");
    static const char *const states[][2] = {{"step", "zero"}, {"rows", "flat"}};

    for (int i = 0; i < BASE_COUNT(states); i++) {
        const char *name = states[i][0], *first = mem_format(def->arena, "%s_first", name);
        const char *way = mem_format(def->arena, "%s_way", name);
        PUT_NODE(def, first, "Enter", states[i][1], OF_FLOATS, frame);
        PUT_NODE(def, name, "Merge", mem_format(def->arena, "%s %s_next", first, name), OF_FLOATS);
        PUT_NODE(def, way, "Switch", mem_format(def->arena, "%s goes_on", name), OF_FLOATS);
        PUT_NODE(def, mem_format(def->arena, "%s_next", name), "NextIteration",
                 mem_format(def->arena, "%s_new", name), OF_FLOATS);
    }
    for (const char *const *name = (const char *[]){"one", "steps", "turn", NULL}; *name; name++)
        PUT_NODE(def, mem_format(def->arena, "%s_inside", *name), "Enter", *name, OF_FLOATS, frame,
                 IR_INT("is_constant", true));
    PUT_NODE(def, "is_early", "Less", "step steps_inside", OF_FLOATS);
    put_node(def, "goes_on", "LoopCond", "is_early", 0, NULL);
    PUT_NODE(def, "step_new", "AddV2", "step_way:1 one_inside", OF_FLOATS);
    PUT_NODE(def, "rows_new", "MatMul", "rows_way:1 turn_inside", OF_FLOATS);
    PUT_NODE(def, "turned", "Exit", "rows_way", OF_FLOATS);
}

/* It doubles the images x, turns their channels by one place in each step of a loop, and gives the
 * elements that are not 0. */
static inline mem_text busy_model(mem_arena *arena)
{
    enum { C = BUSY_CHANNELS };
    float *filter = MEM_NEW(arena, float, 9 * C * C), *turn = MEM_NEW(arena, float, C *C);
    mem_text def = {arena};

    for (int c = 0; c < C; c++) {
        filter[(4 * C + c) * C + c] = 2;
        turn[c * C + (c + 1) % C] = 1;
    }
    put_input(&def, "x");
    put_constant(&def, "filter", (ir_tensor){IR_F32, 4, {3, 3, C, C}, filter});
    put_constant(&def, "turn", (ir_tensor){IR_F32, 2, {C, C}, turn});
    put_constant(&def, "zero", (ir_tensor){IR_F32, .data = &(float){0}});
    put_constant(&def, "one", (ir_tensor){IR_F32, .data = &(float){1}});
    put_constant(&def, "steps", (ir_tensor){IR_F32, .data = &(float){BUSY_STEPS}});
    put_constant(&def, "shape", (ir_tensor){IR_I32, 1, {2}, (int32_t[]){-1, C}});
    PUT_NODE(&def, "doubled", "Conv2D", "x filter", OF_FLOATS, IR_STRING("padding", "SAME"),
             IR_INTS("strides", 4, ((int64_t[]){1, 1, 1, 1})));
    PUT_NODE(&def, "flat", "Reshape", "doubled shape", OF_FLOATS);
    put_busy_loop(&def);
    PUT_NODE(&def, "places", "Where", "turned", OF_FLOATS);
    PUT_NODE(&def, "y", "GatherNd", "turned places", IR_DTYPE("Tparams", IR_F32),
             IR_DTYPE("Tindices", IR_I64));
    return def;
}

static inline float busy_element(int64_t i)
{
    return (float)(i % 5);
}

static inline float *busy_images(mem_arena *arena)
{
    float *x = MEM_NEW(arena, float, BUSY_MOST_IMAGES *BUSY_IMAGE);

    for (int i = 0; i < BUSY_MOST_IMAGES * BUSY_IMAGE; i++)
        x[i] = busy_element(i);
    return x;
}

/* On the first of busy_images. A wrong result is SW_INTERNAL. */
static inline sw_status run_busy(sw_session *session, int64_t id, float *images, int count)
{
    sw_tensor x = {"x", SW_FLOAT32, 4, {count, BUSY_SIDE, BUSY_SIDE, BUSY_CHANNELS}, images}, y;
    int64_t found = 0;
    bool is_right = true;

    if (run_on(session, id, x, &y) != SW_OK)
        return failure.status;
    for (int i = 0; i < count * BUSY_IMAGE; i++) {
        int channel = i % BUSY_CHANNELS;
        float wanted =
            2 * busy_element(i - channel + (channel + BUSY_CHANNELS - BUSY_STEPS) % BUSY_CHANNELS);
        if (wanted != 0)
            is_right &= found < y.shape[0] && ((const float *)y.data)[found++] == wanted;
    }
    if (!is_right || found != y.shape[0])
        error_set(&failure, SW_INTERNAL, "a wrong result for %d images", count);
    sw_tensor_release(&y);
    return failure.status;
}

#endif
