/* One member of a stack of perceptrons: forward, backward, and Adam. */

typedef struct { /* what a forward pass leaves for the backward one, and that for Adam */
    Vec *x[MAX_DEPTH + 1];  /* each layer's input, then the output */
    Vec *normal[MAX_DEPTH]; /* the norm's output before its gain and shift */
    Vec *scale[MAX_DEPTH];  /* LayerNorm's: one row, the reciprocal of the deviation */
    float *centre[MAX_DEPTH], *reciprocal[MAX_DEPTH]; /* BatchNorm's, for each unit */
} Trace;

typedef struct { /* of the loss */
    Vec *of[MAX_DEPTH]; /* by each layer's product */
    float *gain[MAX_DEPTH], *shift[MAX_DEPTH];
} Slopes;

typedef struct { /* one thread's */
    const Learner *learner;
    Columns batch;
    Vec *share; /* one row: each sample's in a mean, which for the padding is 0 */
    Vec *turned, *weight_slope, *sum, *other_sum;
    enum Way way;
    Vec *pairs; /* room for a product's two sides in bfloat16 */
    float *floats;
} Desk;

#define ROW(matrix, i) ((matrix) + (i) * d->batch.pitch)

enum Copy { CURRENT, SLOW };

/* Whose statistics BatchNorm takes: this batch's, the last pass's, or the running ones. */
enum Statistics { FRESH, SAME, RUNNING };

INLINE const float *values(const Parameter *p, enum Copy copy, int64_t first) {
    return p->value ? (copy == SLOW && p->slow ? p->slow : p->value) + first : NULL;
}

INLINE Vec rectify(Vec x) { return unless(x < 0, x); }

/* Forward */

static void layer_norm(const Desk *d, const Trace *t, int64_t i, const float *gain,
                       const float *shift, int64_t n, Columns columns) {
    Vec *y = t->x[i + 1], *normal = t->normal[i];
    int64_t p = columns.pitch;
    float epsilon = d->learner->norm_epsilon, each = 1.0f / n;
    for (int64_t j = columns.first; j < columns.end; j += 2) {
        Vec mean[2] = {ZERO, ZERO}, spread[2] = {ZERO, ZERO};
        FOR(o, n) FOR(k, 2) mean[k] += normal[o * p + j + k];
        FOR(k, 2) mean[k] *= each;
        FOR(o, n) FOR(k, 2) {
            Vec gap = normal[o * p + j + k] - mean[k];
            spread[k] += gap * gap;
        }
        FOR(k, 2) {
            Vec variance = spread[k] * each + epsilon;
            FOR(lane, LANES) variance[lane] = sqrtf(variance[lane]);
            t->scale[i][j + k] = spread[k] = 1 / variance;
        }
        FOR(o, n) {
            float g = gain[o], s = shift[o];
            FOR(k, 2) {
                Vec z = (normal[o * p + j + k] - mean[k]) * spread[k];
                normal[o * p + j + k] = z, y[o * p + j + k] = rectify(z * g + s);
            }
        }
    }
}

static void batch_norm(const Desk *d, const Trace *t, int64_t i, const Layer *layer, int64_t first,
                       enum Copy copy, enum Statistics statistics) {
    const float *gain = values(&layer->gain, copy, first), *shift = values(&layer->shift, copy, first);
    float *mean = layer->running_mean + first, *variance = layer->running_variance + first;
    float *centre = t->centre[i], *reciprocal = t->reciprocal[i], rate = d->learner->running_rate;
    const Vec *share = d->share;
    const Columns columns = d->batch;
    int64_t n = layer->outputs;
    /* In passes over all units, so that one unit's sum need not wait for the one before. */
    if (statistics == FRESH) {
        FOR(o, n) {
            Vec sum = ZERO, *z = ROW(t->normal[i], o);
            ACROSS(j, columns) sum += z[j] * share[j];
            centre[o] = total(sum);
        }
        FOR(o, n) {
            Vec sum = ZERO, *z = ROW(t->normal[i], o), m = all(centre[o]);
            ACROSS(j, columns) sum += (z[j] - m) * (z[j] - m) * share[j];
            reciprocal[o] = total(sum);
        }
        if (copy == CURRENT) FOR(o, n) {
            mean[o] += rate * (centre[o] - mean[o]);
            variance[o] += rate * (reciprocal[o] - variance[o]);
        }
    } else if (statistics == RUNNING) {
        FOR(o, n) centre[o] = mean[o], reciprocal[o] = variance[o];
    }
    float epsilon = d->learner->norm_epsilon;
    if (statistics != SAME) FOR(o, n) reciprocal[o] = 1 / sqrtf(reciprocal[o] + epsilon);
    FOR(o, n) {
        Vec *z = ROW(t->normal[i], o), *y = ROW(t->x[i + 1], o);
        float m = centre[o], r = reciprocal[o], g = gain[o], s = shift[o];
        ACROSS(j, columns) y[j] = rectify((z[j] = (z[j] - m) * r) * g + s);
    }
}

/* Its input is the rows of `observation`, then any of `action`. Returns the output's rows. */
static Vec *forward(const Desk *d, const Trace *t, const Stack *s, int64_t member, enum Copy copy,
                    enum Statistics statistics, const Vec *observation, const Vec *action,
                    Columns columns) {
    int64_t inputs = s->layers[0].inputs, seen = d->learner->actor.layers[0].inputs;
    const float *gate = values(&s->gate, copy, member * inputs);
    FOR(i, inputs) {
        const Vec *from = i < seen ? ROW(observation, i) : ROW(action, i - seen);
        Vec *to = ROW(t->x[0], i), gain = all(gate ? expf(gate[i]) : 1);
        ACROSS(j, columns) to[j] = from[j] * gain;
    }
    FOR(i, s->depth) {
        const Layer *layer = &s->layers[i];
        int64_t n = layer->outputs, first = member * n;
        Strided weight = {values(&layer->weight, copy, first * layer->inputs), 1, n};
        Vec *y = t->x[i + 1];
        multiply(layer->gain.value ? t->normal[i] : y, weight,
                 factor(t->x[i], layer->inputs, columns, i < s->depth - 1 ? d->way : PLAIN, d->pairs),
                 values(&layer->bias, copy, first), n);
        if (layer->running_mean) batch_norm(d, t, i, layer, first, copy, statistics);
        else if (layer->gain.value)
            layer_norm(d, t, i, values(&layer->gain, copy, first),
                       values(&layer->shift, copy, first), n, columns);
        else if (i < s->depth - 1) FOR(o, n) ACROSS(j, columns) ROW(y, o)[j] = rectify(ROW(y, o)[j]);
    }
    return t->x[s->depth];
}

/* Backward */

static void undo_layer_norm(const Desk *d, const Trace *t, const Slopes *slopes, int64_t i,
                            const float *gain, int64_t n) {
    const Columns columns = d->batch;
    const int64_t p = columns.pitch;
    const Vec *y = t->x[i + 1], *normal = t->normal[i], *scale = t->scale[i];
    Vec *slope = slopes->of[i], *sum = d->sum, *moment = d->other_sum;
    ACROSS(j, columns) sum[j] = moment[j] = ZERO;
    FOR(o, n) {
        Vec by_gain = ZERO, by_shift = ZERO, g = all(gain[o]);
        ACROSS(j, columns) {
            Vec e = unless(y[o * p + j] <= 0, slope[o * p + j]), z = normal[o * p + j];
            by_shift += e, by_gain += e * z;
            slope[o * p + j] = e *= g;
            sum[j] += e, moment[j] += e * z;
        }
        slopes->gain[i][o] = total(by_gain), slopes->shift[i][o] = total(by_shift);
    }
    ACROSS(j, columns) sum[j] /= (float)n, moment[j] /= (float)n;
    FOR(o, n) ACROSS(j, columns) {
        slope[o * p + j] = (slope[o * p + j] - sum[j] - normal[o * p + j] * moment[j]) * scale[j];
    }
}

static void undo_batch_norm(const Desk *d, const Trace *t, const Slopes *slopes, int64_t i,
                            const float *gain, int64_t n, enum Statistics statistics) {
    const Columns columns = d->batch;
    const Vec *share = d->share;
    FOR(o, n) {
        Vec by_gain = ZERO, by_shift = ZERO, *slope = ROW(slopes->of[i], o);
        const Vec *y = ROW(t->x[i + 1], o), *z = ROW(t->normal[i], o);
        float times = gain[o] * t->reciprocal[i][o];
        ACROSS(j, columns) {
            Vec e = unless(y[j] <= 0, slope[j]);
            by_shift += e, by_gain += e * z[j], slope[j] = e * times;
        }
        slopes->gain[i][o] = total(by_gain), slopes->shift[i][o] = total(by_shift);
    }
    if (statistics == FRESH) FOR(o, n) {
        float times = gain[o] * t->reciprocal[i][o];
        float sum = times * slopes->shift[i][o], moment = times * slopes->gain[i][o];
        Vec *slope = ROW(slopes->of[i], o), *z = ROW(t->normal[i], o);
        ACROSS(j, columns) slope[j] -= share[j] * (sum + z[j] * moment);
    }
}

/* From the slopes of the last layer, to those of all. */
static void backward(const Desk *d, const Trace *t, const Slopes *slopes, const Stack *s,
                     int64_t member, enum Statistics statistics) {
    for (int64_t i = s->depth - 1; i >= 0; i--) {
        const Layer *layer = &s->layers[i];
        int64_t n = layer->outputs, first = member * n;
        Vec *slope = slopes->of[i], *y = t->x[i + 1];
        if (layer->running_mean)
            undo_batch_norm(d, t, slopes, i, layer->gain.value + first, n, statistics);
        else if (layer->gain.value) undo_layer_norm(d, t, slopes, i, layer->gain.value + first, n);
        else if (i < s->depth - 1) FOR(o, n) ACROSS(j, d->batch) {
            ROW(slope, o)[j] = unless(ROW(y, o)[j] <= 0, ROW(slope, o)[j]);
        }
        if (i) multiply(slopes->of[i - 1], (Strided){layer->weight.value + first * layer->inputs, n, 1},
                        factor(slope, n, d->batch, d->way, d->pairs), NULL, layer->inputs);
    }
}

/* Adam */

typedef struct {
    float stride, unbias, beta1, beta2, rest1, rest2, epsilon;
    float tau; /* by which slow copies then follow */
} Adam;

static Adam adam_at(const Stack *s, double step, float tau) {
    return (Adam){s->rate / (1 - pow(s->beta1, step)), 1 / sqrt(1 - pow(s->beta2, step)),
                  s->beta1, s->beta2, 1 - s->beta1, 1 - s->beta2, s->epsilon, tau};
}

static void count_steps(const Stack *s, int64_t steps) {
    if (s->gate.step) *s->gate.step += steps;
    FOR(i, s->depth) {
        const Layer *l = &s->layers[i];
        float *each[] = {l->weight.step, l->bias.step, l->gain.step, l->shift.step};
        FOR(k, 4) if (each[k]) *each[k] += steps;
    }
}

/* The moments of a dead unit decay into denormal numbers, which are many times slower. */
INLINE float flush(float x) { return fabsf(x) < 1e-30f ? 0 : x; }

static void approach(const Parameter *p, int64_t first, int64_t n, float tau) {
    if (p->slow && tau) FOR(i, n) p->slow[first + i] += tau * (p->value[first + i] - p->slow[first + i]);
}

static void descend(Adam a, const Parameter *p, int64_t first, const float *restrict slope,
                    int64_t n) {
    float *restrict value = p->value + first, *restrict mean = p->mean + first;
    float *restrict square = p->square + first;
    FOR(i, n) {
        float m = flush(a.beta1 * mean[i] + a.rest1 * slope[i]);
        float v = flush(a.beta2 * square[i] + a.rest2 * slope[i] * slope[i]);
        mean[i] = m, square[i] = v;
        value[i] -= a.stride * m / (sqrtf(v) * a.unbias + a.epsilon);
    }
    approach(p, first, n, a.tau);
}

static void follow(const Stack *s, float tau) {
    approach(&s->gate, 0, s->count * s->layers[0].inputs, tau);
    FOR(i, s->depth) {
        const Layer *l = &s->layers[i];
        int64_t n = s->count * l->outputs;
        approach(&l->weight, 0, n * l->inputs, tau), approach(&l->bias, 0, n, tau);
        approach(&l->gain, 0, n, tau), approach(&l->shift, 0, n, tau);
    }
}

typedef float Loose __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

static float dot(const float *x, const float *y, int64_t n) {
    Vec sum = ZERO;
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES) sum += *(const Loose *)(x + i) * *(const Loose *)(y + i);
    float rest = total(sum);
    for (; i < n; i++) rest += x[i] * y[i];
    return rest;
}

/* Trains the weights' rows that fall to this `part` of `parts`. The first part trains the rest. */
static void train(const Desk *d, const Trace *t, const Slopes *slopes, const Stack *s,
                  int64_t member, Adam adam, int64_t part, int64_t parts) {
    int64_t batch = d->learner->batch, down = d->batch.pitch * LANES;
    int64_t band = d->way == TILED ? BAND : 24; /* in whole tiles of either kind */
    FOR(i, s->depth) {
        const Layer *layer = &s->layers[i];
        int64_t n = layer->outputs, first = member * n, p = pitch(n);
        int64_t low = layer->inputs * part / parts, high = layer->inputs * (part + 1) / parts;
        Factor turned =
            turned_factor((float *)slopes->of[i], n, batch, down, d->way, d->pairs, d->turned);
        for (int64_t top = low; top < high; top += band) { /* whose slopes stay in the cache */
            int64_t rows = high - top < band ? high - top : band;
            multiply(d->weight_slope, (Strided){(float *)ROW(t->x[i], top), down, 1}, turned, NULL, rows);
            FOR(r, rows) {
                int64_t at = first * layer->inputs + (top + r) * n;
                float *slope = (float *)(d->weight_slope + r * p);
                if (!i && s->gate.value) d->floats[top + r] = dot(layer->weight.value + at, slope, n);
                descend(adam, &layer->weight, at, slope, n);
            }
        }
        if (!i && s->gate.value) {
            Adam quick = adam;
            quick.stride *= s->gate_pace;
            descend(quick, &s->gate, member * layer->inputs + low, d->floats + low, high - low);
        }
        if (part) continue;
        if (layer->bias.value) {
            FOR(o, n) {
                Vec sum = ZERO;
                ACROSS(j, d->batch) sum += ROW(slopes->of[i], o)[j];
                d->floats[o] = total(sum);
            }
            descend(adam, &layer->bias, first, d->floats, n);
        }
        if (layer->gain.value) {
            descend(adam, &layer->gain, first, slopes->gain[i], n);
            descend(adam, &layer->shift, first, slopes->shift[i], n);
        }
    }
}

/* Brings the weights of each unit under a BatchNorm back to a length of 1. */
static void project(const Desk *d, const Stack *s, int64_t member) {
    FOR(i, s->depth) {
        const Layer *layer = &s->layers[i];
        if (!layer->running_mean) continue;
        int64_t n = layer->outputs;
        float *restrict weight = layer->weight.value + member * n * layer->inputs;
        float *restrict length = d->floats;
        FOR(o, n) length[o] = 0;
        FOR(r, layer->inputs) FOR(o, n) length[o] += weight[r * n + o] * weight[r * n + o];
        FOR(o, n) length[o] = 1 / sqrtf(length[o]);
        FOR(r, layer->inputs) FOR(o, n) weight[r * n + o] *= length[o];
    }
}
