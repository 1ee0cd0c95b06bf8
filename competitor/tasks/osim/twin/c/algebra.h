/* Vectors, poses, and the spatial algebra of Featherstone, Rigid Body Dynamics Algorithms (2008),
 * chapter 2. Every spatial quantity is in the ground's axes and about the ground's origin, so none
 * is ever transformed from one body to another.
 */

#pragma once

#include <math.h>

/* With a fourth number that is always 0, so that one instruction can work on a whole vector. */
typedef double Vec __attribute__((vector_size(32), aligned(8)));
enum { X, Y, Z };

typedef struct {
    Vec x, y, z; /* the columns */
} Mat;

typedef struct {
    Mat axes;
    Vec origin;
} Pose;

/* A motion is an angular and a linear velocity. A load is a torque and a force. */
typedef struct {
    Vec angular, linear;
} Spatial;

/* Unlike fmax and fmin these compile to one instruction. A NaN in `x` passes through. */
static inline double at_least(double x, double low) { return x < low ? low : x; }
static inline double at_most(double x, double high) { return x > high ? high : x; }
static inline double clamp(double x, double low, double high) {
    return at_most(at_least(x, low), high);
}

static inline double dot(Vec a, Vec b) {
    Vec terms = a * b;
    return terms[X] + terms[Y] + terms[Z];
}
static inline double norm(Vec a) { return sqrt(dot(a, a)); }
static inline Vec cycled(Vec a) { return (Vec){a[Y], a[Z], a[X], a[3]}; }
static inline Vec cross(Vec a, Vec b) { return cycled(a * cycled(b) - cycled(a) * b); }

static inline Vec apply(const Mat *m, Vec v) { return m->x * v[X] + m->y * v[Y] + m->z * v[Z]; }
static inline Mat product(const Mat *a, const Mat *b) {
    return (Mat){apply(a, b->x), apply(a, b->y), apply(a, b->z)};
}
static inline Mat transposed(const Mat *m) {
    return (Mat){{m->x[X], m->y[X], m->z[X]},
                 {m->x[Y], m->y[Y], m->z[Y]},
                 {m->x[Z], m->y[Z], m->z[Z]}};
}

static inline Vec locate(const Pose *pose, Vec place) {
    return pose->origin + apply(&pose->axes, place);
}
static inline Pose compose(const Pose *outer, const Pose *inner) {
    return (Pose){product(&outer->axes, &inner->axes), locate(outer, inner->origin)};
}

/* Rodrigues' formula, for a unit axis. */
static inline Mat rotation(Vec axis, double angle) {
    double c = cos(angle);
    Vec s = sin(angle) * axis, t = (1 - c) * axis;
    return (Mat){(Vec){c, s[Z], -s[Y]} + axis[X] * t,
                 (Vec){-s[Z], c, s[X]} + axis[Y] * t,
                 (Vec){s[Y], -s[X], c} + axis[Z] * t};
}

static inline void accumulate(Spatial *sum, Spatial term, double k) {
    sum->angular += k * term.angular;
    sum->linear += k * term.linear;
}
static inline double power(Spatial motion, Spatial load) {
    return dot(motion.angular, load.angular) + dot(motion.linear, load.linear);
}
static inline Vec velocity_at(Spatial motion, Vec point) {
    return motion.linear + cross(motion.angular, point);
}
static inline Spatial force_at(Vec force, Vec point) {
    return (Spatial){cross(point, force), force};
}

/* How fast a motion, or a load, changes when it is carried along at the velocity `v`. */
static inline Spatial carry_motion(Spatial v, Spatial m) {
    return (Spatial){cross(v.angular, m.angular),
                     cross(v.angular, m.linear) + cross(v.linear, m.angular)};
}
static inline Spatial carry_load(Spatial v, Spatial f) {
    return (Spatial){cross(v.angular, f.angular) + cross(v.linear, f.linear),
                     cross(v.angular, f.linear)};
}
