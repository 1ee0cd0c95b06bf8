/* Matrix products, in floats or in bfloat16. */

/* A float's upper half is a bfloat16. Some processors multiply pairs of those, and add them to a
 * float, as fast as they multiply single floats. */
INLINE Vec accumulate(int paired, Vec sum, Vec x, Vec y) {
#ifdef WIDE
    if (paired) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));
#endif
    if (!paired) sum += x * y;
    return sum;
}

typedef uint32_t Bits __attribute__((may_alias));

/* The bits of two floats, or of two vectors of them, rounded and side by side. */
#define PAIR(low, high) (((low) + 0x8000) >> 16 | (((high) + 0x8000) & 0xffff0000))

/* Rounds n floats of `x` and m of `y`, and packs them side by side. What `y` lacks is 0. */
INLINE void pair(void *restrict to, const void *x, const void *y, int64_t n, int64_t m) {
    const Bits *low = x, *high = y;
    FOR(i, m) ((Bits *)to)[i] = PAIR(low[i], high[i]);
    FOR(i, n - m) ((Bits *)to)[m + i] = (low[m + i] + 0x8000) >> 16;
}

/* `rows` by `width` vectors of a product, summed in registers. */
INLINE void tile(int paired, int rows, int width, Vec *c, Strided a, const Vec *b,
                 const float *bias, int64_t inner, int64_t p) {
    Vec sum[6][WIDEST];
#define EACH(i, n) _Pragma("GCC unroll 6") FOR(i, n) /* or some sums are kept in memory */
    EACH(i, rows) EACH(j, width) sum[i][j] = bias ? all(bias[i]) : ZERO;
    FOR(k, inner) {
        Vec y[WIDEST];
        EACH(j, width) y[j] = b[k * p + j];
        EACH(i, rows) {
            Vec x = all(a.at[i * a.down + k * a.across]);
            EACH(j, width) sum[i][j] = accumulate(paired, sum[i][j], x, y[j]);
        }
    }
    EACH(i, rows) EACH(j, width) c[i * p + j] = sum[i][j];
}

INLINE void strip(int paired, int rows, Vec *c, Strided a, const Vec *b, const float *bias,
                  int64_t inner, Columns columns) {
    int64_t j = columns.first, p = columns.pitch;
    for (; j + WIDEST <= columns.end; j += WIDEST)
        tile(paired, rows, WIDEST, c + j, a, b + j, bias, inner, p);
    if (WIDEST > 2 && j < columns.end) tile(paired, rows, 2, c + j, a, b + j, bias, inner, p);
}

INLINE void strips(int paired, Vec *c, Strided a, const Vec *b, const float *bias, int64_t rows,
                   int64_t inner, Columns columns) {
    while (rows) {
        /* Fewer than four rows leave the multipliers waiting, so eight are split evenly. */
        int n = rows >= 6 && rows != 8 ? 6 : rows >= 4 ? 4 : rows >= 2 ? 2 : 1;
#define STRIP(n, ...) strip(paired, n, c, __VA_ARGS__, b, bias, inner, columns)
        /* With strides that the compiler knows, the inner loop has no addresses to work out. */
        if (n == 6 && a.down == 1) STRIP(6, (Strided){a.at, 1, a.across});
        else if (n == 6) STRIP(6, (Strided){a.at, a.down, 1});
        else if (n == 4) STRIP(4, a);
        else if (n == 2) STRIP(2, a);
        else STRIP(1, a);
        rows -= n, c += n * columns.pitch, a.at += n * a.down;
        if (bias) bias += n;
    }
}

/* The right side of products, [inner][columns], made ready once for many. */
typedef struct {
    const Vec *at;
    int64_t inner;
    Columns columns;
    float *room; /* for the left side in bfloat16 */
    enum Way way;
} Factor;

#if defined(WIDE) && defined(HAS_TILES)
#define TILES
#include "tiles.h"
#endif

/* In pairs, row k goes with row k + half, so that no lanes need shuffling. */
static Factor factor(const Vec *b, int64_t inner, Columns columns, enum Way way, Vec *room) {
    int64_t half = (inner + 1) / 2, p = columns.pitch, n = (columns.end - columns.first) * LANES;
#ifdef TILES
    if (way == TILED)
        return tiled_factor((Strided){(float *)b, 1, p * LANES}, columns.end * LANES, inner, columns, room);
#endif
    if (way == PLAIN) return (Factor){b, inner, columns, NULL, PLAIN};
    FOR(k, half) {
        const Vec *row = b + k * p + columns.first;
        pair(room + k * p + columns.first, row, row + half * p, n, k + half < inner ? n : 0);
    }
    return (Factor){room, inner, columns, (float *)(room + half * p), PAIRED};
}

/* The same of a matrix that lies as [count][inner], with rows `down` apart. */
static Factor turned_factor(const float *b, int64_t count, int64_t inner, int64_t down,
                            enum Way way, Vec *room, Vec *turned) {
#ifdef TILES
    if (way == TILED) return tiled_factor((Strided){b, down, 1}, count, inner, whole(count), room);
#endif
    transpose(turned, b, count, inner, down, whole(count));
    return factor(turned, inner, whole(count), way, room);
}

/* c [rows][columns] = a [rows][inner] times b, plus bias [rows] if given. */
static void multiply(Vec *c, Strided a, Factor b, const float *bias, int64_t rows) {
#ifdef TILES
    if (b.way == TILED) {
        multiply_tiles(c, a, b, bias, rows);
        return;
    }
#endif
#ifdef WIDE
    if (b.way == PAIRED) {
        int64_t half = (b.inner + 1) / 2, rest = b.inner - half;
        int64_t p = (span(a.down == 1 ? rows : half) | 1) * LANES;
        if (a.down == 1) FOR(k, half) {
            const float *row = a.at + k * a.across;
            pair(b.room + k * p, row, row + half * a.across, rows, k < rest ? rows : 0);
        }
        else FOR(i, rows) pair(b.room + i * p, a.at + i * a.down, a.at + i * a.down + half, half, rest);
        a = a.down == 1 ? (Strided){b.room, 1, p} : (Strided){b.room, p, 1};
        strips(1, c, a, b.at, bias, rows, half, b.columns);
        return;
    }
#endif
    strips(0, c, a, b.at, bias, rows, b.inner, b.columns);
}
