/* `DDPG._update` from update.py, fused for one CPU core or two. fused.py calls it through ctypes.
 *
 * Activations are stored as [feature][sample]. A vector then holds one feature of several samples,
 * so LayerNorm, the truncation and the loss need no sums across lanes, layers may have any width,
 * and the weights are read where torch keeps them. Samples are padded to whole tiles, and the
 * padding has no share in any loss. NaN passes through every stage, so that divergence shows.
 *
 * Threads take whole critics, and split the actor by samples and its weights by rows. No sum is
 * split, so the result is the same to the bit for any number of them.
 */

#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#if defined(__linux__) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#define HAS_TILES
#include <sys/syscall.h>
#include <unistd.h>
#endif
#endif

enum { MAX_DEPTH = 9, MAX_THREADS = 4, BAND = 32 };
enum Way { PLAIN, PAIRED, TILED }; /* to multiply: floats, or bfloat16 in vectors or in tiles */
static const float LOG_MIDDLE = -1, LOG_REACH = 3; /* as in rollout/actors.py */

/* These four mirror the structures in fused.py. What a network lacks is null. */

typedef struct {
    float *value, *slow, *mean, *square, *step; /* the last three are Adam's */
} Parameter;

typedef struct {
    int64_t inputs, outputs;
    Parameter weight, bias, gain, shift;
    float *running_mean, *running_variance; /* with these, the norm is BatchNorm */
} Layer;

typedef struct {
    int64_t count, depth;
    double rate, beta1, beta2, epsilon, gate_pace;
    Parameter gate; /* the logarithm of a factor on each input */
    Layer layers[MAX_DEPTH];
} Stack;

typedef struct {
    Stack actor, critics;
    int64_t batch, threads, dropped_quantiles, actor_delay, way, wary, quantiles;
    double tau, saturation_penalty, norm_epsilon, running_rate;
    double reach; /* a factor on the critics' outputs */
    const float *bounds; /* null, or the lowest and the highest target */
    float *log_temperature; /* null unless the actor is stochastic */
    double entropy, temperature_rate; /* the first is the target for each action */
    double foresight; /* the weight of the critics' outputs that follow their quantiles */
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

/* The fastest way. Intel's processors multiply pairs in vectors too, but no faster than floats. */
int best_way(void) {
#ifdef __x86_64__
    unsigned a, b, c, d;
    if (!is_wide()) return PLAIN;
#ifdef HAS_TILES
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* as in Linux's arch/x86/xstate.rst */
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d) && d & 1 << 22 &&
        !syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA))
        return TILED;
#endif
    if (__builtin_cpu_is("amd") && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 1 << 5) return PAIRED;
#endif
    return PLAIN;
}
#endif

#include "vectors.h"

#include "products.h"

#include "network.h"

/* Working memory */

typedef struct { /* the caller's arrays, shaped as in `Batches` */
    int64_t done, count;
    const float *observation, *action, *reward, *next_observation, *discount, *noise, *weight;
    float *errors;
} Batches;

typedef struct { /* what all threads see */
    Batches in;
    double first_steps[2]; /* Adam's, of the actor and of the critics */
    Trace actor;
    Vec *observation, *action, *next_observation, *next_action, *proposal, *noise;
    Vec *log_deviation, *nudge; /* of a stochastic actor; the second is the deviation times noise */
    Vec *reward, *discount, *weight;
    Vec *future, *action_slopes, *figures; /* for each critic; the last has its miss, Q and loss */
    Vec *verdicts; /* each critic's, on the proposal: the sum of its quantiles */
    int64_t threads;
    atomic_int arrived, round;
} Table;

typedef struct { /* one thread's */
    Desk desk;
    Table *table;
    int64_t number;
    Trace critic;
    Slopes slopes;
    Vec *target;
} Work;

INLINE int64_t action_count(const Learner *l) {
    return l->critics.layers[0].inputs - l->actor.layers[0].inputs;
}

INLINE int64_t forecasts(const Learner *l) {
    return l->critics.layers[l->critics.depth - 1].outputs - l->quantiles;
}

typedef struct { /* with no memory, it only counts */
    Vec *memory;
    int64_t used, pitch;
} Arena;

static Vec *take(Arena *a, int64_t vectors) {
    a->used += (vectors + 3) / 4 * 4; /* whole cache lines, so that threads share none */
    return a->memory ? a->memory + a->used - (vectors + 3) / 4 * 4 : NULL;
}

#define ROWS(n) take(a, (n) * a->pitch)
#define FLOATS(n) ((float *)take(a, span(n)))

static void lay_trace(Arena *a, Trace *t, const Stack *s) {
    t->x[0] = ROWS(s->layers[0].inputs);
    FOR(i, s->depth) {
        int64_t n = s->layers[i].outputs;
        t->x[i + 1] = ROWS(n), t->normal[i] = ROWS(n), t->scale[i] = ROWS(1);
        t->centre[i] = FLOATS(n), t->reciprocal[i] = FLOATS(n);
    }
}

static void lay_out(Arena *a, const Learner *l, Table *t, Work *works) {
    const Stack *actor = &l->actor, *critics = &l->critics;
    int64_t seen = actor->layers[0].inputs, actions = action_count(l), widest = 0;
    int64_t pooled = critics->count * l->quantiles;
    lay_trace(a, &t->actor, actor);
    t->observation = ROWS(seen), t->next_observation = ROWS(seen);
    Vec **each[] = {&t->action, &t->next_action, &t->proposal, &t->noise, &t->log_deviation, &t->nudge};
    FOR(k, 6) *each[k] = ROWS(actions);
    t->reward = ROWS(1), t->discount = ROWS(1), t->weight = ROWS(1), t->future = ROWS(pooled);
    t->action_slopes = ROWS(critics->count * actions), t->figures = ROWS(3 * critics->count);
    t->verdicts = ROWS(critics->count);
    FOR(k, t->threads) {
        Work *w = works + k;
        lay_trace(a, &w->critic, critics);
        FOR(i, actor->depth) { /* which is the critics' depth too */
            int64_t n = actor->layers[i].outputs, m = critics->layers[i].outputs;
            if (m > n) n = m;
            if (n > widest) widest = n;
            w->slopes.of[i] = ROWS(n), w->slopes.gain[i] = FLOATS(n), w->slopes.shift[i] = FLOATS(n);
        }
        w->table = t, w->number = k, w->target = ROWS(pooled);
        Desk *d = &w->desk;
        d->learner = l, d->way = l->way, d->batch = whole(l->batch);
        d->share = ROWS(1), d->sum = ROWS(1), d->other_sum = ROWS(1);
        d->turned = take(a, l->batch * pitch(widest)), d->weight_slope = take(a, BAND * pitch(widest));
        int64_t side = seen + actions > widest ? seen + actions : widest, other = widest + l->batch;
        d->pairs = l->way ? take(a, (2 * side + l->batch + 32) * (pitch(other) + 4)) : NULL;
        d->floats = FLOATS(widest + seen + actions);
    }
}

/* Waits for all threads. It yields after a moment, in case one of them has no core. */
static void meet(Table *t) {
    if (t->threads == 1) return;
    int round = atomic_load(&t->round);
    if (atomic_fetch_add(&t->arrived, 1) == t->threads - 1) {
        atomic_store(&t->arrived, 0);
        atomic_fetch_add(&t->round, 1);
    }
    for (int64_t spins = 0; atomic_load(&t->round) == round; spins++)
        if (spins > 20000) sched_yield();
}

/* The update */

#define MY_CRITICS(c) for (int64_t c = w->number; c < critics->count; c += t->threads)

/* From the actor's output to `action`. A stochastic one's are means, and then deviations. */
static void choose(Work *w, Vec *action, const Vec *raw, int smoothed, Columns columns) {
    const Desk *d = &w->desk;
    const Table *t = w->table;
    int64_t actions = action_count(d->learner);
    FOR(a, actions) ACROSS(j, columns) {
        Vec mean = ROW(raw, a)[j], noise = ROW(t->noise, a)[j];
        if (d->learner->log_temperature) {
            Vec log_deviation = LOG_MIDDLE + LOG_REACH * squash(ROW(raw, actions + a)[j]);
            ROW(t->log_deviation, a)[j] = log_deviation;
            ROW(t->nudge, a)[j] = exponential(log_deviation) * noise;
            ROW(action, a)[j] = squash(mean + ROW(t->nudge, a)[j]);
        } else {
            ROW(action, a)[j] = smoothed ? clip(squash(mean) + noise) : squash(mean);
        }
    }
}

/* Reads this thread's samples of batch `u`, and has the actor act on them. */
static void act(Work *w, int64_t u, int actor_too) {
    const Desk *d = &w->desk;
    const Learner *l = d->learner;
    const Table *t = w->table;
    int64_t tiles = d->batch.end / 2, seen = l->actor.layers[0].inputs, actions = action_count(l);
    Columns mine = {tiles * w->number / t->threads * 2, tiles * (w->number + 1) / t->threads * 2,
                    d->batch.pitch};
#define LOAD(name, n) transpose(t->name, t->in.name + u * l->batch * (n), l->batch, n, n, mine)
    LOAD(observation, seen), LOAD(next_observation, seen), LOAD(action, actions);
    LOAD(noise, actions), LOAD(reward, 1), LOAD(discount, 1), LOAD(weight, 1);
    Vec *raw = forward(d, &t->actor, &l->actor, 0, SLOW, SAME, t->next_observation, NULL, mine);
    choose(w, t->next_action, raw, 1, mine);
    if (!actor_too) return;
    raw = forward(d, &t->actor, &l->actor, 0, CURRENT, SAME, t->observation, NULL, mine);
    choose(w, t->proposal, raw, 0, mine);
}

static void foresee(Work *w) {
    const Desk *d = &w->desk;
    const Table *t = w->table;
    const Stack *critics = &d->learner->critics;
    int64_t quantiles = d->learner->quantiles;
    MY_CRITICS(c) {
        if (critics->layers[0].running_mean)
            forward(d, &w->critic, critics, c, SLOW, FRESH, t->observation, t->action, d->batch);
        Vec *future = forward(d, &w->critic, critics, c, SLOW, SAME, t->next_observation,
                              t->next_action, d->batch);
        memcpy(ROW(t->future, c * quantiles), future, quantiles * d->batch.pitch * sizeof(Vec));
    }
}

/* Moves all critics' quantiles together, until their mean is that of the lowest critic. */
static void lower(const Desk *d, Vec *pooled, int64_t count, int64_t quantiles) {
    ACROSS(j, d->batch) {
        Vec least = all(INFINITY), sum = ZERO;
        FOR(c, count) {
            Vec own = ZERO;
            FOR(i, quantiles) own += ROW(pooled, c * quantiles + i)[j];
            least = pick(own < least, own, least), sum += own;
        }
        Vec shift = (least - sum / (float)count) / (float)quantiles;
        FOR(k, count * quantiles) ROW(pooled, k)[j] += shift;
    }
}

/* Each thread works them all out. Returns how many are kept. */
static int64_t set_targets(Work *w) {
    const Desk *d = &w->desk;
    const Learner *l = d->learner;
    const Table *t = w->table;
    int64_t kept = l->critics.count * l->quantiles;
    memcpy(w->target, t->future, kept * d->batch.pitch * sizeof(Vec));
    if (l->wary) lower(d, w->target, l->critics.count, l->quantiles);
    FOR(pass, l->dropped_quantiles) { /* each bubbles the highest that is left to the end */
        kept--;
        FOR(k, kept) ACROSS(j, d->batch) {
            Vec x = ROW(w->target, k)[j], y = ROW(w->target, kept)[j];
            ROW(w->target, k)[j] = pick(x > y, y, x), ROW(w->target, kept)[j] = pick(x > y, x, y);
        }
    }
    FOR(k, kept) ACROSS(j, d->batch) {
        ROW(w->target, k)[j] = t->reward[j] + t->discount[j] * (float)l->reach * ROW(w->target, k)[j];
    }
    if (!l->bounds) return kept;
    Vec low = all(l->bounds[0]), high = all(l->bounds[1]);
    FOR(k, kept) ACROSS(j, d->batch) {
        Vec x = ROW(w->target, k)[j];
        ROW(w->target, k)[j] = pick(x < low, low, pick(x > high, high, x));
    }
    return kept;
}

/* The slopes of a critic's guesses at how each feature changes, in units of its usual change. */
static void check_forecasts(Work *w, const Vec *guesses, Vec *slopes) {
    const Desk *d = &w->desk;
    const Learner *l = d->learner;
    const Table *t = w->table;
    FOR(i, forecasts(l)) {
        const Vec *now = ROW(t->observation, i), *then = ROW(t->next_observation, i);
        Vec square = ZERO;
        ACROSS(j, d->batch) square += (then[j] - now[j]) * (then[j] - now[j]) * d->share[j];
        float unit = 1 / sqrtf(total(square) + l->norm_epsilon), reach = l->reach;
        float each = l->foresight * reach / (l->critics.count * forecasts(l));
        ACROSS(j, d->batch) {
            Vec error = ROW(guesses, i)[j] * reach - (then[j] - now[j]) * unit;
            ROW(slopes, i)[j] = clip(error) * each * d->share[j] * t->weight[j];
        }
    }
}

/* Only the last update's loss is reported, so only with `last` is it worked out. */
INLINE void train_critic(Work *w, int64_t c, int64_t targets, Adam adam, int last) {
    const Desk *d = &w->desk;
    const Table *t = w->table;
    const Stack *critics = &d->learner->critics;
    int64_t quantiles = d->learner->quantiles;
    float each = 1.0f / (critics->count * quantiles), reach = d->learner->reach;
    Vec *output =
        forward(d, &w->critic, critics, c, CURRENT, FRESH, t->observation, t->action, d->batch);
    ACROSS(j, d->batch) {
        Vec sum_q = ZERO, loss = ZERO, sum_target = ZERO;
        Vec weight = d->share[j] * t->weight[j] * (each / targets);
        FOR(k, targets) sum_target += ROW(w->target, k)[j];
        FOR(i, quantiles) {
            Vec q = ROW(output, i)[j] * reach, level = all((i + 0.5f) / quantiles), slope = ZERO;
            FOR(k, targets) {
                Vec error = q - ROW(w->target, k)[j];
                if (quantiles == 1) {
                    slope += 2 * error, loss += error * error;
                } else { /* the quantile Huber loss */
                    Vec clipped = clip(error), pull = clipped * pick(error > 0, 1 - level, level);
                    slope += pull;
                    if (last) loss += pull * (error - 0.5f * clipped);
                }
            }
            ROW(w->slopes.of[critics->depth - 1], i)[j] = slope * weight * reach;
            sum_q += q;
        }
        ROW(t->figures, 3 * c)[j] = (sum_q - sum_target * ((float)quantiles / targets)) * each;
        ROW(t->figures, 3 * c + 1)[j] = sum_q * each * d->share[j];
        ROW(t->figures, 3 * c + 2)[j] = loss * weight;
    }
    check_forecasts(w, ROW(output, quantiles), ROW(w->slopes.of[critics->depth - 1], quantiles));
    backward(d, &w->critic, &w->slopes, critics, c, FRESH);
    train(d, &w->critic, &w->slopes, critics, c, adam, 0, 1);
}

/* The slope, by the actor's proposal, of minus this critic's share of the mean Q. */
static void judge(Work *w, int64_t c) {
    const Desk *d = &w->desk;
    const Table *t = w->table;
    const Stack *critics = &d->learner->critics;
    const Layer *entry = &critics->layers[0];
    int64_t actions = action_count(d->learner), quantiles = d->learner->quantiles, n = entry->outputs;
    int64_t first = (c + 1) * entry->inputs - actions;
    float each = d->learner->reach / (critics->count * quantiles);
    Vec *output =
        forward(d, &w->critic, critics, c, CURRENT, RUNNING, t->observation, t->proposal, d->batch);
    ACROSS(j, d->batch) ROW(t->verdicts, c)[j] = ZERO;
    FOR(i, quantiles) ACROSS(j, d->batch) {
        ROW(t->verdicts, c)[j] += ROW(output, i)[j];
        ROW(w->slopes.of[critics->depth - 1], i)[j] = -each * d->share[j];
    }
    FOR(i, forecasts(d->learner)) ACROSS(j, d->batch) {
        ROW(w->slopes.of[critics->depth - 1], quantiles + i)[j] = ZERO;
    }
    backward(d, &w->critic, &w->slopes, critics, c, RUNNING);
    Vec *slope = ROW(t->action_slopes, c * actions);
    multiply(slope, (Strided){entry->weight.value + first * n, n, 1},
             factor(w->slopes.of[0], n, d->batch, d->way, d->pairs), NULL, actions);
    if (critics->gate.value) FOR(a, actions) {
        float times = expf(critics->gate.value[first + a]);
        ACROSS(j, d->batch) ROW(slope, a)[j] *= times;
    }
}

/* That slope for action `a`, from all critics, or for a wary actor from the lowest alone. */
INLINE Vec advice(const Desk *d, const Table *t, int64_t a, int64_t j) {
    int64_t actions = action_count(d->learner), count = d->learner->critics.count;
    Vec slope = ZERO, least = all(INFINITY);
    FOR(c, count) {
        Vec own = ROW(t->action_slopes, c * actions + a)[j], verdict = ROW(t->verdicts, c)[j];
        if (!d->learner->wary) slope += own;
        else slope = pick(verdict >= least, slope, own * (float)count);
        least = pick(verdict >= least, least, verdict);
    }
    return slope;
}

static void train_actor(Work *w, Adam adam) {
    const Desk *d = &w->desk;
    const Learner *l = d->learner;
    Table *t = w->table;
    int64_t actions = action_count(l);
    float penalty = 2 * l->saturation_penalty / actions;
    float temperature = l->log_temperature ? expf(*l->log_temperature) : 0;
    Vec entropy = ZERO, *raw = t->actor.x[l->actor.depth], *out = w->slopes.of[l->actor.depth - 1];
    FOR(a, actions) ACROSS(j, d->batch) {
        Vec action = ROW(t->proposal, a)[j], slope = advice(d, t, a, j) * (1 - action * action);
        if (l->log_temperature) {
            Vec log_deviation = ROW(t->log_deviation, a)[j], worth = temperature * d->share[j];
            Vec place = (log_deviation - LOG_MIDDLE) / LOG_REACH;
            slope += 2 * worth * action;
            ROW(out, actions + a)[j] =
                (slope * ROW(t->nudge, a)[j] - worth) * LOG_REACH * (1 - place * place);
            entropy += d->share[j] * (log_deviation + logarithm(1.0001f - action * action));
        }
        ROW(out, a)[j] = slope + penalty * d->share[j] * ROW(raw, a)[j];
    }
    backward(d, &t->actor, &w->slopes, &l->actor, 0, SAME);
    meet(t); /* before any weight moves */
    train(d, &t->actor, &w->slopes, &l->actor, 0, adam, w->number, t->threads);
    if (l->log_temperature && !w->number) {
        float lack = l->entropy - total(entropy) / actions;
        *l->log_temperature += l->temperature_rate * (lack > 1 ? 1 : lack < -1 ? -1 : lack);
    }
}

static void work(Work *w) {
    const Desk *d = &w->desk;
    const Learner *l = d->learner;
    const Stack *critics = &l->critics;
    Table *t = w->table;
    double actor_step = t->first_steps[0];
    FOR(b, d->batch.end * LANES) ((float *)d->share)[b] = b < l->batch ? 1.0f / l->batch : 0;
#ifdef TILES
    if (d->way == TILED) claim_tiles();
#endif
    FOR(u, t->in.count) {
        int actor_too = (t->in.done + u + 1) % l->actor_delay == 0;
        act(w, u, actor_too);
        meet(t);
        foresee(w);
        meet(t);
        int64_t targets = set_targets(w);
        Adam adam = adam_at(critics, t->first_steps[1] + u + 1, l->tau);
        MY_CRITICS(c) {
            if (u == t->in.count - 1) train_critic(w, c, targets, adam, 1);
            else train_critic(w, c, targets, adam, 0);
            if (actor_too) project(d, critics, c), judge(w, c);
        }
        meet(t);
        if (!w->number) FOR(b, l->batch) {
            float miss = 0;
            FOR(c, critics->count) miss += ((float *)ROW(t->figures, 3 * c))[b];
            t->in.errors[u * l->batch + b] = fabsf(miss);
        }
        if (actor_too) train_actor(w, adam_at(&l->actor, ++actor_step, l->tau));
        else if (!w->number) follow(&l->actor, l->tau);
        if (actor_too || l->actor.layers[0].weight.slow) meet(t);
    }
#ifdef TILES
    if (d->way == TILED) release_tiles();
#endif
    if (!w->number) count_steps(&l->actor, actor_step - t->first_steps[0]);
}

static void *help(void *given) {
    Work *w = given;
#ifdef __linux__
    pthread_setname_np(pthread_self(), "kernel");
#endif
    while (atomic_load(&w->table->round) < 0) sched_yield(); /* until all have been started */
    work(w);
    return NULL;
}

/* Makes `count` updates after the `done` so far. Leaves the last one's mean Q and critic loss in
 * `report`, and how far each transition's mean Q lay from its target in `errors`. Returns 0, having
 * changed nothing, if out of memory. */
int learn(const Learner *l, int64_t done, int64_t count, const float *observation,
          const float *action, const float *reward, const float *next_observation,
          const float *discount, const float *noise, const float *weight, float *errors,
          double *report) {
    Table table = {
        {done, count, observation, action, reward, next_observation, discount, noise, weight, errors},
        {*l->actor.layers[0].weight.step, *l->critics.layers[0].weight.step},
        .threads = l->threads < MAX_THREADS ? l->threads : MAX_THREADS,
        .round = -1,
    };
    Work works[MAX_THREADS];
    Arena arena = {.pitch = pitch(l->batch)};
    lay_out(&arena, l, &table, works);
    void *memory;
    if (posix_memalign(&memory, 64, arena.used * sizeof(Vec))) return 0;
    arena = (Arena){memory, 0, arena.pitch};
    lay_out(&arena, l, &table, works);

    pthread_t helpers[MAX_THREADS];
    int64_t started = 1;
    while (started < table.threads && !pthread_create(helpers + started, NULL, help, works + started))
        started++;
    table.threads = started;
    atomic_store(&table.round, 0);
    work(works);
    while (--started) pthread_join(helpers[started], NULL);

    const Desk *d = &works->desk;
    FOR(k, 2) {
        report[k] = 0;
        FOR(c, l->critics.count) ACROSS(j, d->batch) report[k] += total(ROW(table.figures, 3 * c + 1 + k)[j]);
    }
    count_steps(&l->critics, count);
    free(memory);
    return 1;
}

#if defined(__x86_64__) && defined(__clang__)
#pragma clang attribute pop
#endif
