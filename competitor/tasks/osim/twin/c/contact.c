/* Contact as in Simbody's HuntCrossleyForce: Hertz's elastic force, Hunt and Crossley's (1975)
 * dissipation, and friction that grows with the slip until `slip_speed`.
 */

#include "twin.h"

typedef struct {
    double depth, radius;
    Vec point, normal; /* midway through the overlap, and towards the sphere */
} Overlap;

static inline int within(const Model *model, const Pair *pair, const Instant *now, double gap) {
    const Shape *shape = &model->shapes.at[pair->shape];
    Vec apart = now->centre[pair->sphere] - now->centre[pair->shape];
    double reach = shape->radius + model->shapes.at[pair->sphere].radius + gap;
    if (shape->radius) return dot(apart, apart) < reach * reach;
    return dot(apart, apply(&now->pose[shape->link].axes, shape->normal)) < reach;
}

static Overlap overlap_of(const Model *model, const Pair *pair, const Instant *now) {
    const Shape *shape = &model->shapes.at[pair->shape], *sphere = &model->shapes.at[pair->sphere];
    Vec centre = now->centre[pair->sphere], apart = centre - now->centre[pair->shape];
    Overlap overlap;
    if (shape->radius) {
        double distance = norm(apart), reach = shape->radius + sphere->radius;
        overlap.normal = 1 / distance * apart;
        overlap.depth = reach - distance;
        overlap.radius = shape->radius * sphere->radius / reach;
    } else {
        overlap.normal = apply(&now->pose[shape->link].axes, shape->normal);
        overlap.depth = sphere->radius - dot(apart, overlap.normal);
        overlap.radius = sphere->radius;
    }
    overlap.point = centre + (overlap.depth / 2 - sphere->radius) * overlap.normal;
    return overlap;
}

/* Lists the pairs that could meet within `seconds`. */
void find_near_pairs(const Model *model, const Instant *now, double seconds, Near *near) {
    const double fastest = 25; /* m/s, of one towards the other: a sprinter's foot */
    near->count = 0;
    for (const Pair *pair = model->pairs.at; pair < model->pairs.at + model->pairs.count; pair++)
        if (within(model, pair, now, fastest * seconds)) near->at[near->count++] = pair;
}

/* Adds a damper at the overlap, with one coefficient along the normal and another across it. */
static void add_damper(const Model *model, int64_t link, int64_t other, const Overlap *overlap,
                       double along, double across, Instant *now) {
    int64_t ours = model->links.at[link].movers, movers = ours ^ model->links.at[other].movers;
    int64_t rows[MAX_COORDINATES], count = 0;
    Vec motions[MAX_COORDINATES];
    for (int64_t row = 0; row < model->free; row++) {
        if (!(movers >> row & 1)) continue;
        Vec motion = (ours >> row & 1 ? 1 : -1) * velocity_at(now->motion[row], overlap->point);
        double parting = dot(motion, overlap->normal);
        Vec force = across * motion + (along - across) * parting * overlap->normal;
        rows[count] = row;
        motions[count++] = motion;
        for (int64_t k = 0; k < count; k++) now->damping[row][rows[k]] += dot(force, motions[k]);
    }
}

static void record(const Model *model, int64_t index, Vec force, Vec point, const Instant *now,
                   LoadReading *readings) {
    const Body *body = &model->bodies.at[index];
    Vec arm = point - locate(&now->pose[body->link], body->pose.origin);
    readings[index].force += force;
    readings[index].torque += cross(arm, force);
}

typedef struct {
    const Pair *pair;
    Overlap overlap;
    Vec slip;
    double pressure, damping; /* along the normal */
} Touch;

static Touch touch_of(const Model *model, const Pair *pair, const Instant *now) {
    const Shape *shape = &model->shapes.at[pair->shape], *sphere = &model->shapes.at[pair->sphere];
    const Material *m = &model->materials.at[pair->material];
    Overlap overlap = overlap_of(model, pair, now);
    Vec velocity = velocity_at(now->velocity[sphere->link], overlap.point) -
                   velocity_at(now->velocity[shape->link], overlap.point);
    double parting = dot(velocity, overlap.normal);
    double squeeze = m->stiffness * at_least(overlap.depth, 0);
    double elastic = 4. / 3 * squeeze * sqrt(overlap.radius * squeeze);
    double damping = 1.5 * m->dissipation * elastic;
    Vec slip = velocity - parting * overlap.normal;
    return (Touch){pair, overlap, slip, elastic - damping * parting, damping};
}

static void press(const Model *model, const Touch *touch, Instant *now, LoadReading *readings) {
    const Pair *pair = touch->pair;
    const Shape *shape = &model->shapes.at[pair->shape], *sphere = &model->shapes.at[pair->sphere];
    const Material *m = &model->materials.at[pair->material];
    double speed = norm(touch->slip), ratio = speed / m->slip_speed;
    double friction = m->dynamic_friction +
                      2 * (m->static_friction - m->dynamic_friction) / (1 + ratio * ratio);
    /* Friction's secant and not its tangent, so that a step can stop a slip but not reverse it. */
    double across =
        touch->pressure * (friction / at_least(speed, m->slip_speed) + m->viscous_friction);
    Vec point = touch->overlap.point;
    Vec force = touch->pressure * touch->overlap.normal - across * touch->slip;
    accumulate(&now->load[sphere->link], force_at(force, point), 1);
    accumulate(&now->load[shape->link], force_at(force, point), -1);
    add_damper(model, sphere->link, shape->link, &touch->overlap, touch->damping, across, now);
    if (readings) {
        readings += pair->material * model->bodies.count;
        record(model, sphere->body, force, point, now, readings);
        record(model, shape->body, -force, point, now, readings);
    }
}

/* GeneralContactSubsystem sweeps along the axis on which a material's shapes are most spread. */
static Vec sweep_axis(const Model *model, const Material *material, const Instant *now) {
    const Member *members = model->members.at + material->members.first;
    int64_t count = material->members.count;
    Vec mean = {0}, spread = {0};
    for (int64_t i = 0; i < count; i++)
        mean += 1. / count * now->centre[members[i].shape];
    for (int64_t i = 0; i < count; i++) {
        Vec off = now->centre[members[i].shape] - mean;
        spread += (Vec){fabs(off[X]), fabs(off[Y]), fabs(off[Z])};
    }
    if (spread[Z] > spread[X] && spread[Z] > spread[Y]) return (Vec){0, 0, 1};
    return spread[X] > spread[Y] ? (Vec){1, 0, 0} : (Vec){0, 1, 0};
}

/* Whether that sweep finds one pair before another of the same material. */
static int found_first(const Model *model, const Pair *one, const Pair *other, const Instant *now) {
    Vec axis = sweep_axis(model, &model->materials.at[one->material], now);
    int64_t shapes[4] = {one->shape, one->sphere, other->shape, other->sphere};
    double met[4];
    for (int i = 0; i < 4; i++) {
        double radius = model->shapes.at[shapes[i]].radius;
        met[i] = radius ? dot(now->centre[shapes[i]], axis) - radius : -INFINITY;
    }
    double ours = at_most(met[0], met[1]), theirs = at_most(met[2], met[3]);
    return ours != theirs ? ours < theirs : at_least(met[0], met[1]) < at_least(met[2], met[3]);
}

/* Shapes that part faster than they spring back press with no force. In OpenSim 4.6 such a touch
 * also cancels those of its material that are found after it: while a heel lifts quickly, its toes
 * bear nothing. That is hardly physics, but it happens in most strides, and it is the task.
 */
void add_contacts(const Model *model, const Near *near, Instant *now, LoadReading *readings) {
    Touch touches[MAX_PAIRS];
    int64_t count = 0;
    for (int64_t i = 0; i < near->count; i++)
        if (within(model, near->at[i], now, 0))
            touches[count++] = touch_of(model, near->at[i], now);
    for (const Touch *touch = touches; touch < touches + count; touch++) {
        if (touch->pressure <= 0) continue;
        int cancelled = 0;
        for (const Touch *other = touches; other < touches + count && !cancelled; other++)
            cancelled = other->pressure <= 0 && other->pair->material == touch->pair->material &&
                        found_first(model, other->pair, touch->pair, now);
        if (cancelled)
            note_switch(now, touch->pair - model->pairs.at);
        else
            press(model, touch, now, readings);
    }
}
