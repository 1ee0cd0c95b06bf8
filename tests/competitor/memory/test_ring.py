import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competitor.learners.device_copy import DeviceCopy
from competitor.memory.ring import Ring
from competitor.policy.normaliser import Normaliser

DISCOUNT = 0.5


def fill(ring, chunks):
    """Frame t of episode e is [100e + t]; so are the action and the reward that led to it.

    Returns each episode's last frame and whether it fell there, and all frames in stored order.
    """
    lanes, ends, order = {}, {}, []
    for lane, steps, end in chunks:
        if lane not in lanes:
            first = 100 * len(ends)
            lanes[lane] = ring.begin(np.float32([first])), first
            order.append(first)
        tail, last = lanes.pop(lane)
        values = np.arange(last + 1, last + steps + 1, dtype=np.float32)
        tail = ring.extend(tail, values[:, None], values, values[:, None], end == "fell")
        order += values.tolist()
        ends[last // 100] = last + steps, end == "fell"
        if not end:
            lanes[lane] = tail, last + steps
    return ends, order


def sample(ring, shape, window, n_step, recency=0):
    return ring.gather(
        ring.draw(shape, window, n_step, DISCOUNT, np.random.default_rng(0), recency)
    )


def expected(frame, ends, window, n_step):
    start, (last, fell) = frame // 100 * 100, ends[frame // 100]
    stop = min(frame + n_step, last)
    return (
        [max(frame - back, start) for back in reversed(range(window))],
        [frame + 1],
        sum(DISCOUNT**i * reward for i, reward in enumerate(range(frame + 1, stop + 1))),
        [max(stop - back, start) for back in reversed(range(window))],
        0 if fell and stop == last else DISCOUNT ** (stop - frame),
    )


chunks = st.lists(
    st.tuples(st.integers(0, 2), st.integers(1, 5), st.sampled_from(["", "", "fell", "cut"])),
    max_size=18,
).map(lambda drawn: [*drawn, (3, 2, "")])


@given(chunks, st.integers(8, 40), st.integers(1, 4), st.integers(1, 4))
def test_samples_are_exactly_the_whole_transitions_held(chunks, capacity, window, n_step):
    ring = Ring(capacity, 1, 1)
    ends, order = fill(ring, chunks)
    held = {int(frame) for frame in order[-capacity:]}
    starts = {frame for frame in held if frame + 1 in held}
    assert ring.transitions == len(starts)
    batches = sample(ring, (2, 500), window, n_step)
    rows = zip(*(array.reshape(1000, *array.shape[2:]).tolist() for array in batches), strict=True)
    seen = set()
    for row in rows:
        seen.add(frame := int(row[0][-1]))
        assert row == expected(frame, ends, window, n_step)
    assert seen == {f for f in starts if held.issuperset(expected(f, ends, window, n_step)[0])}


@given(chunks, st.integers(8, 40))
def test_a_restored_memory_samples_as_the_original_does(chunks, capacity):
    ring, roomy, restored = Ring(capacity, 1, 1), Ring(1000, 1, 1), Ring(capacity, 1, 1)
    for each in (ring, roomy):
        fill(each, chunks)
    starts = range(0, ring.written, 7)  # old segments hold rows that have since been overwritten
    restored.restore(ring.written, [(i, roomy.rows(i, min(i + 7, ring.written))) for i in starts])
    assert restored.transitions == ring.transitions
    ours, theirs = (sample(each, (1, 50), 2, 2) for each in (ring, restored))
    assert all(map(np.array_equal, ours, theirs))


@pytest.mark.parametrize(("end", "discount"), [("fell", 0), ("cut", DISCOUNT)])
def test_only_a_fall_stops_the_bootstrap(end, discount):
    ring = Ring(10, 1, 1)
    fill(ring, [(0, 1, end)])
    batches = sample(ring, (1, 1), 1, 3)
    assert (batches.next_observation.item(), batches.discount.item()) == (1, discount)


def test_transitions_are_drawn_evenly():
    ring = Ring(100, 1, 1)
    fill(ring, [(0, 1, "fell"), (0, 9, "cut")])
    batches = sample(ring, (1, 20_000), 1, 2)
    _, counts = np.unique(batches.action, return_counts=True)
    assert counts == pytest.approx([2000] * 10, rel=0.1)


def test_recency_weighs_a_transition_by_a_power_of_its_place():
    ring = Ring(100, 1, 1)
    fill(ring, [(0, 299, "cut")])
    frames = sample(ring, (1, 20_000), 1, 1, recency=2).observation
    shares = np.histogram(frames, [200, 225, 250, 275, 299])[0] / 20_000
    assert shares == pytest.approx(np.diff(np.array([0, 25, 50, 75, 99]) ** 3) / 99**3, abs=0.01)


@given(st.lists(chunks, min_size=1, max_size=3), st.integers(8, 40))
def test_a_device_copy_gathers_what_its_ring_does_as_that_fills_and_wraps(rounds, capacity):
    ring = Ring(capacity, 1, 1)
    copy, normaliser = DeviceCopy(ring, "cpu"), Normaliser(np.float32([100]), np.float32([0.02]))
    for some in rounds:
        fill(ring, some)
        draw = ring.draw((2, 20), 2, 2, DISCOUNT, np.random.default_rng(0))
        copied = (tensor.numpy() for tensor in copy.gather(draw, normaliser, None))
        assert all(map(np.array_equal, ring.gather(draw, normaliser), copied))


@given(st.sets(st.integers(0, 5)), st.integers(1, 3))
def test_no_transition_or_window_reaches_into_a_segment_that_was_lost(lost, window):
    whole = Ring(100, 1, 1)
    frames = np.arange(1, 60, dtype=np.float32)[:, None]
    whole.extend(whole.begin(np.zeros(1, np.float32)), frames, frames[:, 0], frames, fell=False)
    kept = [start for start in range(0, 60, 10) if start // 10 not in lost]
    holed, again = Ring(100, 1, 1), Ring(100, 1, 1)
    holed.restore(60, ((start, whole.rows(start, start + 10)) for start in kept))
    again.restore(60, [(holed.oldest, holed.rows(holed.oldest, 60))])  # as `--init-memory` saves it
    for memory in (holed, again):
        assert memory.transitions == 9 * len(kept) + sum(start - 10 in kept for start in kept)
        if kept:
            batch = memory.gather(memory.draw((1, 200), window, 1, 1, np.random.default_rng(0)))
            newest = batch.next_observation[0, :, -1]
            assert (newest == batch.reward[0]).all()
            assert (batch.observation[0, :, 0] == np.maximum(newest - window, 0)).all()
