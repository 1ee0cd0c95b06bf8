/* The muscle of Thelen (2003), J. Biomech. Eng. 125, in the form of OpenSim's Thelen2003Muscle: a
 * fibre of fixed width, at an angle to an elastic tendon.
 */

#include "twin.h"

/* The tendon's curve is exponential up to this force, with this shape, and straight beyond. */
static const double TOE_FORCE = 0.33, TOE_SHAPE = 3;

static const int MOST_ROUNDS = 20;
static const double SETTLED = 0.02; /* a correction's share of the tendon's stretch at full force */

/* MuscleFirstOrderActivationDynamicModel. The state itself is not clamped: with no excitation it
 * sinks below the least activation, and the muscle then answers late.
 */
static double activation_rate(const Muscle *m, double activation, double excitation) {
    double a = clamp(activation, m->least_activation, 1), pace = 0.5 + 1.5 * a;
    return excitation > a ? (excitation - a) / (m->rise_time * pace)
                          : (excitation - a) * pace / m->fall_time;
}

/* The midpoint rule, in several parts if the muscle is quick for the step. */
double step_activation(const Muscle *m, double activation, double excitation, double h) {
    double longest = at_least(at_most(m->rise_time, m->fall_time) / 4, h / 1000);
    for (double left = h; left > 0; left -= longest) {
        double part = at_most(left, longest);
        double middle = activation + part / 2 * activation_rate(m, activation, excitation);
        activation += part * activation_rate(m, middle, excitation);
    }
    return activation;
}

/* The forces on a fibre of one length, and how they fall as it lengthens. */
typedef struct {
    double tendon, tendon_slope;
    double contractile, contractile_slope; /* what is left for the active element to bear */
    double isometric;                      /* what that would bear at rest */
    double secant;                         /* of the pennation angle */
} Balance;

/* Thelen2003Muscle::calcfse, where the toe's end follows from the curve's being smooth. */
static inline double tendon_force(const Muscle *m, double stretch, double *slope) {
    const double rise = TOE_FORCE / expm1(TOE_SHAPE), climb = TOE_SHAPE * (rise + TOE_FORCE);
    double per_toe = (climb + 1 - TOE_FORCE) / (climb * m->tendon_strain * m->slack_length);
    double x = stretch * per_toe;
    if (x <= 0) return *slope = 0;
    if (x > 1) {
        *slope = climb * per_toe;
        return TOE_FORCE + climb * (x - 1);
    }
    double grown = rise * exp(TOE_SHAPE * x);
    *slope = TOE_SHAPE * grown * per_toe;
    return grown - rise;
}

static inline Balance balance(const Muscle *m, double length, double a, double fibre) {
    double along = sqrt(fibre * fibre - m->width * m->width), per_along = 1 / along, stiffness;
    double secant = fibre * per_along, tangent = m->width * per_along;
    double tendon = tendon_force(m, length - along - m->slack_length, &stiffness);
    double strain = fibre / m->optimal_length - 1, passive = 0, passive_slope = 0;
    if (strain > 0) { /* calcfpe */
        double growth = m->passive_shape / m->passive_strain;
        double grown = m->passive_scale * exp(growth * strain);
        passive = grown - m->passive_scale;
        passive_slope = grown * growth / m->optimal_length;
    }
    return (Balance){
        .tendon = tendon,
        .tendon_slope = stiffness * secant,
        .contractile = tendon * secant - passive,
        .contractile_slope =
            stiffness * secant * secant + tendon * tangent * tangent * per_along + passive_slope,
        .isometric = a * exp(-strain * strain / m->active_shape), /* calcfal */
        .secant = secant,
    };
}

/* The speed n at which the active element bears x = load - give * n times its isometric force.
 *
 * By calcdlceN, n = (x - 1) / (p + q x), with one p and q for shortening and another for
 * lengthening, so n is the root of a quadratic. Past either end the curve follows its tangent.
 */
static inline double yielding_speed(const Muscle *m, double load, double give) {
    double p = 1, q = 1 / m->speed_shape, end = 0;
    if (load > 1) {
        q = -(2 + 2 * q) / (m->eccentric_force - 1);
        p = -q * m->eccentric_force;
        end = m->linear_from * m->eccentric_force;
    }
    double per_end = 1 / (p + q * end), at_end = (end - 1) * per_end;
    double beyond = load - give * at_end - end;
    if (beyond * at_end > 0) {
        double slope = (p + q) * per_end * per_end;
        return at_end + slope * beyond / (1 + slope * give);
    }
    double b = p + give + q * load;
    return 2 * (load - 1) / (b + sqrt(b * b + 4 * give * q * (1 - load)));
}

static inline double unloaded_speed(const Muscle *m, double a) {
    return (0.25 + 0.75 * a) * m->top_speed;
}

/* Moves the fibre to the step's end, where the path has `length`, and returns the tendon's force.
 *
 * A resting fibre settles in microseconds, so the step is implicit: BDF2, by Newton's method on the
 * elastic forces. After a jump, the last step says nothing of the next, and it is backward Euler.
 */
double step_fibre(const Muscle *m, double length, double activation, double *fibre, double *rate,
                  double h) {
    double a = clamp(activation, m->least_activation, 1), unloaded = unloaded_speed(m, a);
    int smooth = fabs(*rate) < 2 * m->top_speed;
    double coasting = smooth ? h * *rate : 0, reach = (smooth ? 2. / 3 : 1) * h * unloaded;
    double base = *fibre + coasting / 3, next = at_least(*fibre + coasting, m->shortest);
    double tendon = 0;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        Balance b = balance(m, length, a, next);
        double per_force = 1 / b.isometric;
        double load = (b.contractile + b.contractile_slope * (next - base)) * per_force;
        double speed = yielding_speed(m, load, b.contractile_slope * reach * per_force);
        double correction = at_least(base + reach * speed, m->shortest) - next;
        next += correction;
        tendon = at_least(b.tendon - b.tendon_slope * correction, 0);
        if (fabs(correction) * b.secant < SETTLED * m->tendon_strain * m->slack_length) break;
    }
    *rate = (next - *fibre) / h;
    *fibre = next;
    return tendon;
}

MuscleReading read_muscle(const Muscle *m, double length, double activation, double fibre) {
    double a = clamp(activation, m->least_activation, 1);
    fibre = at_least(fibre, m->shortest);
    Balance b = balance(m, length, a, fibre);
    double speed = unloaded_speed(m, a) * yielding_speed(m, b.contractile / b.isometric, 0);
    if (fibre <= m->shortest && speed <= 0) return (MuscleReading){a, fibre, 0, 0, b.tendon};
    return (MuscleReading){a, fibre, speed, b.tendon * b.secant, b.tendon};
}
