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
