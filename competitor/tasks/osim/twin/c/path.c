/* A muscle's path, as straight lines between its points: OpenSim's GeometryPath without wrapping.
 *
 * It is traced afresh at every step. A table would smooth over the jump in length where a
 * conditional point switches, and agents learn to use such errors. Only a path that wraps over a
 * surface is looked up, in the curves of wraps.py, which keep their jumps.
 */

#include "twin.h"

/* As in MovingPathPoint, the place stops at the ends of the range, and its slope carries on. */
static Vec move_point(const Model *model, const Point *point, double q, Vec *drift) {
    double held = clamp(q, point->low, point->high), values[3], slopes[3];
    for (int i = 0; i < 3; i++) {
        Sample at = sample(model, point->curves[i], held);
        values[i] = at.value;
        slopes[i] = held == q ? at.slope : sample(model, point->curves[i], q).slope;
    }
    *drift = apply(&point->axes, (Vec){slopes[0], slopes[1], slopes[2]});
    return point->place + apply(&point->axes, (Vec){values[0], values[1], values[2]});
}

static void look_up(const Model *model, const Muscle *muscle, const Instant *now, Path *path) {
    path->length = muscle->rest_length;
    for (int64_t k = 0; k < path->term_count; k++) {
        const Term *term = &path->terms[k];
        double angle = remainder(now->position[term->coordinate], 2 * M_PI);
        path->length += sample(model, term->gain, angle).value;
        path->arms[k] = sample(model, term->arm, angle).value;
    }
}

void trace_path(const Model *model, const Muscle *muscle, const Instant *now, Path *path) {
    int64_t count = 0;
    for (int64_t k = 0; k < muscle->points.count; k++) {
        const Point *point = &model->points.at[muscle->points.first + k];
        const Pose *pose = &now->pose[point->link];
        double q = now->position[point->coordinate];
        Vec place = point->place, drift;
        if (point->kind == CONDITIONAL && (q < point->low || q > point->high)) continue;
        if (point->kind == MOVING) {
            place = move_point(model, point, q, &drift);
            path->drift[count] = apply(&pose->axes, drift);
        }
        path->point[count] = point;
        path->place[count++] = locate(pose, place);
    }
    double total = 0;
    for (int64_t k = 0; k + 1 < count; k++) {
        Vec line = path->place[k + 1] - path->place[k];
        double length = norm(line);
        if (path->point[k]->body != path->point[k + 1]->body)
            path->heading[k] = 1 / length * line;
        total += length;
    }
    path->count = count;
    path->length = total;
    path->terms = model->terms.at + muscle->terms.first;
    path->term_count = muscle->terms.count;
    if (path->term_count) look_up(model, muscle, now, path);
}

/* As in GeometryPath::produceForces, only a line from one body to another does work. */
void pull_path(const Path *path, double tension, Instant *now) {
    for (int64_t k = 0; k < path->term_count; k++)
        now->force[path->terms[k].coordinate] += tension * path->arms[k];
    if (path->term_count) return;
    for (int64_t k = 0; k + 1 < path->count; k++) {
        const Point *from = path->point[k], *to = path->point[k + 1];
        if (from->body == to->body) continue;
        Vec force = tension * path->heading[k];
        Spatial load = force_at(force, path->place[k]);
        accumulate(&now->load[from->link], load, 1);
        accumulate(&now->load[to->link], load, -1);
        if (from->kind == MOVING) now->force[from->coordinate] += dot(path->drift[k], force);
        if (to->kind == MOVING) now->force[to->coordinate] -= dot(path->drift[k + 1], force);
    }
}
