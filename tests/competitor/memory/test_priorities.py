import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competitor.memory.priorities import Priorities, SumTree
from competitor.memory.ring import Ring


def add_episode(ring, rewards, fell=False):
    """Each frame is its row's number."""
    frames = ring.written + np.arange(len(rewards) + 1.0)[:, None]
    return ring.extend(ring.begin(frames[0]), frames[1:], np.array(rewards), frames[1:], fell)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40).filter(any))
def test_the_tree_finds_what_a_running_sum_does(values):
    tree, marks = SumTree(len(values)), np.arange(sum(values)) + 0.5
    tree.put(np.arange(len(values)), np.ones(len(values)))
    tree.put(np.arange(len(values)), np.array(values))
    assert (tree.find(marks / sum(values)) == np.searchsorted(np.cumsum(values), marks)).all()


def test_frequencies_match_the_priorities_and_the_weights_undo_them():
    ring, rng = Ring(16, 1, 1), np.random.default_rng(0)
    add_episode(ring, [0] * 4)
    priorities = Priorities(ring, 0.5)
    priorities.draw((1, 1), 1, 1, rng)
    priorities.judge(np.arange(4), np.array([1, 4, 9, 16]))
    add_episode(ring, [0])  # row 5, which is new and so has the highest priority
    rows, weights = priorities.draw((1, 50_000), 1, 1, rng)
    shares = np.bincount(rows[0], minlength=7) / rows.size
    assert shares == pytest.approx(np.array([1, 2, 3, 4, 0, 4, 0]) / 14, abs=0.006)
    weighed = np.bincount(rows[0], weights[0])[[0, 1, 2, 3, 5]]
    assert weighed / weighed.sum() == pytest.approx([0.2] * 5, abs=0.01)


@given(st.lists(st.integers(3, 9), min_size=1, max_size=12), st.integers(1, 3), st.integers(20, 60))
def test_only_whole_transitions_are_drawn_and_a_restored_memory_draws_the_same(
    lengths, window, capacity
):
    ring, rng = Ring(20, 1, 1), np.random.default_rng(0)
    priorities = Priorities(ring, 1)
    for length in lengths:
        add_episode(ring, [0] * length)
        rows, _ = priorities.draw((2, 8), window, 0.5, rng)
        batches = ring.gather(ring.follow(rows, window, 1, 1))
        assert (batches.observation[..., -1] == rows).all()
        assert (batches.next_observation[..., -1] == rows + 1).all()
        priorities.judge(rows, rng.integers(1, 9, rows.shape))
    copy = Ring(capacity, 1, 1)
    copy.restore(ring.written, [(ring.oldest, ring.rows(ring.oldest, ring.written))])
    (restored := Priorities(copy, 1)).restore(priorities.state())
    assert (
        restored.state()["priorities.newest"].tolist()
        == priorities.state()["priorities.newest"].tolist()
    )


def test_an_episodes_steps_reach_to_its_end_and_bootstrap_unless_it_fell():
    ring = Ring(16, 1, 1)
    tails = [add_episode(ring, [1, 2, 4], fell=True), add_episode(ring, [8, 16])]
    add_episode(ring, [32])  # which has not ended
    b = ring.gather(ring.episodes(tails, 1, 0.5))
    steps = zip(
        b.observation[0, :, 0], b.reward[0], b.next_observation[0, :, 0], b.discount[0], strict=True
    )
    assert sorted(steps) == [
        (0, 3, 3, 0),
        (1, 4, 3, 0),
        (2, 4, 3, 0),
        (4, 16, 6, 0.25),
        (5, 16, 6, 0.5),
    ]
    assert ring.gather(ring.episodes([], 1, 0.5)).reward.shape == (1, 0)


def test_the_steps_between_stop_where_the_return_does():
    ring = Ring(16, 1, 1)
    add_episode(ring, [0, 0, 0])
    add_episode(ring, [0, 0, 0])
    between = ring.gather(ring.between(np.array([[0, 1, 2]]), 1, 3, 0.5))
    assert between.discount[0].tolist() == [0.5, 0.25, 0.5, 0, 0, 0]
    assert between.observation[0, :3, 0].tolist() == [1, 2, 2]


def test_a_memory_that_was_emptied_draws_only_what_came_after():
    ring, rng = Ring(100_000, 1, 1), np.random.default_rng(0)
    add_episode(ring, [0] * 90_000)
    (priorities := Priorities(ring, 1)).draw((1, 1), 1, 1, rng)
    ring.forget()
    add_episode(ring, [0])
    assert priorities.draw((1, 2), 1, 1, rng)[0].tolist() == [[90_001] * 2]
