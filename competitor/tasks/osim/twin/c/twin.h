/* The twin's data, and what each of its files offers to the others. Units are SI, and radians. */

#pragma once

#include <stdint.h>

#include "algebra.h"

#define EXPORT __attribute__((visibility("default")))

/* A function marked FOR_AVX2 holds its own copy of all that it calls, with a `Vec` in one register.
 * The numbers are the same to the bit.
 */
#ifdef __x86_64__
#define FOR_AVX2 __attribute__((flatten, target("avx2")))
#define HAS_AVX2 __builtin_cpu_supports("avx2")
#else
#define FOR_AVX2
#define HAS_AVX2 0
#endif

enum { MAX_COORDINATES = 32, MAX_LINKS = 33, MAX_MUSCLES = 128, MAX_PATH = 32 };
enum { MAX_SHAPES = 128, MAX_PAIRS = 512 };

/* Everything from here to `Readings` is mirrored, field for field, in native.py. */

typedef struct {
    int64_t first, count;
} Span;

/* A curve is a span of these, in order. Each holds from its `start`, and the first also before. */
typedef struct {
    double start, value, slope, square, cube;
} Piece;

/* One of a joint's turns or slides, by a curve of one coordinate. */
typedef struct {
    int64_t coordinate, turns;
    Vec direction;
    Span curve;
} Axis;

/* Bodies that move as one. Link 0 is the ground, and a parent comes before its children. */
typedef struct {
    int64_t parent;
    int64_t movers; /* a bit for each free coordinate between the ground and this link */
    Span coordinates, axes;
    Pose joint; /* in the parent */
    double mass;
    Vec centre;
    Mat inertia; /* about the centre */
} Link;

/* A body of the model file, as it lies in its link. Body 0 is the ground. */
typedef struct {
    int64_t link;
    Pose pose;
} Body;

typedef struct {
    int64_t link;
    Vec place;
} Marker;

enum { FIXED, CONDITIONAL, MOVING };

/* A conditional point counts only from `low` to `high`. A moving one stands still outside them. */
typedef struct {
    int64_t kind, link, body, coordinate;
    Vec place;
    double low, high;
    Mat axes;       /* along which a moving point leaves `place` */
    Span curves[3]; /* and by how much */
} Point;

/* What one coordinate adds to a wrapped path's length, and the moment arm on it, from -pi to pi. */
typedef struct {
    int64_t coordinate;
    Span gain, arm;
} Term;

typedef struct {
    Span points, terms; /* with terms, the points are only for drawing */
    double rest_length; /* which the terms add to */
    double force, optimal_length, slack_length, width, shortest, top_speed;
    double tendon_strain, passive_strain, active_shape, passive_shape;
    double passive_scale; /* 1 / (exp(passive_shape) - 1) */
    double speed_shape, eccentric_force, linear_from;
    double rise_time, fall_time, least_activation;
} Muscle;

typedef struct {
    int64_t coordinate;
    double low, high, low_stiffness, high_stiffness, damping, transition;
} Limit;

typedef struct {
    int64_t coordinate;
    double rest, stiffness, damping;
} Spring;

/* A sphere, or with no radius a half-space, whose surface faces along `normal`. */
typedef struct {
    int64_t link, body;
    Vec place, normal;
    double radius;
} Shape;

/* One HuntCrossleyForce of the model. */
typedef struct {
    Span members;
    double stiffness; /* of two surfaces together, to the power 2/3 */
    double dissipation, static_friction, dynamic_friction, viscous_friction, slip_speed;
} Material;

/* One of a material's shapes. */
typedef struct {
    int64_t shape;
} Member;

typedef struct {
    int64_t material, shape, sphere;
} Pair;

#define TABLE(Type) struct { const Type *at; int64_t count; }

typedef struct {
    int64_t free; /* coordinates; the locked ones come after them */
    Vec gravity;
    TABLE(Piece) pieces;
    TABLE(Axis) axes;
    TABLE(Link) links;
    TABLE(Body) bodies;
    TABLE(Marker) markers;
    TABLE(Point) points;
    TABLE(Term) terms;
    TABLE(Muscle) muscles;
    TABLE(Limit) limits;
    TABLE(Spring) springs;
    TABLE(Shape) shapes;
    TABLE(Material) materials;
    TABLE(Member) members;
    TABLE(Pair) pairs;
} Model;

typedef struct {
    double position[MAX_COORDINATES], speed[MAX_COORDINATES];
    double activation[MAX_MUSCLES], fibre[MAX_MUSCLES];
    double excitation[MAX_MUSCLES], strength[MAX_MUSCLES];
    /* What the integrator remembers of its last step. */
    double acceleration[MAX_COORDINATES], lag[MAX_COORDINATES], fibre_rate[MAX_MUSCLES];
    uint64_t regime;
    int64_t jumps; /* steps of the last `twin_advance` in which a force jumped */
} State;

typedef struct {
    Vec position, velocity, acceleration, angles, angular_velocity, angular_acceleration;
} BodyReading;

typedef struct {
    double activation, fibre_length, fibre_velocity, fibre_force, tendon_force;
} MuscleReading;

typedef struct {
    Vec force, torque; /* about the body's origin */
} LoadReading;

/* Where to write what OpenSim would report of a state. */
typedef struct {
    double *position, *speed, *acceleration; /* [coordinates] */
    Vec *mass_centre;                        /* its position, velocity and acceleration */
    BodyReading *bodies;
    Vec *markers;
    MuscleReading *muscles;
    double *limits; /* [limits][force, energy] */
    double *springs;
    LoadReading *contacts; /* [materials][bodies] */
} Readings;

/* The equations of motion at one instant, which each kind of force adds to. */
typedef struct {
    const double *position, *speed;
    uint64_t regime; /* a hash of the switches at which a force jumps */
    Pose pose[MAX_LINKS];
    Spatial velocity[MAX_LINKS];
    Spatial bias[MAX_LINKS]; /* a link's acceleration if no coordinate accelerates */
    Spatial load[MAX_LINKS];
    Vec centre[MAX_SHAPES];
    Spatial motion[MAX_COORDINATES]; /* that a unit of speed gives */
    double force[MAX_COORDINATES];
    /* Lower triangles. `damping` is how much `force` falls as the speeds rise. */
    double mass[MAX_COORDINATES][MAX_COORDINATES], damping[MAX_COORDINATES][MAX_COORDINATES];
} Instant;

static inline void note_switch(Instant *now, uint64_t setting) {
    now->regime = now->regime * 1000003 + setting + 1;
}

typedef struct {
    double value, slope, bend;
} Sample;

static inline Sample sample(const Model *model, Span curve, double x) {
    const Piece *piece = model->pieces.at + curve.first;
    for (int64_t count = curve.count; count > 1; count -= count / 2)
        if (piece[count / 2].start <= x) piece += count / 2;
    double d = x - piece->start;
    return (Sample){piece->value + d * (piece->slope + d * (piece->square + d * piece->cube)),
                    piece->slope + d * (2 * piece->square + 3 * d * piece->cube),
                    2 * piece->square + 6 * d * piece->cube};
}

/* skeleton.c */
void place_links(const Model *, const double *position, const double *speed, Instant *);
void add_inertia(const Model *, Instant *);
void gather_loads(const Model *, Instant *);
void solve(int64_t size, double matrix[][MAX_COORDINATES], double *vector);

/* path.c */
typedef struct {
    int64_t count;
    double length;
    const Point *point[MAX_PATH];
    Vec place[MAX_PATH];
    Vec drift[MAX_PATH];   /* of a moving point, for a unit of its coordinate */
    Vec heading[MAX_PATH]; /* to the next point */
    int64_t term_count;
    const Term *terms;
    double arms[MAX_COORDINATES]; /* of each term */
} Path;

void trace_path(const Model *, const Muscle *, const Instant *, Path *);
void pull_path(const Path *, double tension, Instant *);

/* muscle.c. Forces are shares of the muscle's greatest isometric force. */
double step_activation(const Muscle *, double activation, double excitation, double h);
double step_fibre(const Muscle *, double length, double activation, double *fibre, double *rate,
                  double h);
MuscleReading read_muscle(const Muscle *, double length, double activation, double fibre);

/* contact.c and joints.c. The last arguments may be null. */
typedef struct {
    int64_t count;
    const Pair *at[MAX_PAIRS];
} Near;

void find_near_pairs(const Model *, const Instant *, double seconds, Near *);
void add_contacts(const Model *, const Near *, Instant *, LoadReading *);
void add_joint_forces(const Model *, Instant *, const Readings *);
