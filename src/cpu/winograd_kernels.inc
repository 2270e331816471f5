/* The cpu_winograd_kernels. Each applies a transform of one axis to both. See kernels.inc. */

enum { F32_LANE_COUNT = VECTOR_BYTES / 4 };

/* Of 4 vectors that are `apart` places from each other. */
INLINE void spread_four_inputs(vec_f32 *v, const ptrdiff_t apart)
{
    vec_f32 a = v[0], b = v[apart], c = v[2 * apart], d = v[3 * apart];

    v[0] = a - c;
    v[apart] = b + c;
    v[2 * apart] = c - b;
    v[3 * apart] = b - d;
}

INLINE void spread_three_taps(vec_f32 *v, const ptrdiff_t apart)
{
    vec_f32 ends = v[0] + v[2 * apart], middle = v[apart];

    v[3 * apart] = v[2 * apart];
    v[apart] = (ends + middle) * 0.5F;
    v[2 * apart] = (ends - middle) * 0.5F;
}

INLINE void join_four_sums(vec_f32 *v, const ptrdiff_t apart)
{
    v[0] += v[apart] + v[2 * apart];
    v[apart] = v[apart] - v[2 * apart] - v[3 * apart];
}

INLINE void store_planes(char *to, int64_t plane, const vec_f32 *v)
{
    UNROLLED
    for (int i = 0; i < CPU_WINOGRAD_PLANES; i++, to += plane) {
        OPAQUE(to);
        store_f32(to, v[i]);
    }
}

INLINE void spread_input_vector(char *to, int64_t plane, const char *const rows[4],
                                const int64_t columns[4], int64_t at, int64_t lanes)
{
    vec_f32 v[CPU_WINOGRAD_PLANES];

    UNROLLED
    for (ptrdiff_t y = 0; y < 4; y++) {
        const char *row = rows[y] + at;
        OPAQUE(row);
        UNROLLED
        for (int x = 0; x < 4; x++)
            v[4 * y + x] = fetch_f32(row + columns[x], false, IR_F32, lanes);
        spread_four_inputs(v + 4 * y, 1);
    }
    UNROLLED
    for (int x = 0; x < 4; x++)
        spread_four_inputs(v + x, 4);
    store_planes(to + at, plane, v);
}

static void spread_input(char *to, int64_t plane, const char *const rows[4],
                         const int64_t columns[4], int64_t channels)
{
    int64_t at = 0;

    for (; channels >= F32_LANE_COUNT; channels -= F32_LANE_COUNT, at += VECTOR_BYTES)
        spread_input_vector(to, plane, rows, columns, at, F32_LANE_COUNT);
    if (channels)
        spread_input_vector(to, plane, rows, columns, at, channels);
}

static void spread_filter(char *planes, int64_t plane, int64_t bytes)
{
    for (char *at = planes; at < planes + bytes; at += VECTOR_BYTES) {
        vec_f32 v[CPU_WINOGRAD_PLANES];
        const char *from = at;
        UNROLLED
        for (ptrdiff_t y = 0; y < 3; y++) {
            UNROLLED
            for (int x = 0; x < 3; x++, from += plane) {
                OPAQUE(from);
                v[4 * y + x] = load_f32(from);
            }
            spread_three_taps(v + 4 * y, 1);
        }
        UNROLLED
        for (int x = 0; x < 4; x++)
            spread_three_taps(v + x, 4);
        store_planes(at, plane, v);
    }
}

static bool join_sums(char *top, char *bottom, int64_t bytes, const char *sums, int64_t plane)
{
    vec_f32 zeros = {0}; /* Unless a result is not finite. */
    float total = 0;

    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        vec_f32 v[CPU_WINOGRAD_PLANES];
        const char *from = sums + at;
        UNROLLED
        for (int i = 0; i < CPU_WINOGRAD_PLANES; i++, from += plane) {
            OPAQUE(from);
            v[i] = load_f32(from);
        }
        UNROLLED
        for (int x = 0; x < 4; x++)
            join_four_sums(v + x, 4);
        join_four_sums(v, 1);
        join_four_sums(v + 4, 1);
        store_f32(top + at, v[0]);
        store_f32(top + at + bytes, v[1]);
        store_f32(bottom + at, v[4]);
        store_f32(bottom + at + bytes, v[5]);
        zeros += ((v[0] + v[1]) + (v[4] + v[5])) * 0.0F;
    }
    UNROLLED
    for (int i = 0; i < F32_LANE_COUNT; i++)
        total += zeros[i];
    return total == 0;
}

static const cpu_winograd_kernels winograd_kernels = {spread_input, spread_filter, join_sums};
