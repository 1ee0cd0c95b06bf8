/* `DDPG._update` from update.py, fused for one CPU core. fused.py calls it through ctypes.
 *
 * Activations are stored as [feature][sample]. A vector then holds one feature of several samples,
 * so LayerNorm, the truncation and the loss need no sums across lanes, layers may have any width,
 * and the weights are read where torch keeps them. Samples are padded to whole tiles, and the
 * padding has no share in any loss. NaN passes through every stage, so that divergence shows.
 */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 9 };
static const float LOG_MIDDLE = -1, LOG_REACH = 3; /* as in rollout/actors.py */

/* These four mirror the structures in fused.py. */

typedef struct {
    float *value, *slow, *mean, *square, *step; /* the last three are Adam's */
} Parameter;

typedef struct {
    int64_t inputs, outputs;
    Parameter weight, bias, gain, shift; /* gain and shift are null without LayerNorm */
} Layer;

typedef struct {
    int64_t count, depth;
    double rate, beta1, beta2, epsilon;
    Layer layers[MAX_DEPTH];
} Stack;

typedef struct {
    Stack actor, critics;
    int64_t batch, dropped_quantiles, actor_delay;
    double tau, saturation_penalty, layer_norm_epsilon;
    float *log_temperature; /* null unless the actor is stochastic */
    double entropy, temperature_rate; /* the first is the target for each action */
} Learner;

#ifndef WIDE
/* Whether `learn` may be called: the library is not a stale build, and the processor suits it. */
int usable(int64_t learner_bytes) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
#endif
    return learner_bytes == sizeof(Learner);
}

int is_wide(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
#else
    return 0;
#endif
}
#endif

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

/* Vectors and matrices */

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

INLINE Vec squash(Vec x) { return 1 - 2 / (exponential(2 * x) + 1); } /* tanh */

/* Vectors in a row of n floats, in whole tiles. */
INLINE int64_t span(int64_t n) { return (n + 2 * LANES - 1) / (2 * LANES) * 2; }

/* Vectors from row to row: an odd number of tiles, or a column would crowd into few cache sets. */
INLINE int64_t pitch(int64_t n) { return span(n) | 2; }

typedef struct {
    const float *at;
    int64_t down, across; /* strides in floats */
} Strided;

/* `rows` by `width` vectors of a product, summed in registers. */
INLINE void tile(int rows, int width, Vec *c, Strided a, const Vec *b, const float *bias,
                 int64_t inner, int64_t p) {
    Vec sum[6][WIDEST];
    FOR(i, rows) FOR(j, width) sum[i][j] = bias ? all(bias[i]) : ZERO;
#pragma GCC unroll 2
    FOR(k, inner) FOR(i, rows) {
        float x = a.at[i * a.down + k * a.across];
        FOR(j, width) sum[i][j] += x * b[k * p + j];
    }
    FOR(i, rows) FOR(j, width) c[i * p + j] = sum[i][j];
}

INLINE void strip(int rows, Vec *c, Strided a, const Vec *b, const float *bias, int64_t inner,
                  int64_t columns) {
    int64_t p = pitch(columns), j = 0;
    for (; j + WIDEST <= span(columns); j += WIDEST)
        tile(rows, WIDEST, c + j, a, b + j, bias, inner, p);
    if (WIDEST > 2 && j < span(columns)) tile(rows, 2, c + j, a, b + j, bias, inner, p);
}

/* c [rows][columns] = a [rows][inner] times b [inner][columns], plus bias [rows] if given. */
static void multiply(Vec *c, Strided a, const Vec *b, const float *bias, int64_t rows,
                     int64_t inner, int64_t columns) {
    while (rows) {
        /* Fewer than four rows leave the multipliers waiting, so eight are split evenly. */
        int n = rows >= 6 && rows != 8 ? 6 : rows >= 4 ? 4 : rows >= 2 ? 2 : 1;
        if (n == 6) strip(6, c, a, b, bias, inner, columns);
        else if (n == 4) strip(4, c, a, b, bias, inner, columns);
        else if (n == 2) strip(2, c, a, b, bias, inner, columns);
        else strip(1, c, a, b, bias, inner, columns);
        rows -= n, c += n * pitch(columns), a.at += n * a.down;
        if (bias) bias += n;
    }
}

/* to [columns][rows, padded with zeros] = from [rows][columns], whose rows are `down` apart. */
static void transpose(Vec *to, const float *from, int64_t rows, int64_t columns, int64_t down) {
    int64_t p = pitch(rows);
    FOR(v, span(rows)) {
        int64_t left = rows - v * LANES;
        FOR(j, columns) {
            Vec x = ZERO;
            if (left >= LANES) FOR(lane, LANES) x[lane] = from[(v * LANES + lane) * down + j];
            else FOR(lane, left) x[lane] = from[(v * LANES + lane) * down + j];
            to[j * p + v] = x;
        }
    }
}

/* Working memory */

typedef struct { /* what a forward pass leaves for the backward one */
    Vec *x[MAX_DEPTH + 1];  /* each layer's input, then the output */
    Vec *normal[MAX_DEPTH]; /* LayerNorm's output before its gain and shift */
    Vec *scale[MAX_DEPTH];  /* one row: the reciprocal of the deviation */
} Trace;

typedef struct {
    const Learner *learner;
    int64_t span, pitch; /* of a row of samples */
    Trace actor, critic;
    Vec *input, *action; /* rows of the observation, then of the action */
    Vec *target, *noise, *action_slope;
    Vec *log_deviation, *nudge; /* of a stochastic actor; the second is the deviation times noise */
    Vec *slope, *next_slope; /* of the loss, by a layer's output and by its input */
    Vec *turned, *weight_slope;
    float *bias_slope, *gain_slope, *shift_slope;
    Vec *share, *weight, *miss, *reward, *discount, *sum, *other_sum; /* one row each */
} Work;

#define ROW(matrix, i) ((matrix) + (i) * w->pitch)

INLINE int64_t action_count(const Learner *l) {
    return l->critics.layers[0].inputs - l->actor.layers[0].inputs;
}

/* Points the buffers into `memory` and returns how many vectors they take. Null only counts. */
static int64_t lay_out(Work *w, Vec *memory) {
    const Learner *l = w->learner;
    const Stack *actor = &l->actor, *critics = &l->critics;
    int64_t used = 0, widest = 0, inputs = critics->layers[0].inputs;
    int64_t actions = action_count(l);
#define TAKE(vectors) (used += (vectors), memory ? memory + used - (vectors) : NULL)
#define ROWS(n) TAKE((n) * w->pitch)
    w->actor.x[0] = w->critic.x[0] = w->input = ROWS(inputs - actions);
    w->action = ROWS(actions);
    FOR(role, 2) {
        const Stack *stack = role ? critics : actor;
        Trace *trace = role ? &w->critic : &w->actor;
        FOR(i, stack->depth) {
            int64_t outputs = stack->layers[i].outputs;
            trace->x[i + 1] = ROWS(outputs);
            trace->normal[i] = ROWS(outputs);
            trace->scale[i] = ROWS(1);
            if (outputs > widest) widest = outputs;
        }
    }
    w->target = ROWS(critics->count * critics->layers[critics->depth - 1].outputs);
    w->noise = ROWS(actions), w->action_slope = ROWS(actions);
    w->log_deviation = ROWS(actions), w->nudge = ROWS(actions);
    w->slope = ROWS(widest), w->next_slope = ROWS(widest);
    w->turned = TAKE(l->batch * pitch(widest));
    w->weight_slope = TAKE((inputs > widest ? inputs : widest) * pitch(widest));
    w->bias_slope = (float *)TAKE(span(widest));
    w->gain_slope = (float *)TAKE(span(widest));
    w->shift_slope = (float *)TAKE(span(widest));
    w->share = ROWS(1), w->reward = ROWS(1), w->discount = ROWS(1);
    w->weight = ROWS(1), w->miss = ROWS(1), w->sum = ROWS(1), w->other_sum = ROWS(1);
    return used;
}

/* Adam */

typedef struct {
    float stride, unbias, beta1, beta2, rest1, rest2, epsilon;
} Adam;

static Adam next_step(const Stack *s) {
    FOR(i, s->depth) {
        const Layer *layer = &s->layers[i];
        ++*layer->weight.step, ++*layer->bias.step;
        if (layer->gain.value) ++*layer->gain.step, ++*layer->shift.step;
    }
    double step = *s->layers[0].weight.step;
    return (Adam){s->rate / (1 - pow(s->beta1, step)), 1 / sqrt(1 - pow(s->beta2, step)),
                  s->beta1, s->beta2, 1 - s->beta1, 1 - s->beta2, s->epsilon};
}

/* The moments of a dead unit decay into denormal numbers, which are many times slower. */
INLINE float flush(float x) { return fabsf(x) < 1e-30f ? 0 : x; }

static void descend(Adam a, const Parameter *p, int64_t first, const float *slope, int64_t n) {
    float *value = p->value + first, *mean = p->mean + first, *square = p->square + first;
    FOR(i, n) {
        float m = flush(a.beta1 * mean[i] + a.rest1 * slope[i]);
        float v = flush(a.beta2 * square[i] + a.rest2 * slope[i] * slope[i]);
        mean[i] = m, square[i] = v;
        value[i] -= a.stride * m / (sqrtf(v) * a.unbias + a.epsilon);
    }
}

static void approach(const Parameter *p, int64_t n, float tau) {
    if (p->slow) FOR(i, n) p->slow[i] += tau * (p->value[i] - p->slow[i]);
}

static void follow(const Stack *s, float tau) {
    FOR(i, s->depth) {
        const Layer *layer = &s->layers[i];
        int64_t n = s->count * layer->outputs;
        approach(&layer->weight, n * layer->inputs, tau), approach(&layer->bias, n, tau);
        approach(&layer->gain, n, tau), approach(&layer->shift, n, tau);
    }
}

/* One member of a stack, forward and backward */

enum Copy { CURRENT, SLOW };

INLINE const float *values(const Parameter *p, enum Copy copy, int64_t first) {
    return (copy == SLOW && p->slow ? p->slow : p->value) + first;
}

/* LayerNorm and ReLU: from `normal`, which is normalised in place, to `y`. */
static void activate(const Work *w, Vec *y, Vec *normal, Vec *scale, const float *gain,
                     const float *shift, int64_t n) {
    int64_t columns = w->span, p = w->pitch;
    float epsilon = w->learner->layer_norm_epsilon, each = 1.0f / n;
    for (int64_t j = 0; j < columns; j += 2) {
        Vec mean[2] = {ZERO, ZERO}, spread[2] = {ZERO, ZERO};
        FOR(i, n) FOR(k, 2) mean[k] += normal[i * p + j + k];
        FOR(k, 2) mean[k] *= each;
        FOR(i, n) FOR(k, 2) {
            Vec d = normal[i * p + j + k] - mean[k];
            spread[k] += d * d;
        }
        FOR(k, 2) {
            Vec variance = spread[k] * each + epsilon;
            FOR(lane, LANES) variance[lane] = sqrtf(variance[lane]);
            scale[j + k] = spread[k] = 1 / variance;
        }
        FOR(i, n) {
            float g = gain[i], s = shift[i];
            FOR(k, 2) {
                Vec z = (normal[i * p + j + k] - mean[k]) * spread[k], out = z * g + s;
                normal[i * p + j + k] = z;
                y[i * p + j + k] = unless(out < 0, out);
            }
        }
    }
}

/* Takes `w->slope` back through `activate`, and leaves the slopes of the gain and the shift. */
static void deactivate(const Work *w, const Vec *y, const Vec *normal, const Vec *scale,
                       const float *gain, int64_t n) {
    int64_t columns = w->span, p = w->pitch;
    Vec *slope = w->slope, *sum = w->sum, *moment = w->other_sum;
    FOR(j, columns) sum[j] = moment[j] = ZERO;
    FOR(i, n) {
        Vec by_gain = ZERO, by_shift = ZERO, g = all(gain[i]);
        FOR(j, columns) {
            Vec d = unless(y[i * p + j] <= 0, slope[i * p + j]), z = normal[i * p + j];
            by_shift += d, by_gain += d * z;
            slope[i * p + j] = d *= g;
            sum[j] += d, moment[j] += d * z;
        }
        w->gain_slope[i] = total(by_gain), w->shift_slope[i] = total(by_shift);
    }
    FOR(j, columns) sum[j] /= (float)n, moment[j] /= (float)n;
    FOR(i, n) FOR(j, columns) {
        slope[i * p + j] = (slope[i * p + j] - sum[j] - normal[i * p + j] * moment[j]) * scale[j];
    }
}

/* Runs on `w->input`, and returns the output's rows. */
static Vec *forward(const Work *w, const Trace *t, const Stack *s, int64_t member, enum Copy copy) {
    FOR(i, s->depth) {
        const Layer *layer = &s->layers[i];
        int64_t n = layer->outputs, first = member * n;
        Strided weight = {values(&layer->weight, copy, first * layer->inputs), 1, n};
        Vec *y = t->x[i + 1];
        multiply(layer->gain.value ? t->normal[i] : y, weight, t->x[i],
                 values(&layer->bias, copy, first), n, layer->inputs, w->learner->batch);
        if (layer->gain.value)
            activate(w, y, t->normal[i], t->scale[i], values(&layer->gain, copy, first),
                     values(&layer->shift, copy, first), n);
        else if (i < s->depth - 1)
            FOR(o, n) FOR(j, w->span) ROW(y, o)[j] = unless(ROW(y, o)[j] < 0, ROW(y, o)[j]);
    }
    return t->x[s->depth];
}

static void train_layer(const Work *w, const Layer *layer, int64_t member, const Vec *x,
                        Adam adam) {
    int64_t n = layer->outputs, first = member * n, batch = w->learner->batch;
    transpose(w->turned, (float *)w->slope, n, batch, w->pitch * LANES);
    multiply(w->weight_slope, (Strided){(float *)x, w->pitch * LANES, 1}, w->turned, NULL,
             layer->inputs, batch, n);
    FOR(i, layer->inputs) {
        descend(adam, &layer->weight, first * layer->inputs + i * n,
                (float *)(w->weight_slope + i * pitch(n)), n);
    }
    Vec *by_bias = (Vec *)w->bias_slope;
    FOR(j, span(n)) by_bias[j] = ZERO;
    FOR(b, batch) FOR(j, span(n)) by_bias[j] += w->turned[b * pitch(n) + j];
    descend(adam, &layer->bias, first, w->bias_slope, n);
    if (layer->gain.value) {
        descend(adam, &layer->gain, first, w->gain_slope, n);
        descend(adam, &layer->shift, first, w->shift_slope, n);
    }
}

/* Takes `w->slope` from the output back to the first layer's product. Trains if given `adam`. */
static void backward(Work *w, const Trace *t, const Stack *s, int64_t member, const Adam *adam) {
    for (int64_t i = s->depth - 1; i >= 0; i--) {
        const Layer *layer = &s->layers[i];
        int64_t n = layer->outputs, first = member * n;
        Vec *slope = w->slope, *y = t->x[i + 1];
        if (layer->gain.value)
            deactivate(w, y, t->normal[i], t->scale[i], layer->gain.value + first, n);
        else if (i < s->depth - 1)
            FOR(o, n) FOR(j, w->span) {
                ROW(slope, o)[j] = unless(ROW(y, o)[j] <= 0, ROW(slope, o)[j]);
            }
        if (i) /* before the weights move */
            multiply(w->next_slope, (Strided){layer->weight.value + first * layer->inputs, n, 1},
                     slope, NULL, layer->inputs, n, w->learner->batch);
        if (adam) train_layer(w, layer, member, t->x[i], *adam);
        if (i) w->slope = w->next_slope, w->next_slope = slope;
    }
}

/* The update */

INLINE int64_t outputs(const Stack *s) { return s->layers[s->depth - 1].outputs; }

/* From a stochastic actor's output, means and then deviations, to `w->action`. */
static void sample(Work *w, const Vec *raw) {
    int64_t actions = action_count(w->learner);
    FOR(a, actions) FOR(j, w->span) {
        Vec log_deviation = LOG_MIDDLE + LOG_REACH * squash(ROW(raw, actions + a)[j]);
        ROW(w->log_deviation, a)[j] = log_deviation;
        ROW(w->nudge, a)[j] = exponential(log_deviation) * ROW(w->noise, a)[j];
        ROW(w->action, a)[j] = squash(ROW(raw, a)[j] + ROW(w->nudge, a)[j]);
    }
}

/* From the next observation in `w->input` to `w->target`. Returns how many targets are kept. */
static int64_t set_targets(Work *w) {
    const Learner *l = w->learner;
    int64_t quantiles = outputs(&l->critics), kept = l->critics.count * quantiles;
    Vec *raw = forward(w, &w->actor, &l->actor, 0, SLOW);
    if (l->log_temperature) sample(w, raw);
    else FOR(a, action_count(l)) FOR(j, w->span) {
        ROW(w->action, a)[j] = clip(squash(ROW(raw, a)[j]) + ROW(w->noise, a)[j]);
    }
    FOR(c, l->critics.count) {
        memcpy(ROW(w->target, c * quantiles), forward(w, &w->critic, &l->critics, c, SLOW),
               quantiles * w->pitch * sizeof(Vec));
    }
    FOR(pass, l->dropped_quantiles) { /* each bubbles the highest that is left to the end */
        kept--;
        FOR(k, kept) FOR(j, w->span) {
            Vec x = ROW(w->target, k)[j], y = ROW(w->target, kept)[j];
            ROW(w->target, k)[j] = pick(x > y, y, x), ROW(w->target, kept)[j] = pick(x > y, x, y);
        }
    }
    FOR(k, kept) FOR(j, w->span) {
        ROW(w->target, k)[j] = w->reward[j] + w->discount[j] * ROW(w->target, k)[j];
    }
    return kept;
}

/* Leaves the mean Q and the loss in `report`. */
static void train_critics(Work *w, int64_t targets, double *report) {
    const Stack *critics = &w->learner->critics;
    int64_t quantiles = outputs(critics);
    float each = 1.0f / (critics->count * quantiles);
    Adam adam = next_step(critics);
    Vec mean_q = ZERO, mean_loss = ZERO;
    FOR(j, w->span) w->miss[j] = ZERO;
    FOR(c, critics->count) {
        Vec *output = forward(w, &w->critic, critics, c, CURRENT);
        FOR(i, quantiles) FOR(j, w->span) {
            Vec q = ROW(output, i)[j], level = all((i + 0.5f) / quantiles);
            Vec slope = ZERO, loss = ZERO, miss = ZERO, share = w->share[j] * each;
            FOR(k, targets) {
                Vec error = q - ROW(w->target, k)[j];
                miss += error;
                if (quantiles == 1) {
                    slope += 2 * error, loss += error * error;
                } else { /* the quantile Huber loss */
                    Vec clipped = clip(error), pull = clipped * pick(error > 0, 1 - level, level);
                    slope += pull, loss += pull * (error - 0.5f * clipped);
                }
            }
            ROW(w->slope, i)[j] = slope * share * w->weight[j] / (float)targets;
            w->miss[j] += miss * (each / targets);
            mean_q += q * share, mean_loss += loss * share * w->weight[j];
        }
        backward(w, &w->critic, critics, c, &adam);
    }
    report[0] = total(mean_q), report[1] = total(mean_loss) / targets;
}

/* Adds the entropy's share to `w->action_slope`, which is by then that of the tanh's input, and
 * leaves the slopes of the deviations. Then it moves the temperature. */
static void reward_entropy(Work *w) {
    const Learner *l = w->learner;
    int64_t actions = action_count(l);
    float temperature = expf(*l->log_temperature);
    Vec entropy = ZERO;
    FOR(a, actions) FOR(j, w->span) {
        Vec action = ROW(w->action, a)[j], log_deviation = ROW(w->log_deviation, a)[j];
        Vec worth = temperature * w->share[j], place = (log_deviation - LOG_MIDDLE) / LOG_REACH;
        Vec slope = ROW(w->action_slope, a)[j] += 2 * worth * action;
        ROW(w->slope, actions + a)[j] =
            (slope * ROW(w->nudge, a)[j] - worth) * LOG_REACH * (1 - place * place);
        Vec narrowing = 1.0001f - action * action;
        FOR(lane, LANES) narrowing[lane] = logf(narrowing[lane]);
        entropy += w->share[j] * (log_deviation + narrowing);
    }
    float lack = l->entropy - total(entropy) / actions;
    *l->log_temperature += l->temperature_rate * (lack > 1 ? 1 : lack < -1 ? -1 : lack);
}

static void train_actor(Work *w) {
    const Learner *l = w->learner;
    const Stack *critics = &l->critics;
    const Layer *entry = &critics->layers[0];
    int64_t actions = action_count(l), quantiles = outputs(critics), n = entry->outputs;
    float each = 1.0f / (critics->count * quantiles), penalty = 2 * l->saturation_penalty / actions;
    Vec *raw = forward(w, &w->actor, &l->actor, 0, CURRENT);
    if (l->log_temperature) sample(w, raw);
    else FOR(a, actions) FOR(j, w->span) ROW(w->action, a)[j] = squash(ROW(raw, a)[j]);
    FOR(a, actions) FOR(j, w->span) ROW(w->action_slope, a)[j] = ZERO;
    FOR(c, critics->count) {
        forward(w, &w->critic, critics, c, CURRENT);
        FOR(i, quantiles) FOR(j, w->span) ROW(w->slope, i)[j] = -each * w->share[j];
        backward(w, &w->critic, critics, c, NULL);
        Strided last_rows = {entry->weight.value + ((c + 1) * entry->inputs - actions) * n, n, 1};
        multiply(w->next_slope, last_rows, w->slope, NULL, actions, n, l->batch);
        FOR(a, actions) FOR(j, w->span) ROW(w->action_slope, a)[j] += ROW(w->next_slope, a)[j];
    }
    FOR(a, actions) FOR(j, w->span) {
        Vec action = ROW(w->action, a)[j];
        ROW(w->action_slope, a)[j] *= 1 - action * action;
    }
    if (l->log_temperature) reward_entropy(w);
    FOR(a, actions) FOR(j, w->span) {
        ROW(w->slope, a)[j] = ROW(w->action_slope, a)[j] + penalty * w->share[j] * ROW(raw, a)[j];
    }
    Adam adam = next_step(&l->actor);
    backward(w, &w->actor, &l->actor, 0, &adam);
}

/* Makes `count` updates after the `done` so far, on arrays shaped as in `Batches`. Leaves the last
 * one's mean Q and critic loss in `report`, and how far each transition's mean Q lay from its
 * target in `errors`. Returns 0, having changed nothing, if out of memory. */
int learn(const Learner *l, int64_t done, int64_t count, const float *observation,
          const float *action, const float *reward, const float *next_observation,
          const float *discount, const float *noise, const float *weight, float *errors,
          double *report) {
    int64_t batch = l->batch, inputs = l->actor.layers[0].inputs, actions = action_count(l);
    Work work = {.learner = l, .span = span(batch), .pitch = pitch(batch)}, *w = &work;
    void *memory;
    if (posix_memalign(&memory, 64, lay_out(w, NULL) * sizeof(Vec))) return 0;
    lay_out(w, memory);
    FOR(b, w->span * LANES) ((float *)w->share)[b] = b < batch ? 1.0f / batch : 0;

#define LOAD(to, array, n) transpose(to, (array) + u * batch * (n), batch, n, n)
    FOR(u, count) {
        LOAD(w->input, next_observation, inputs), LOAD(w->noise, noise, actions);
        LOAD(w->reward, reward, 1), LOAD(w->discount, discount, 1);
        int64_t targets = set_targets(w);

        LOAD(w->input, observation, inputs), LOAD(w->action, action, actions);
        LOAD(w->weight, weight, 1);
        train_critics(w, targets, report);
        FOR(b, batch) errors[u * batch + b] = fabsf(((float *)w->miss)[b]);
        if ((done + u + 1) % l->actor_delay == 0) train_actor(w);

        follow(&l->critics, l->tau), follow(&l->actor, l->tau);
    }
    free(memory);
    return 1;
}

#if defined(__x86_64__) && defined(__clang__)
#pragma clang attribute pop
#endif
