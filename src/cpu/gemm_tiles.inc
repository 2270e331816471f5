/* The microkernels for one element type. See kernels.inc. */

#define VECTOR TYPED(vec)
#define LANES (VECTOR_BYTES / ELEMENT_BYTES)

INLINE VECTOR TYPED(load)(const void *from)
{
    VECTOR v;

    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void TYPED(store)(void *to, VECTOR v)
{
    memcpy(to, &v, sizeof v);
}

INLINE void TYPED(finish_vector)(char *c, VECTOR sum, bool add, int lanes)
{
    if (lanes >= LANES)
        TYPED(store)(c, add ? TYPED(load)(c) + sum : sum);
    else
        TYPED(store_first)(c, add ? TYPED(load_first)(c, lanes) + sum : sum, lanes);
}

INLINE void TYPED(finish_tile)(const cpu_tile *t, VECTOR sums[][CPU_TILE_VECTORS],
                               const int vectors, const int rows, bool add, int last_lanes)
{
    char *c = t->c;
    const int64_t c_row = t->c_row;

    UNROLLED
    for (int64_t i = 0; i < rows; i++, c += c_row) {
        OPAQUE(c);
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            TYPED(finish_vector)
        (c + j * VECTOR_BYTES, sums[i][j], add, j == vectors - 1 ? last_lanes : LANES);
    }
}

#if ELEMENT_BYTES == 4
/* Sets each sum x to the expression, in which y is the same element of rows at those addresses. */
#define UPDATE_SUMS(first, pitch, expression)                                                      \
    do {                                                                                           \
        const char *from = (first);                                                                \
        UNROLLED                                                                                   \
        for (int64_t i = 0; i < rows; i++, from += (pitch)) {                                      \
            OPAQUE(from);                                                                          \
            UNROLLED                                                                               \
            for (int64_t j = 0; j < vectors; j++) {                                                \
                VECTOR x = sums[i][j], y = TYPED(load)(from + j * VECTOR_BYTES);                   \
                sums[i][j] = (expression);                                                         \
            }                                                                                      \
        }                                                                                          \
    } while (0)

INLINE void TYPED(limit_sums)(VECTOR sums[][CPU_TILE_VECTORS], const int vectors, const int rows,
                              VECTOR limit, const bool from_below)
{
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            sums[i][j] = from_below ? greater(limit, sums[i][j]) : lesser(limit, sums[i][j]);
    }
}

INLINE void TYPED(touch_up)(const cpu_tile *t, VECTOR sums[][CPU_TILE_VECTORS], const int vectors,
                            const int rows)
{
    const cpu_finish *finish = t->finish;
    const int64_t column = t->column_bytes;

    if (t->add)
        UPDATE_SUMS(t->c, t->c_row, y + x);
    for (const cpu_touch *touch = finish->touches; touch < finish->end; touch++) {
        if (touch->op == VIR_GREATER) {
            TYPED(limit_sums)(sums, vectors, rows, splat_f32(touch->limit), true);
        } else if (touch->op == VIR_LESSER) {
            TYPED(limit_sums)(sums, vectors, rows, splat_f32(touch->limit), false);
        } else {
            const int64_t pitch = touch->row;
            const char *operand = touch->operand + t->row * pitch + column;
            if (touch->op == VIR_ADD)
                UPDATE_SUMS(operand, pitch, x + y);
            else if (touch->op == VIR_MUL)
                UPDATE_SUMS(operand, pitch, x * y);
            else
                UPDATE_SUMS(operand, pitch, x - y);
        }
    }

    char *const *results = finish->results + t->row;
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        char *to = results[i] + column;
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            TYPED(store)(to + j * VECTOR_BYTES, sums[i][j]);
    }
}
#endif

INLINE void TYPED(tile)(cpu_tile *t, const int vectors, const int rows, const char *b, const int64_t b_step,
                        const bool packs)
{
    VECTOR sums[CPU_TILE_ROWS][CPU_TILE_VECTORS];
    int64_t a_rows[CPU_TILE_ROWS];
    const cpu_run *run = t->runs;
    const char *a = NULL;
    char *copy = (char *)t->b;
    const int64_t a_step = t->a_step;

    if (t->c_is_far)
        prefetch_result(t, vectors, rows);
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        a_rows[i] = t->a_rows[i] - t->a_rows[0];
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            sums[i][j] = (VECTOR){0};
    }
    int64_t left = 0;
    do {
        if (!left) {
            a = t->a + (t->a_rows[0] + run->offset);
            left = run++->steps;
        }

        int64_t steps = left;
        if (t->prefetches) {
            prefetch_turn(t);
            steps = cpu_min(left, STRETCH);
        }
        left -= steps;
        do {
            VECTOR y[CPU_TILE_VECTORS];
            UNROLLED
            for (int64_t j = 0; j < vectors; j++)
                y[j] = TYPED(load)(b + j * VECTOR_BYTES);
            if (packs) {
                UNROLLED
                for (int64_t j = 0; j < vectors; j++, copy += VECTOR_BYTES)
                    TYPED(store)(copy, y[j]);
            }
            UNROLLED
            for (int64_t i = 0; i < rows; i++) {
                ELEMENT element; /* A pair may have only the alignment of its halves. */
                memcpy(&element, a + a_rows[i], sizeof element);
                VECTOR x = TYPED(splat)(element);
                UNROLLED
                for (int64_t j = 0; j < vectors; j++)
                    sums[i][j] = TYPED(multiply_add)(x, y[j], sums[i][j]);
            }
            a += a_step;
            b += b_step;
            OPAQUE(a);
            OPAQUE(b);
        } while (--steps);
    } while (left || run != t->runs_end);

#if ELEMENT_BYTES == 4
    if (t->finish) {
        TYPED(touch_up)(t, sums, vectors, rows);
        return;
    }
#endif
    if (t->last_lanes < LANES)
        TYPED(finish_tile)(t, sums, vectors, rows, t->add, t->last_lanes);
    else
        TYPED(finish_tile)(t, sums, vectors, rows, t->add, LANES);
}

#define DEFINE_TILE(vectors, rows)                                                                 \
    static void TYPED(tile_##vectors##_##rows)(cpu_tile * t)                                       \
    {                                                                                              \
        TYPED(tile)(t, vectors, rows, t->b, t->b_step, false);                                     \
    }
#define DEFINE_TILES(vectors, rows) ROWS_##rows(DEFINE_TILE, vectors)
EACH_TILE(DEFINE_TILES)

#define LIST_TILE(vectors, rows) [(vectors)-1][(rows)-1] = TYPED(tile_##vectors##_##rows),
#define LIST_TILES(vectors, rows) ROWS_##rows(LIST_TILE, vectors)
#define LIST_ROWS(vectors, rows) [(vectors)-1] = (rows),
#define TILE_FIELDS                                                                                \
    .lanes = LANES, .stretch = STRETCH, .panel_vectors = PANEL_VECTORS,                            \
    .max_vectors = MAX_VECTORS, .rows = {EACH_TILE(LIST_ROWS)}, .tile = {EACH_TILE(LIST_TILES)}
