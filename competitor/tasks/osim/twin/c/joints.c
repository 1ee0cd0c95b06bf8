/* Forces on single coordinates: OpenSim's CoordinateLimitForce and SpringGeneralizedForce. */

#include "twin.h"

/* Simbody's Function::Step, from 0 to 1 with no jump in slope or bend. */
static double smooth_step(double x) { return x >= 1 ? 1 : x * x * x * (10 + x * (6 * x - 15)); }

/* The work of pushing `depth` into a limit of unit stiffness. */
static double limit_energy(double depth, double transition) {
    double x = depth / transition;
    if (x >= 1) return depth * depth / 2 - transition * transition / 7;
    return depth * depth * x * x * x * (2 + x * (6. / 7 * x - 2.5));
}

static void exert(const Model *model, int64_t row, double force, double damping, Instant *now) {
    if (row >= model->free) return;
    now->force[row] += force;
    now->damping[row][row] += damping;
}

void add_joint_forces(const Model *model, Instant *now, const Readings *readings) {
    for (int64_t i = 0; i < model->limits.count; i++) {
        const Limit *limit = &model->limits.at[i];
        double q = now->position[limit->coordinate], force = 0, energy = 0;
        double past = q - clamp(q, limit->low, limit->high);
        if (past) {
            double stiffness = past > 0 ? limit->high_stiffness : limit->low_stiffness;
            double engaged = smooth_step(fabs(past) / limit->transition);
            force = -engaged * (stiffness * past + limit->damping * now->speed[limit->coordinate]);
            energy = stiffness * limit_energy(fabs(past), limit->transition);
            exert(model, limit->coordinate, force, engaged * limit->damping, now);
        }
        if (readings) {
            readings->limits[2 * i] = force;
            readings->limits[2 * i + 1] = energy;
        }
    }
    for (int64_t i = 0; i < model->springs.count; i++) {
        const Spring *spring = &model->springs.at[i];
        double force = -spring->stiffness * (now->position[spring->coordinate] - spring->rest) -
                       spring->damping * now->speed[spring->coordinate];
        exert(model, spring->coordinate, force, spring->damping, now);
        if (readings) readings->springs[i] = force;
    }
}
