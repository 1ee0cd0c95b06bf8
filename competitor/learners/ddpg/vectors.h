/* Vectors and matrices, at the widest that the processor allows. */

/* A tile of a product is six rows by WIDEST vectors, which about fills the registers. */
#if defined(WIDE)
enum { LANES = 16, WIDEST = 4 };
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,fma,prefer-vector-width=512")
#endif
#elif defined(__x86_64__)
enum { LANES = 8, WIDEST = 2 };
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif
#else /* as in Arm's NEON, which has 32 */
enum { LANES = 4, WIDEST = 4 };
#endif

typedef float Vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t Mask __attribute__((vector_size(4 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#define FOR(i, n) for (int64_t i = 0; i < (n); i++)

static const Vec ZERO;

INLINE Vec all(float x) { return x - ZERO; }
INLINE Vec unless(Mask m, Vec x) { return (Vec)(~m & (Mask)x); }
INLINE Vec pick(Mask m, Vec yes, Vec no) { return (Vec)((m & (Mask)yes) | (~m & (Mask)no)); }
INLINE Vec clip(Vec x) { return pick(x > 1, all(1), pick(x < -1, all(-1), x)); }

INLINE float total(Vec x) {
    float sum = 0;
    FOR(lane, LANES) sum += x[lane];
    return sum;
}

/* A power of two, set in the exponent's bits, times the series of e^r for |r| <= ln(2) / 2. */
INLINE Vec exponential(Vec x) {
    x = pick(x > 80, all(80), pick(x < -80, all(-80), x));
    Vec shifted = x * 1.44269504f + 12582912.0f, n = shifted - 12582912.0f; /* which rounds */
    Vec r = x - n * 0.693359375f + n * 2.12194440e-4f, sum = all(1);
    for (int k = 7; k; k--) sum = 1 + sum * r * (1.0f / k);
    return sum * (Vec)((((Mask)shifted + 127) & 255) << 23);
}

/* Of positive numbers: the exponent's share, and a series for a mantissa near 1. */
INLINE Vec logarithm(Vec x) {
    Mask e = ((Mask)x - 0x3f3504f3) >> 23;
    Vec m = (Vec)((Mask)x - e * (1 << 23)), s = (m - 1) / (m + 1), sum = ZERO;
    for (int k = 9; k > 0; k -= 2) sum = sum * s * s + 2.0f / k;
    return __builtin_convertvector(e, Vec) * 0.693147181f + s * sum + (x - x); /* keeps NaN */
}

INLINE Vec squash(Vec x) { return 1 - 2 / (exponential(2 * x) + 1); } /* tanh */

/* Vectors in a row of n floats, in whole tiles. */
INLINE int64_t span(int64_t n) { return (n + 2 * LANES - 1) / (2 * LANES) * 2; }

/* Vectors from row to row: an odd number of tiles, or a column would crowd into few cache sets. */
INLINE int64_t pitch(int64_t n) { return span(n) | 2; }

typedef struct {
    int64_t first, end, pitch; /* in vectors; the first two are even */
} Columns;

#define ACROSS(j, columns) for (int64_t j = (columns).first; j < (columns).end; j++)

INLINE Columns whole(int64_t n) { return (Columns){0, span(n), pitch(n)}; }

typedef struct {
    const float *at;
    int64_t down, across; /* strides in floats, one of which is 1 */
} Strided;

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

/* Rounds n floats of `x` and m of `y`, and packs them side by side. What `y` lacks is 0. */
INLINE void pair(void *restrict to, const void *x, const void *y, int64_t n, int64_t m) {
    const Bits *low = x, *high = y;
    FOR(i, m) ((Bits *)to)[i] = (low[i] + 0x8000) >> 16 | ((high[i] + 0x8000) & 0xffff0000);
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

/* The right side of products, [inner][columns]. If `room` is given, it is in pairs. */
typedef struct {
    const Vec *at;
    int64_t inner;
    Columns columns;
    float *room; /* for the pairs of the left side */
} Factor;

/* Row k is paired with row k + half, so that no lanes need shuffling. `room` may be null. */
static Factor factor(const Vec *b, int64_t inner, Columns columns, Vec *room) {
    if (!room) return (Factor){b, inner, columns, NULL};
    int64_t half = (inner + 1) / 2, p = columns.pitch, n = (columns.end - columns.first) * LANES;
    FOR(k, half) {
        const Vec *row = b + k * p + columns.first;
        pair(room + k * p + columns.first, row, row + half * p, n, k + half < inner ? n : 0);
    }
    return (Factor){room, inner, columns, (float *)(room + half * p)};
}

/* c [rows][columns] = a [rows][inner] times b, plus bias [rows] if given. */
static void multiply(Vec *c, Strided a, Factor b, const float *bias, int64_t rows) {
#ifdef WIDE
    if (b.room) {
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

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t Order __attribute__((vector_size(16)));
#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (Order){__VA_ARGS__})
#endif

/* to [count][rows, padded with zeros] = from [rows][count], whose rows are `down` apart. */
static void transpose(Vec *to, const float *from, int64_t rows, int64_t count, int64_t down,
                      Columns columns) {
    float *out = (float *)to;
    int64_t p = columns.pitch * LANES;
    for (int64_t r = columns.first * LANES; r < columns.end * LANES; r += 4) {
        int64_t j = 0;
        for (; r + 4 <= rows && j + 4 <= count; j += 4) {
            Quad x[4];
            FOR(k, 4) x[k] = *(const Quad *)(from + (r + k) * down + j);
            Quad a = SHUFFLE(x[0], x[1], 0, 4, 1, 5), b = SHUFFLE(x[0], x[1], 2, 6, 3, 7);
            Quad c = SHUFFLE(x[2], x[3], 0, 4, 1, 5), d = SHUFFLE(x[2], x[3], 2, 6, 3, 7);
            x[0] = SHUFFLE(a, c, 0, 1, 4, 5), x[1] = SHUFFLE(a, c, 2, 3, 6, 7);
            x[2] = SHUFFLE(b, d, 0, 1, 4, 5), x[3] = SHUFFLE(b, d, 2, 3, 6, 7);
            FOR(k, 4) *(Quad *)(out + (j + k) * p + r) = x[k];
        }
        for (; j < count; j++)
            FOR(k, 4) out[j * p + r + k] = r + k < rows ? from[(r + k) * down + j] : 0;
    }
}
