import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competitor.memory.ring import Ring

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
    batches = ring.sample((2, 500), window, n_step, DISCOUNT, np.random.default_rng(0))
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
    ours, theirs = (
        each.sample((1, 50), 2, 2, DISCOUNT, np.random.default_rng(0)) for each in (ring, restored)
    )
    assert all(map(np.array_equal, ours, theirs))


@pytest.mark.parametrize(("end", "discount"), [("fell", 0), ("cut", DISCOUNT)])
def test_only_a_fall_stops_the_bootstrap(end, discount):
    ring = Ring(10, 1, 1)
    fill(ring, [(0, 1, end)])
    batches = ring.sample((1, 1), 1, 3, DISCOUNT, np.random.default_rng(0))
    assert (batches.next_observation.item(), batches.discount.item()) == (1, discount)


def test_transitions_are_drawn_evenly():
    ring = Ring(100, 1, 1)
    fill(ring, [(0, 1, "fell"), (0, 9, "cut")])
    batches = ring.sample((1, 20_000), 1, 2, DISCOUNT, np.random.default_rng(0))
    _, counts = np.unique(batches.action, return_counts=True)
    assert counts == pytest.approx([2000] * 10, rel=0.1)
