/* Products on Intel's AMX, which multiplies tiles of 16 by 16 pairs of bfloat16 into floats.
 *
 * A side of a product is packed into tiles, each 16 of its rows or columns by 32 of the inner
 * dimension, where k is paired with k + 16. What lies past an edge is 0.
 */

enum { TILE = 16, DEEP = 32 };

typedef uint32_t Pairs __attribute__((vector_size(64)));

/* The compilers' own macros do not tell them that memory is read and written. */
#define TILE_LOAD(t, at, vectors) \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #t ::"r"(at), "r"((int64_t)(vectors) * 64) : "memory")
#define TILE_STORE(t, at, vectors) \
    __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,1)" ::"r"(at), "r"((int64_t)(vectors) * 64) : "memory")
#define TILE_ZERO(t) __asm__ volatile("tilezero %%tmm" #t ::)
#define TILE_ADD(c, a, b) __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #c ::)

/* A thread calls this before its products, and `release_tiles` after them. */
static void claim_tiles(void) {
    struct {
        uint8_t palette, reserved[15];
        uint16_t bytes[16];
        uint8_t rows[16];
    } shapes = {.palette = 1};
    FOR(t, 8) shapes.bytes[t] = 64, shapes.rows[t] = TILE;
    __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
}

static void release_tiles(void) { __asm__ volatile("tilerelease" ::); }

/* The first n of sixteen floats, and then zeros. */
INLINE Pairs some(const float *at, int64_t n) {
    return (Pairs)_mm512_maskz_loadu_ps(n >= 16 ? 0xffff : n > 0 ? (1 << n) - 1 : 0, at);
}

/* Transposes sixteen vectors. */
INLINE void turn(Vec *x) {
    Vec y[16];
#define PAIRS(step) _Pragma("GCC unroll 16") FOR(i, 16) if (!(i & step))
    PAIRS(1) y[i] = _mm512_unpacklo_ps(x[i], x[i + 1]), y[i + 1] = _mm512_unpackhi_ps(x[i], x[i + 1]);
    PAIRS(2) {
        int64_t to = i + (i & 1);
        x[to] = _mm512_shuffle_ps(y[i], y[i + 2], 0x44), x[to + 1] = _mm512_shuffle_ps(y[i], y[i + 2], 0xee);
    }
    PAIRS(4) y[i] = _mm512_shuffle_f32x4(x[i], x[i + 4], 0x88), y[i + 4] = _mm512_shuffle_f32x4(x[i], x[i + 4], 0xdd);
    PAIRS(8) x[i] = _mm512_shuffle_f32x4(y[i], y[i + 8], 0x88), x[i + 8] = _mm512_shuffle_f32x4(y[i], y[i + 8], 0xdd);
}

/* One tile, of a side whose strides are `down` its `count` and `across` its `inner`. */
INLINE void pack_tile(Vec *to, Strided s, int64_t count, int64_t inner, int along, int turned) {
    Vec x[TILE];
    _Pragma("GCC unroll 16") FOR(r, TILE) {
        const float *at = s.at + r * (along ? s.down : s.across);
        Pairs low = along ? some(at, r < count ? inner : 0) : some(at, r < inner ? count : 0);
        Pairs high = along ? some(at + TILE, r < count ? inner - TILE : 0)
                           : some(at + TILE * s.across, r + TILE < inner ? count : 0);
        x[r] = (Vec)PAIR(low, high);
    }
    if (turned) turn(x);
    _Pragma("GCC unroll 16") FOR(r, TILE) to[r] = x[r];
}

/* Packs up to 32 of a side's `count` as two tiles for each depth. A left side's tiles have the
 * inner dimension along their rows, and a right side's down their columns. */
INLINE void pack(Vec *to, Strided s, int64_t count, int64_t inner, int left) {
    for (int64_t k = 0; k < inner; k += DEEP) FOR(h, 2) {
        Strided part = {s.at + h * TILE * s.down + k * s.across, s.down, s.across};
        int64_t n = count - h * TILE, m = inner - k;
        int full = n >= TILE && m >= DEEP;
        if (full && s.across == 1) pack_tile(to, part, TILE, DEEP, 1, !left);
        else if (full) pack_tile(to, part, TILE, DEEP, 0, left);
        else if (s.across == 1) pack_tile(to, part, n, m, 1, !left);
        else pack_tile(to, part, n, m, 0, left);
        to += TILE;
    }
}

INLINE int64_t packed(int64_t inner) { return (inner + DEEP - 1) / DEEP * 2 * TILE; }

/* `b` is [count][inner] by its strides: the right side, seen from its columns. */
static Factor tiled_factor(Strided b, int64_t count, int64_t inner, Columns columns, Vec *room) {
    Vec *to = room;
    for (int64_t j = columns.first * LANES; j < columns.end * LANES; j += 2 * TILE, to += packed(inner))
        pack(to, (Strided){b.at + j * b.down, b.down, b.across}, count - j, inner, 0);
    return (Factor){room, inner, columns, (float *)to, TILED};
}

static void multiply_tiles(Vec *c, Strided a, Factor b, const float *bias, int64_t rows) {
    int64_t p = b.columns.pitch, size = packed(b.inner);
    Vec *left = (Vec *)b.room, start[2 * TILE], edge[2 * TILE][2];
    for (; rows > 0; rows -= 2 * TILE, c += 2 * TILE * p, a.at += 2 * TILE * a.down) {
        pack(left, a, rows, b.inner, 1);
        if (bias) FOR(r, 2 * TILE) start[r] = r < rows ? all(*bias++) : ZERO;
        const Vec *right = b.at;
        for (int64_t j = b.columns.first; j < b.columns.end; j += 2, right += size) {
            if (bias) {
                TILE_LOAD(0, start, 1); TILE_LOAD(1, start, 1);
                TILE_LOAD(2, start + TILE, 1); TILE_LOAD(3, start + TILE, 1);
            } else {
                TILE_ZERO(0); TILE_ZERO(1); TILE_ZERO(2); TILE_ZERO(3);
            }
            for (int64_t k = 0; k < size; k += 2 * TILE) {
                TILE_LOAD(4, left + k, 1); TILE_LOAD(6, right + k, 1); TILE_ADD(0, 4, 6);
                TILE_LOAD(7, right + k + TILE, 1); TILE_ADD(1, 4, 7);
                TILE_LOAD(5, left + k + TILE, 1); TILE_ADD(2, 5, 6); TILE_ADD(3, 5, 7);
            }
            int fits = rows >= 2 * TILE;
            Vec *to = fits ? c + j : *edge;
            int64_t q = fits ? p : 2;
            TILE_STORE(0, to, q); TILE_STORE(1, to + 1, q);
            TILE_STORE(2, to + TILE * q, q); TILE_STORE(3, to + TILE * q + 1, q);
            if (!fits) FOR(r, rows) FOR(h, 2) c[r * p + j + h] = edge[r][h];
        }
    }
}
