/* Steps that are accurate to the second order, with one evaluation of the forces in each.
 *
 * The skeleton moves by velocity Verlet, which neither feeds nor drains the tendons' and contacts'
 * springs. Friction and dampers are too stiff for that, so they act on the speed
 *
 *     predicted + IMPLICIT * h * (new acceleration - old acceleration).
 *
 * At 1/2 that would be Verlet's own speed, and a planted foot would ring. At 3/4 the ringing dies
 * fastest, by 1/sqrt(3) a step. The state shows this speed, and `lag` leads back to Verlet's.
 *
 * Steps are of one size, except that one in which a force jumps is taken again in halves.
 */

#include "twin.h"

static const double IMPLICIT = 0.75;
static const int HALVINGS = 3;
static const double WILDEST_SPEED = 500; /* rad/s or m/s; past it, the state has blown up */

/* In passes: a fibre's step is one long chain of roots and divisions, and the processor overlaps
 * those of several muscles only where they follow each other closely.
 */
static void step_muscles(const Model *model, State *state, Instant *now, double h) {
    const Muscle *muscles = model->muscles.at;
    int64_t count = model->muscles.count;
    Path paths[count + 1]; /* C has no empty arrays */
    double tension[MAX_MUSCLES];
    for (int64_t i = 0; i < count; i++)
        state->activation[i] =
            step_activation(&muscles[i], state->activation[i], state->excitation[i], h);
    for (int64_t i = 0; i < count; i++) {
        trace_path(model, &muscles[i], now, &paths[i]);
        note_switch(now, paths[i].count);
    }
    for (int64_t i = 0; i < count; i++)
        tension[i] = step_fibre(&muscles[i], paths[i].length, state->activation[i],
                                &state->fibre[i], &state->fibre_rate[i], h);
    for (int64_t i = 0; i < count; i++)
        pull_path(&paths[i], tension[i] * muscles[i].force * state->strength[i], now);
}

/* Solves (M + IMPLICIT h D) change = force - M acceleration, and leaves the change in `force`. */
static void solve_change(int64_t size, const double *acceleration, Instant *now, double h) {
    for (int64_t i = 0; i < size; i++) {
        for (int64_t j = 0; j <= i; j++) {
            now->force[i] -= now->mass[i][j] * acceleration[j];
            if (j < i) now->force[j] -= now->mass[i][j] * acceleration[i];
            now->mass[i][j] += IMPLICIT * h * now->damping[i][j];
        }
    }
    solve(size, now->mass, now->force);
}

/* Returns 0 if the state blew up. */
static int step(const Model *model, const Near *near, State *state, double h) {
    Instant now;
    for (int64_t i = 0; i < model->free; i++) {
        double speed = state->speed[i] + state->lag[i];
        state->position[i] += h * (speed + h / 2 * state->acceleration[i]);
        state->speed[i] = speed + h * state->acceleration[i];
    }
    place_links(model, state->position, state->speed, &now);
    add_inertia(model, &now);
    step_muscles(model, state, &now, h);
    add_contacts(model, near, &now, 0);
    add_joint_forces(model, &now, 0);
    gather_loads(model, &now);
    solve_change(model->free, state->acceleration, &now, h);
    state->jumps += state->regime != now.regime;
    state->regime = now.regime;
    for (int64_t i = 0; i < model->free; i++) {
        double change = now.force[i];
        state->acceleration[i] += change;
        state->speed[i] += IMPLICIT * h * change;
        state->lag[i] = (0.5 - IMPLICIT) * h * change;
        if (!(fabs(state->speed[i]) < WILDEST_SPEED)) return 0;
    }
    return 1;
}

FOR_AVX2 static int step_avx2(const Model *model, const Near *near, State *state, double h) {
    return step(model, near, state, h);
}

static int step_with_care(const Model *model, const Near *near, State *state, double h,
                          int halvings) {
    State before = *state;
    int whole = (HAS_AVX2 ? step_avx2 : step)(model, near, state, h);
    if (!halvings || (whole && state->regime == before.regime)) return whole;
    *state = before;
    return step_with_care(model, near, state, h / 2, halvings - 1) &&
           step_with_care(model, near, state, h / 2, halvings - 1);
}

EXPORT int twin_advance(const Model *model, State *state, double seconds, int64_t steps) {
    Instant now;
    Near near;
    place_links(model, state->position, state->speed, &now);
    find_near_pairs(model, &now, seconds, &near);
    state->jumps = 0;
    for (int64_t i = 0; i < steps; i++)
        if (!step_with_care(model, &near, state, seconds / steps, HALVINGS)) return 0;
    return 1;
}
