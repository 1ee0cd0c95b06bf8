/* What OpenSim would report of a state. Nothing here changes the state. */

#include <string.h>

#include "twin.h"

/* The angles of turns about x, then the new y, then the new z. */
static Vec body_fixed_angles(const Mat *m) {
    return (Vec){atan2(-m->z[Y], m->z[Z]), asin(clamp(m->z[X], -1, 1)), atan2(-m->y[X], m->x[X])};
}

/* From a spatial acceleration to a point's own (Featherstone, section 2.11). */
static Vec acceleration_at(Spatial velocity, Spatial acceleration, Vec point) {
    return velocity_at(acceleration, point) + cross(velocity.angular, velocity_at(velocity, point));
}

static void read_bodies(const Model *model, const Instant *now, const Readings *out) {
    Spatial acceleration[MAX_LINKS] = {0};
    Vec sums[3] = {0};
    double mass = 0;
    for (int64_t i = 1; i < model->links.count; i++) {
        const Link *link = &model->links.at[i];
        acceleration[i] = now->bias[i];
        for (int64_t row = 0; row < model->free; row++)
            if (link->movers >> row & 1)
                accumulate(&acceleration[i], now->motion[row], out->acceleration[row]);
    }
    for (int64_t i = 0; i < model->links.count; i++) {
        const Link *link = &model->links.at[i];
        Vec centre = locate(&now->pose[i], link->centre);
        Vec parts[3] = {centre, velocity_at(now->velocity[i], centre),
                        acceleration_at(now->velocity[i], acceleration[i], centre)};
        for (int k = 0; k < 3; k++) sums[k] += link->mass * parts[k];
        mass += link->mass;
    }
    for (int k = 0; k < 3; k++) out->mass_centre[k] = 1 / mass * sums[k];
    for (int64_t i = 0; i < model->bodies.count; i++) {
        const Body *body = &model->bodies.at[i];
        Pose pose = compose(&now->pose[body->link], &body->pose);
        Spatial v = now->velocity[body->link], a = acceleration[body->link];
        out->bodies[i] = (BodyReading){
            pose.origin, velocity_at(v, pose.origin), acceleration_at(v, a, pose.origin),
            body_fixed_angles(&pose.axes), v.angular, a.angular,
        };
    }
}

static void measure(const Model *model, const State *state, const Readings *out) {
    Instant now;
    Path path;
    place_links(model, state->position, state->speed, &now);
    add_inertia(model, &now);
    for (int64_t i = 0; i < model->muscles.count; i++) {
        const Muscle *muscle = &model->muscles.at[i];
        trace_path(model, muscle, &now, &path);
        MuscleReading *reading = &out->muscles[i];
        *reading = read_muscle(muscle, path.length, state->activation[i], state->fibre[i]);
        reading->fibre_force *= muscle->force * state->strength[i];
        reading->tendon_force *= muscle->force * state->strength[i];
        pull_path(&path, reading->tendon_force, &now);
    }
    memset(out->contacts, 0, model->materials.count * model->bodies.count * sizeof(LoadReading));
    Near near;
    find_near_pairs(model, &now, 0, &near);
    add_contacts(model, &near, &now, out->contacts);
    add_joint_forces(model, &now, out);
    gather_loads(model, &now);
    solve(model->free, now.mass, now.force);
    memcpy(out->position, state->position, sizeof state->position);
    memcpy(out->speed, state->speed, sizeof state->speed);
    memcpy(out->acceleration, now.force, model->free * sizeof(double));
    read_bodies(model, &now, out);
    for (int64_t i = 0; i < model->markers.count; i++)
        out->markers[i] = locate(&now.pose[model->markers.at[i].link], model->markers.at[i].place);
}

FOR_AVX2 static void measure_avx2(const Model *model, const State *state, const Readings *out) {
    measure(model, state, out);
}

EXPORT void twin_measure(const Model *model, const State *state, const Readings *out) {
    (HAS_AVX2 ? measure_avx2 : measure)(model, state, out);
}

/* Writes a muscle's points and its moment arm on each free coordinate. Returns how many points. */
EXPORT int64_t twin_path(const Model *model, const State *state, int64_t muscle, Vec *places,
                         double *arms) {
    Instant now;
    Path path;
    place_links(model, state->position, state->speed, &now);
    trace_path(model, &model->muscles.at[muscle], &now, &path);
    pull_path(&path, 1, &now);
    gather_loads(model, &now);
    memcpy(places, path.place, path.count * sizeof(Vec));
    memcpy(arms, now.force, model->free * sizeof(double));
    return path.count;
}

/* So that native.py can tell a library that was built from other sources. */
EXPORT int64_t twin_size(void) {
    return sizeof(Model) + sizeof(State) + sizeof(Readings) + sizeof(Piece) + sizeof(Axis) +
           sizeof(Link) + sizeof(Body) + sizeof(Point) + sizeof(Muscle) + sizeof(Limit) +
           sizeof(Spring) + sizeof(Shape) + sizeof(Material) + sizeof(Member) + sizeof(Pair) +
           sizeof(Marker) + sizeof(Term);
}
