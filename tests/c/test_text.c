/* The text form, DOT and the verifier. golden/text/ has whole graphs. */
#include "graphs.h"

#include "ir/verify.h"
#include "ops/build.h"

typedef struct {
    mem_arena *arena;
    const char *text;
} reading;

static void parse_and_verify(void *context)
{
    const reading *r = context;

    ir_verify(graphs_parse(r->arena, r->text), NULL, NULL);
}

#define X "graph {\n%x = input {index=0, dtype=f32, shape=<2>}\n"
#define END "\nreturn %x\n}"
#define S0 "symbol s0 = input 0 axis 0 hint 2 "

static void test_errors(mem_arena *arena)
{
    static const char *const cases[][2] = {
        {"", "line 1: expected 'graph' at the end of the line"},
        {X, "line 3: expected a node or 'return' at the end of the line"},
        {X "%y = frob %x" END, "line 3: there is no op 'frob'"},
        {X "%y = neg %z" END, "line 3: %z is not defined"},
        {X "%x = neg %x" END, "line 3: %x is defined twice"},
        {X "%y = neg %x, %x \"n\"" END, "line 3: n (neg): it takes 1 inputs, not 2"},
        {X "%y = neg %x \"open" END, "line 3: expected '\"' at the end of the line"},
        {X "%y = neg %x \"\\q\"" END, "line 3: expected an escape before '\\q\"'"},
        {X "%y = neg %x {a=[1,2.5]}" END, "line 3: expected ',' or ']' before '.5]}'"},
        {X "%y = neg %x {a=<s0>}" END, "line 3: the symbol s0 is not declared"},
        {X "%y = neg %x {a=9223372036854775808}" END, "line 3: expected an integer in range"},
        {X "%y = const {value=i8[2](1,128)}" END, "line 3: expected an integer in range"},
        {X "%y = const {value=i8[2](1)}" END, "line 3: expected ',' before ')}'"},
        {X "%y = const {value=i8[999999999999](1)}" END, "line 3: expected more elements"},
        {X "%y = const {value=i8[999999999999](1, ...)}" END, "line 3: expected a smaller tensor"},
        {X "%y = const {value=i8[1](1,2, ...)}" END, "line 3: expected '...' before '2,"},
        {X "%y = const {value=f32[1]\"AA\"}" END, "line 3: expected more bytes in base 64"},
        {X "%y = neg %x @kept" END, "line 3: expected a mark before 'kept'"},
        {X END " more", "line 5: expected the end of the line before 'more'"},
        {"symbol s1 = input 0 axis 0 hint 1", "line 1: expected 's0' before"},
        {X "%y = const {value=list[1](1)}" END, "line 3: expected ',' or '}' before '[1]"},
        {S0 "same s0+0", "line 1: s0 is defined by itself"},
        {S0 "same s1\nsymbol s1 = input 0 axis 1 hint 2 same s0",
         "line 2: s1 is defined by itself"},
        {S0 "same 3", "line 1: s0 is not the same as a size with another hint"},
        {X "%y = softmax %x : f32[2]\n%z = neg %y" END, "line 4: bad node %1 (softmax) of ''"},
        {X "%y = check\n%z = cast %y {dtype=f32}" END, "line 4:  (cast): its input 0 has no value"},
        {X "%y = cast %x {dtype=list}" END, "line 3:  (cast): its dtype is list, which no tensor"},
        {X "%y = iota {dtype=i32, shape=<2>, axis=1}" END, "line 3:  (iota): the shape [2] has no"},
        {X "%y = scan %x {axis=-1}" END, "line 3:  (scan): the shape [2] has no axis -1"},
        {X "%y = sizes {dtype=i32, shape=<2>, values=<1>}" END,
         "line 3:  (sizes): 1 values do not"},
        {X "%y = reduce %x {axes=1, block=-1}" END,
         "line 3:  (reduce): it cannot have blocks of -1"},
        {X "%y = fused {body=graph without shapes {\nreturn\n}}\n%z = result %y" END,
         "line 6:  (result): of its graph and its input's body, only one has shapes"},
        {"\nguard 1 > 0", "line 2: expected '>=' before"},
        {X "%y = neg %x : i32[2] \"n\"" END, "bad node %1 (neg) of 'n': its dtype is not the one"},
        {X "%y = neg %x : f32[3]" END, "bad node %1 (neg) of '': its shape is not the one"},
        {X "%y = neg : f32[2]" END, "bad node %1 (neg) of '': it has the wrong number of inputs"},
        {X "%y = neg %x lowered %x : f32[2]" END, "bad node %1 (neg) of '': only a composite"},
        {X "%y = input {index=0, dtype=f32, shape=<>}" END, "bad graph: an input is out of place"},
        {X "%y = fused %x {body=graph {\nreturn\n}}" END,
         "bad node %1 (fused) of '': its body has another number of inputs"},
    };
    sw_error error;

    for (int i = 0; i < BASE_COUNT(cases); i++) {
        error_catch(parse_and_verify, &(reading){arena, cases[i][0]}, &error);
        CHECK(!strncmp(error.message, cases[i][1], strlen(cases[i][1])), "case %d: %s", i,
              error.message);
    }
}

static const char rich[] = "symbol s0 = input 0 axis 0 hint 5\n"
                           "guard div(s0,2)-1 >= 0\n"
                           "graph {\n"
                           "  %0 = input {index=0, dtype=f32, shape=<s0>} : f32[s0] \"a&b\\\"\"\n"
                           "  %1 = const {value=f16[2](0.5,-inf), l=[1.5], f=-0.0} : f16[2]\n"
                           "  %2 = fused %0 after %1 {body=graph {\n"
                           "    %0 = input {index=0, dtype=f32, shape=<s0>} : f32[s0]\n"
                           "    return %0\n"
                           "  }} : none \"\\x0a\\xff\xc3\xa9\"\n"
                           "  effects %2\n"
                           "  return %0\n"
                           "}\n";

static void test_every_prefix_fails_cleanly(mem_arena *arena)
{
    sw_error error;

    CHECK(!strcmp(graphs_text(arena, graphs_parse(arena, rich)), rich), "it prints the same");
    for (size_t length = 0; length < strlen(rich) - 1; length++) {
        error_catch(parse_and_verify, &(reading){arena, mem_string(arena, rich, length)}, &error);
        CHECK(error.status == SW_INVALID_ARGUMENT && !strncmp(error.message, "line ", 5), "%zu: %s",
              length, error.message);
    }
}

static void test_dot(mem_arena *arena)
{
    mem_text dot = {arena};

    ir_print_dot(&dot, graphs_parse(arena, rich));
    CHECK(strstr(dot.data, "subgraph cluster_n2_0_ {") && strstr(dot.data, "n0 -> n2_0_0;") &&
              strstr(dot.data, "n1 -> n2 [style=dashed];"),
          "%s", dot.data);
    CHECK(strstr(dot.data, "\\\"a&amp;b\\\\\\\"\\\"") && strstr(dot.data, "\\\\x0a\\\\xff\xc3\xa9"),
          "%s", dot.data);
}

/* Random bits make NaNs with payloads, subnormals and every length of base 64. */
static void test_constants_keep_their_bits(mem_arena *arena)
{
    for (int count = 0; count < 70; count++) {
        for (ir_dtype dtype = IR_BOOL; dtype < IR_NONE; dtype++) {
            ir_graph *g = ir_graph_new(ir_context_new(arena, arena), true);
            size_t length = (size_t)count * (size_t)ir_dtype_size(dtype);
            uint8_t *bytes = MEM_NEW(arena, uint8_t, length);

            for (size_t i = 0; i < length; i++)
                bytes[i] = (uint8_t)graphs_random(dtype == IR_BOOL ? 2 : 256);
            ops_tensor(g, &(ir_tensor){dtype, 1, {count}, bytes});

            const char *text = graphs_text(arena, g);
            const ir_tensor *read = graphs_parse(arena, text)->nodes.at[0]->attrs->tensor;
            CHECK(read->dtype == dtype && read->dim[0] == count &&
                      !memcmp(read->data, bytes, length),
                  "%s", text);
        }
    }
}

static void test_large_constants_are_abridged(mem_arena *arena)
{
    ir_graph *g = ir_graph_new(ir_context_new(arena, arena), true);
    float *weights = MEM_NEW(arena, float, 300 * 200);

    for (int i = 0; i < 300 * 200; i++)
        weights[i] = i == 2 ? __builtin_nanf("1") : (float)i / 2;
    ops_tensor(g, &(ir_tensor){IR_F32, 2, {300, 200}, weights});

    const char *text = graphs_text(arena, g);
    CHECK(strstr(text, "f32[300,200](0,0.5,nan,1.5,2,2.5,3,3.5, ...)}"), "%.200s", text);
    g = graphs_parse(arena, text);
    ir_verify(g, NULL, NULL);

    const float *read = g->nodes.at[0]->attrs->tensor->data;
    CHECK(read[7] == 3.5 && read[8] == 0 && read[300 * 200 - 1] == 0, "its elements");
    CHECK(!strcmp(graphs_text(arena, g), text), "it prints the same");
}

static bool is_not_neg(const ir_node *n)
{
    return !ops_is(n, OP_NEG);
}

static void verify_without_neg(void *g)
{
    ir_verify(g, is_not_neg, NULL);
}

static void test_foreign_and_forbidden_nodes(mem_arena *arena)
{
    ir_graph *g = graphs_parse(arena, X END), *other = graphs_parse(arena, X "%y = neg %x" END);
    sw_error error;

    CHECK(!error_catch(verify_without_neg, other, &error) && strstr(error.message, "not allowed"),
          "%s", error.message);
    ops_unary(g, OP_ABS, other->inputs.at[0]);
    CHECK(!error_catch(verify_without_neg, g, &error) && strstr(error.message, "not an earlier"),
          "%s", error.message);
}

int main(void)
{
    RUN(test_errors);
    RUN(test_every_prefix_fails_cleanly);
    RUN(test_dot);
    RUN(test_constants_keep_their_bits);
    RUN(test_large_constants_are_abridged);
    RUN(test_foreign_and_forbidden_nodes);
    return DONE;
}
