/* Vectors, poses, and the spatial algebra of Featherstone, Rigid Body Dynamics Algorithms (2008),
 * chapter 2. Every spatial quantity is in the ground's axes and about the ground's origin, so none
 * is ever transformed from one body to another.
 */

#pragma once

#include <math.h>

typedef struct {
    double x, y, z;
} Vec;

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

static inline Vec add(Vec a, Vec b) { return (Vec){a.x + b.x, a.y + b.y, a.z + b.z}; }
static inline Vec sub(Vec a, Vec b) { return (Vec){a.x - b.x, a.y - b.y, a.z - b.z}; }
static inline Vec scale(Vec a, double k) { return (Vec){k * a.x, k * a.y, k * a.z}; }
static inline Vec add_scaled(Vec a, Vec b, double k) { return add(a, scale(b, k)); }
static inline double dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline double norm(Vec a) { return sqrt(dot(a, a)); }
static inline Vec cross(Vec a, Vec b) {
    return (Vec){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline Vec apply(const Mat *m, Vec v) {
    return add_scaled(add_scaled(scale(m->x, v.x), m->y, v.y), m->z, v.z);
}
static inline Mat product(const Mat *a, const Mat *b) {
    return (Mat){apply(a, b->x), apply(a, b->y), apply(a, b->z)};
}
static inline Mat transposed(const Mat *m) {
    return (Mat){{m->x.x, m->y.x, m->z.x}, {m->x.y, m->y.y, m->z.y}, {m->x.z, m->y.z, m->z.z}};
}

static inline Vec locate(const Pose *pose, Vec place) {
    return add(pose->origin, apply(&pose->axes, place));
}
static inline Pose compose(const Pose *outer, const Pose *inner) {
    return (Pose){product(&outer->axes, &inner->axes), locate(outer, inner->origin)};
}

/* Rodrigues' formula, for a unit axis. */
static inline Mat rotation(Vec axis, double angle) {
    double c = cos(angle);
    Vec s = scale(axis, sin(angle)), t = scale(axis, 1 - c);
    return (Mat){add_scaled((Vec){c, s.z, -s.y}, t, axis.x),
                 add_scaled((Vec){-s.z, c, s.x}, t, axis.y),
                 add_scaled((Vec){s.y, -s.x, c}, t, axis.z)};
}

static inline void accumulate(Spatial *sum, Spatial term, double k) {
    sum->angular = add_scaled(sum->angular, term.angular, k);
    sum->linear = add_scaled(sum->linear, term.linear, k);
}
static inline double power(Spatial motion, Spatial load) {
    return dot(motion.angular, load.angular) + dot(motion.linear, load.linear);
}
static inline Vec velocity_at(Spatial motion, Vec point) {
    return add(motion.linear, cross(motion.angular, point));
}
static inline Spatial force_at(Vec force, Vec point) {
    return (Spatial){cross(point, force), force};
}

/* How fast a motion, or a load, changes when it is carried along at the velocity `v`. */
static inline Spatial carry_motion(Spatial v, Spatial m) {
    return (Spatial){cross(v.angular, m.angular),
                     add(cross(v.angular, m.linear), cross(v.linear, m.angular))};
}
static inline Spatial carry_load(Spatial v, Spatial f) {
    return (Spatial){add(cross(v.angular, f.angular), cross(v.linear, f.linear)),
                     cross(v.angular, f.linear)};
}
