import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from competitor.memory.ring import bytes_per_row
from competitor.policy.pixels import Pixels


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([1, 3, 4]), st.integers(0, 99))
def test_each_pixel_is_the_mean_of_its_box(tall, wide, channels, seed):
    picture = np.random.default_rng(seed).integers(0, 256, (8 * tall, 8 * wide, channels))
    frame, _ = Pixels(picture.shape, 8, False, False)(np.float32(picture).ravel(), None)
    boxes = picture[..., :3].reshape(8, tall, 8, wide, -1).sum((1, 3)) // (tall * wide)
    assert (frame.dtype, frame.tolist()) == (np.uint8, boxes.transpose(2, 0, 1).ravel().tolist())


@given(st.integers(1, 50), st.integers(1, 50), st.integers(8, 40), st.integers(0, 255))
def test_a_grey_picture_of_any_size_keeps_its_grey(height, width, side, level):
    flat = np.full(height * width * 3, level, np.float32)
    assert (
        Pixels((height, width, 3), side, True, False)(flat, None)[0].tolist() == [level] * side**2
    )


def test_differences_span_a_byte_and_begin_at_no_change():
    pixels, before, frames = Pixels((8, 8, 1), 8, True, True), None, []
    for level in (0, 255, 255, 0):
        frame, before = pixels(np.full(64, level, np.float32), before)
        frames.append(frame[0])
    assert frames == [127, 255, 127, 0]


def test_a_hundred_thousand_atari_frames_take_under_800_megabytes():
    assert 100_000 * bytes_per_row(84 * 84, 18, np.uint8) < 0.8e9
