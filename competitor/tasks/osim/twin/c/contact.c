/* Contact as in Simbody's HuntCrossleyForce: Hertz's elastic force, Hunt and Crossley's (1975)
 * dissipation, and friction that grows with the slip until `slip_speed`.
 */

#include "twin.h"

typedef struct {
    double depth, radius;
    Vec point, normal; /* midway through the overlap, and towards the sphere */
} Overlap;

static inline Overlap overlap_of(const Shape *shape, const Shape *sphere, const Instant *now) {
    Vec centre = locate(&now->pose[sphere->link], sphere->place);
    Vec apart = sub(centre, locate(&now->pose[shape->link], shape->place));
    Overlap overlap;
    if (shape->radius) {
        double distance = norm(apart), reach = shape->radius + sphere->radius;
        overlap.normal = scale(apart, 1 / distance);
        overlap.depth = reach - distance;
        overlap.radius = shape->radius * sphere->radius / reach;
    } else {
        overlap.normal = apply(&now->pose[shape->link].axes, shape->normal);
        overlap.depth = sphere->radius - dot(apart, overlap.normal);
        overlap.radius = sphere->radius;
    }
    overlap.point = add_scaled(centre, overlap.normal, overlap.depth / 2 - sphere->radius);
    return overlap;
}

/* Lists the pairs that could meet within `seconds`, and returns their number. */
int64_t find_near_pairs(const Model *model, const Instant *now, double seconds, const Pair **near) {
    const double fastest = 40; /* m/s, of one towards the other: three times a sprinter's foot */
    int64_t count = 0;
    for (const Pair *pair = model->pairs.at; pair < model->pairs.at + model->pairs.count; pair++) {
        const Shape *shapes = model->shapes.at;
        if (overlap_of(&shapes[pair->shape], &shapes[pair->sphere], now).depth > -fastest * seconds)
            near[count++] = pair;
    }
    return count;
}

/* Adds a damper at the overlap, with one coefficient along the normal and another across it. */
static void add_damper(const Model *model, int64_t link, int64_t other, const Overlap *overlap,
                       double along, double across, Instant *now) {
    int64_t ours = model->links.at[link].movers, movers = ours ^ model->links.at[other].movers;
    int64_t rows[MAX_COORDINATES], count = 0;
    Vec motions[MAX_COORDINATES];
    for (int64_t row = 0; row < model->free; row++) {
        if (!(movers >> row & 1)) continue;
        Vec motion = scale(velocity_at(now->motion[row], overlap->point), ours >> row & 1 ? 1 : -1);
        Vec force = add_scaled(scale(motion, across), overlap->normal,
                               (along - across) * dot(motion, overlap->normal));
        rows[count] = row;
        motions[count++] = motion;
        for (int64_t k = 0; k < count; k++) now->damping[row][rows[k]] += dot(force, motions[k]);
    }
}

static void record(const Model *model, int64_t index, Vec force, Vec point, const Instant *now,
                   LoadReading *readings) {
    const Body *body = &model->bodies.at[index];
    Vec arm = sub(point, locate(&now->pose[body->link], body->pose.origin));
    readings[index].force = add(readings[index].force, force);
    readings[index].torque = add(readings[index].torque, cross(arm, force));
}

void add_contact(const Model *model, const Pair *pair, Instant *now, LoadReading *readings) {
    const Shape *shape = &model->shapes.at[pair->shape], *sphere = &model->shapes.at[pair->sphere];
    const Material *m = &model->materials.at[pair->material];
    Overlap overlap = overlap_of(shape, sphere, now);
    if (overlap.depth <= 0) return;

    Vec velocity = sub(velocity_at(now->velocity[sphere->link], overlap.point),
                       velocity_at(now->velocity[shape->link], overlap.point));
    double parting = dot(velocity, overlap.normal), squeeze = m->stiffness * overlap.depth;
    double elastic = 4. / 3 * squeeze * sqrt(overlap.radius * squeeze);
    double along = 1.5 * m->dissipation * elastic, pressure = elastic - along * parting;
    if (pressure <= 0) return;

    Vec slip = add_scaled(velocity, overlap.normal, -parting);
    double speed = norm(slip), ratio = speed / m->slip_speed;
    double friction = m->dynamic_friction +
                      2 * (m->static_friction - m->dynamic_friction) / (1 + ratio * ratio);
    /* Friction's secant and not its tangent, so that a step can stop a slip but not reverse it. */
    double across = pressure * (friction / at_least(speed, m->slip_speed) + m->viscous_friction);

    Vec force = add_scaled(scale(overlap.normal, pressure), slip, -across);
    accumulate(&now->load[sphere->link], force_at(force, overlap.point), 1);
    accumulate(&now->load[shape->link], force_at(force, overlap.point), -1);
    add_damper(model, sphere->link, shape->link, &overlap, along, across, now);
    if (readings) {
        readings += pair->material * model->bodies.count;
        record(model, sphere->body, force, overlap.point, now, readings);
        record(model, shape->body, scale(force, -1), overlap.point, now, readings);
    }
}
