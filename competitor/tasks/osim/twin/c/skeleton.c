/* The rigid bodies, after Featherstone (2008): the recursive Newton-Euler algorithm of chapter 5
 * for the forces, and the composite-rigid-body algorithm of chapter 6 for the mass matrix.
 */

#include "twin.h"

typedef struct {
    double mass;
    Vec moment; /* the mass times its centre */
    Mat tensor;
} Inertia;

/* Starts an instant: how each link lies and moves, and where each shape is, with no force yet. */
void place_links(const Model *model, const double *position, const double *speed, Instant *now) {
    now->position = position;
    now->speed = speed;
    now->regime = 0;
    for (int64_t i = 0; i < model->free; i++) {
        now->motion[i] = (Spatial){0};
        now->force[i] = 0;
        for (int64_t j = 0; j <= i; j++) now->mass[i][j] = now->damping[i][j] = 0;
    }
    now->pose[0] = model->links.at[0].joint;
    now->velocity[0] = now->bias[0] = now->load[0] = (Spatial){0};

    for (int64_t i = 1; i < model->links.count; i++) {
        const Link *link = &model->links.at[i];
        Pose pose = compose(&now->pose[link->parent], &link->joint);
        Spatial velocity = now->velocity[link->parent], bias = now->bias[link->parent];
        for (int64_t k = 0; k < link->axes.count; k++) {
            const Axis *axis = &model->axes.at[link->axes.first + k];
            Sample amount = sample(model, axis->curve, position[axis->coordinate]);
            Vec direction = apply(&pose.axes, axis->direction);
            Spatial unit = {.linear = direction};
            if (axis->turns) {
                Mat turn = rotation(axis->direction, amount.value);
                pose.axes = product(&pose.axes, &turn);
                unit = (Spatial){direction, cross(pose.origin, direction)};
            } else {
                pose.origin += amount.value * direction;
            }
            if (axis->coordinate >= model->free) continue;
            double rate = speed[axis->coordinate];
            accumulate(&now->motion[axis->coordinate], unit, amount.slope);
            accumulate(&bias, carry_motion(velocity, unit), amount.slope * rate);
            accumulate(&bias, unit, amount.bend * rate * rate);
            accumulate(&velocity, unit, amount.slope * rate);
        }
        now->pose[i] = pose;
        now->velocity[i] = velocity;
        now->bias[i] = bias;
        now->load[i] = (Spatial){0};
    }
    for (int64_t i = 0; i < model->shapes.count; i++) {
        const Shape *shape = &model->shapes.at[i];
        now->centre[i] = shape->link ? locate(&now->pose[shape->link], shape->place) : shape->place;
    }
}

static Inertia inertia_of(const Link *link, const Pose *pose) {
    Mat back = transposed(&pose->axes), half = product(&pose->axes, &link->inertia);
    Mat tensor = product(&half, &back);
    Vec centre = locate(pose, link->centre), moment = link->mass * centre;
    double spread = dot(moment, centre); /* the parallel-axis theorem */
    tensor.x += (Vec){spread, 0, 0} - centre[X] * moment;
    tensor.y += (Vec){0, spread, 0} - centre[Y] * moment;
    tensor.z += (Vec){0, 0, spread} - centre[Z] * moment;
    return (Inertia){link->mass, moment, tensor};
}

static inline Spatial momentum(const Inertia *inertia, Spatial v) {
    return (Spatial){apply(&inertia->tensor, v.angular) + cross(inertia->moment, v.linear),
                     inertia->mass * v.linear - cross(inertia->moment, v.angular)};
}

static void join(Inertia *whole, const Inertia *part) {
    whole->mass += part->mass;
    whole->moment += part->moment;
    whole->tensor.x += part->tensor.x;
    whole->tensor.y += part->tensor.y;
    whole->tensor.z += part->tensor.z;
}

/* Fills the mass matrix, and loads each link with gravity and the forces of its own motion. */
void add_inertia(const Model *model, Instant *now) {
    Inertia inertia[MAX_LINKS];
    for (int64_t i = 1; i < model->links.count; i++) {
        inertia[i] = inertia_of(&model->links.at[i], &now->pose[i]);
        Spatial velocity = now->velocity[i], bias = now->bias[i];
        bias.linear -= model->gravity;
        accumulate(&now->load[i], momentum(&inertia[i], bias), -1);
        accumulate(&now->load[i], carry_load(velocity, momentum(&inertia[i], velocity)), -1);
    }
    for (int64_t i = model->links.count - 1; i > 0; i--) {
        const Link *link = &model->links.at[i];
        for (int64_t k = 0; k < link->coordinates.count; k++) {
            int64_t row = link->coordinates.first + k;
            Spatial needed = momentum(&inertia[i], now->motion[row]);
            for (int64_t column = 0; column <= row; column++)
                if (link->movers >> column & 1)
                    now->mass[row][column] = power(now->motion[column], needed);
        }
        if (link->parent) join(&inertia[link->parent], &inertia[i]);
    }
}

/* Turns the loads on the links into forces on the coordinates. */
void gather_loads(const Model *model, Instant *now) {
    for (int64_t i = model->links.count - 1; i > 0; i--) {
        const Link *link = &model->links.at[i];
        for (int64_t k = 0; k < link->coordinates.count; k++) {
            int64_t row = link->coordinates.first + k;
            now->force[row] += power(now->motion[row], now->load[i]);
        }
        accumulate(&now->load[link->parent], now->load[i], 1);
    }
}

/* Solves in place, given a lower triangle. Eliminating from the last row up keeps the zeros between
 * one limb and another (Featherstone, section 6.5).
 */
void solve(int64_t size, double matrix[][MAX_COORDINATES], double *vector) {
    for (int64_t k = size - 1; k >= 0; k--) {
        double inverse = 1 / matrix[k][k];
        for (int64_t i = k - 1; i >= 0; i--) {
            if (matrix[k][i] == 0) continue;
            double share = matrix[k][i] * inverse;
            for (int64_t j = 0; j <= i; j++) matrix[i][j] -= share * matrix[k][j];
            vector[i] -= share * vector[k];
            matrix[k][i] = share;
        }
        vector[k] *= inverse;
    }
    for (int64_t k = 0; k < size; k++)
        for (int64_t i = 0; i < k; i++) vector[k] -= matrix[k][i] * vector[i];
}
