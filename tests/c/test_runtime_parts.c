/* The parts of the runtime that need no graph: options, buffers, tiles and the memory planner. */
#include "check.h"

#include "runtime/buffers.h"
#include "runtime/plan.h"
#include "runtime/session.h"
#include "runtime/tiles.h"

#include <string.h>

static int64_t below(int64_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(state >> 33) % limit;
}

static void options_name_their_choices(mem_arena *arena)
{
    static const char *const wrong[][3] = {
        {"levle", "2", "level, skip_passes"},  {"level", "7", "from 0 to 3"},
        {"level", "2x", "from 0 to 3"},        {"level", "", "from 0 to 3"},
        {"threads", "-1", "from 0 to"},        {"isa", "sse", "portable"},
        {"fast_math", "maybe", "true or"},     {"cache_bytes", "99999999999999999999", "from 0 up"},
        {"skip_passes", "nil", "choose from"},
    };
    runtime_options options;
    sw_error error;

    runtime_options_init(&options);
    for (int i = 0; i < BASE_COUNT(wrong); i++) {
        CHECK(!runtime_options_set(&options, wrong[i][0], wrong[i][1], &error), "%s", wrong[i][1]);
        CHECK(strstr(error.message, wrong[i][0]) && strstr(error.message, wrong[i][2]), "%s",
              error.message);
    }
    CHECK(options.level == 3 && !options.skipped, "a refused value changes nothing");

    char *path = memset(MEM_NEW(arena, char, 5000), 'x', 4999);
    CHECK(!runtime_options_set(&options, "dump_dir", path, &error), "a long path");
    CHECK(runtime_options_set(&options, "fast_math", "True", &error) && options.fast_math, "bool");
    CHECK(runtime_options_set(&options, "skip_passes", "", &error), "an empty list");
}

static void buffers_are_recycled(mem_arena *arena)
{
    runtime_owner *owner = runtime_owner_new();

    runtime_set_budget(INT64_C(1) << 30);
    for (int64_t bytes = 0; bytes < 9000000; bytes += bytes / 2 + 1) {
        char *first = runtime_take(owner, bytes), *second = runtime_take(owner, bytes);
        CHECK((uintptr_t)first % 64 == 0 && first != second, "%lld", (long long)bytes);
        memset(first, 1, bytes ? (size_t)bytes : 64);
        runtime_release(second);
        runtime_release(first);
        CHECK(runtime_take(owner, bytes) == first, "the latest comes first");
        runtime_release(first);
    }

    void *large = runtime_take_workspace(owner, 1000000);
    runtime_release(large);
    CHECK(runtime_take_workspace(owner, 10) == large, "a larger workspace will do");
    CHECK(!runtime_take(owner, INT64_MAX), "no machine has that");
    runtime_set_budget(5000);
    CHECK(runtime_bytes_held() <= 5000, "a lower budget frees what is idle");
    runtime_set_budget(INT64_C(1) << 30);
    runtime_owner_end(owner);
    runtime_release(large);
    CHECK(runtime_bytes_held() == 0, "an ended owner's buffers are not recycled");
}

static void tiles_cover_the_box_once(mem_arena *arena)
{
    for (int trial = 0; trial < 200; trial++) {
        kernel_nest nest = {.rank = 3, .vector_axis = (int)below(4) - 1, .transposed_axis = -1};
        runtime_axis axes[3] = {{1 + below(4)}, {1 + below(150)}, {1 + below(150)}};
        int64_t points = axes[0].extent * axes[1].extent * axes[2].extent, t[6], covered = 0;
        bool *seen = MEM_NEW(arena, bool, points);

        if (nest.vector_axis == 2)
            nest.transposed_axis = (int)below(3) - 1;
        for (int64_t tile = runtime_cut(&nest, axes, 1 + below(40)); tile-- > 0;) {
            runtime_tile(3, axes, tile, t);
            CHECK(t[0] < t[1] && t[2] < t[3] && t[4] < t[5], "no tile is empty");
            CHECK(nest.vector_axis != 2 || t[4] % 64 == 0, "cuts fall between vectors");
            for (int64_t i = t[0]; i < t[1]; i++) {
                for (int64_t j = t[2]; j < t[3]; j++) {
                    bool *row = seen + (i * axes[1].extent + j) * axes[2].extent;
                    CHECK(!memchr(row + t[4], true, (size_t)(t[5] - t[4])), "trial %d", trial);
                    memset(row + t[4], true, (size_t)(t[5] - t[4]));
                    covered += t[5] - t[4];
                }
            }
        }
        CHECK(covered == points, "trial %d", trial);
    }
}

static bool clash(const runtime_temporary *a, const runtime_temporary *b)
{
    return a->bytes && b->bytes && a->first <= b->last && b->first <= a->last &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

static void live_temporaries_never_overlap(mem_arena *arena)
{
    enum { TIMES = 60 };

    for (int trial = 0; trial < 200; trial++) {
        int count = (int)below(150);
        runtime_temporary *t = MEM_NEW(arena, runtime_temporary, count);
        int64_t live[2 * TIMES] = {0}, peak = 0;

        for (int i = 0; i < count; i++) {
            t[i] = (runtime_temporary){below(INT64_C(1) << below(22)), (int)below(TIMES)};
            t[i].last = t[i].first + (int)below(below(4) ? 3 : TIMES);
            for (int time = t[i].first; time <= t[i].last; time++) {
                live[time] += t[i].bytes + 64;
                peak = live[time] > peak ? live[time] : peak;
            }
        }

        int64_t total = runtime_plan(arena, count, t);
        CHECK(total <= 3 * peak, "trial %d wastes space", trial);
        if (trial % 2) {
            int64_t tight = runtime_tighten(arena, count, t, total);
            CHECK(tight <= total && tight <= peak + peak / 3, "trial %d stays loose", trial);
            total = tight;
        } else if (trial % 4) {
            int64_t centered = runtime_center(arena, count, t, 4096, 2 * total);
            CHECK(centered <= 2 * total, "trial %d takes too much", trial);
            total = centered ? centered : total;
        }
        for (int i = 0; i < count; i++) {
            CHECK(t[i].offset % 64 == 0 && t[i].offset + t[i].bytes <= total, "trial %d", trial);
            for (int j = 0; j < i; j++)
                CHECK(!clash(&t[i], &t[j]), "trial %d: %d and %d", trial, i, j);
        }
    }
}

static void plans_suit_the_cache(mem_arena *arena)
{
    enum { BYTES = 1 << 20 };
    runtime_temporary t[8];

    for (int i = 0; i < 8; i++)
        t[i] = (runtime_temporary){BYTES, i, i + 1};
    CHECK(runtime_plan(arena, 8, t) < 2 * BYTES + 4096, "a chain needs two places");

    for (int i = 0; i < 8; i++)
        t[i] = (runtime_temporary){BYTES, 0, 9};
    t[1].last = 1;
    t[4].last = 2;
    t[7].first = 3;
    runtime_plan(arena, 8, t);
    CHECK(t[7].offset == t[4].offset, "the space freed last is used first");
    for (int i = 0; i < 7; i++)
        for (int j = 0; j < i; j++)
            CHECK((t[i].offset - t[j].offset) % 4096, "streams %d and %d share cache sets", i, j);
}

static void centered_temporaries_share_a_middle(mem_arena *arena)
{
    enum { UNIT = 1 << 16 };
    runtime_temporary t[6];

    for (int i = 0; i < 6; i++)
        t[i] = (runtime_temporary){UNIT * (1 + i * 5L % 6), i, i + 1};
    CHECK(runtime_center(arena, 6, t, UNIT, 8L * UNIT) == 0 && !t[2].offset, "over the limit");
    CHECK(runtime_center(arena, 6, t, UNIT, 12L * UNIT) > 0, "two places suffice");
    for (int i = 2; i < 6; i++)
        CHECK(2 * t[i].offset + t[i].bytes == 2 * t[i - 2].offset + t[i - 2].bytes, "%d", i);
}

int main(void)
{
    RUN(options_name_their_choices);
    RUN(buffers_are_recycled);
    RUN(tiles_cover_the_box_once);
    RUN(live_temporaries_never_overlap);
    RUN(plans_suit_the_cache);
    RUN(centered_temporaries_share_a_middle);
    return DONE;
}
