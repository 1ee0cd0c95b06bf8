import numpy as np
import pytest
from awkward import Awkward
from PIL import Image

from competitor.rollout.watchers import Camera
from envfarm.envs.arrays import NoPicture, picture
from envfarm.envs.simulator import Simulator
from envfarm.envs.views import Screen

pytestmark = pytest.mark.filterwarnings("error")

BYTES = np.random.default_rng(0).integers(0, 256, (7, 5, 3), np.uint8)
FORMS = {
    "floats to 1": BYTES / 255,
    "half floats": (BYTES / 255).astype(np.float16),
    "floats to 255": BYTES.astype(np.float32),
    "floats from -1": BYTES / 127.5 - 1,
    "wide integers": BYTES.astype(np.int64),
    "16 bits": BYTES.astype(np.uint16) * 257,
    "RGBA": np.dstack([BYTES, np.full((7, 5), 255, np.uint8)]),
    "channels first": BYTES.transpose(2, 0, 1),
    "lists": BYTES.tolist(),
    "frames so far": [0 * BYTES, BYTES],
    "twice the size": BYTES.repeat(2, 0).repeat(2, 1),
    "Pillow": Image.fromarray(BYTES),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_of_any_usual_form_gives_the_same_picture(form):
    found = picture(FORMS[form], BYTES.shape)
    assert (found.dtype, found.tolist()) == (np.uint8, BYTES.tolist())


def test_a_tensor_with_a_gradient_is_a_picture():
    import torch

    frame = torch.tensor(BYTES.transpose(2, 0, 1) / 255, requires_grad=True)
    assert picture(frame).tolist() == BYTES.tolist()


def test_grey_stays_grey_unless_colour_is_asked_for_and_wild_values_are_clipped():
    grey = np.array([[np.nan, -0.1, 0.2], [1.05, np.inf, -np.inf]])
    assert picture(grey).tolist() == [[0, 0, 51], [255, 255, 0]]
    assert picture(grey > 1, (2, 3, 3))[1, 0].tolist() == [255] * 3


@pytest.mark.parametrize("frame", [None, "text", [], [1, 2], np.zeros((9, 9, 9)), [[1], []]])
def test_what_is_no_picture_is_refused(frame):
    with pytest.raises(NoPicture, match="gave no picture"):
        picture(frame)


def test_a_screen_and_a_validation_film_keep_their_first_size():
    simulator = Simulator(Awkward())
    screen, camera = Screen(simulator), Camera(simulator)
    camera.see(None, None, 0, 30)
    simulator.draw = lambda: simulator.env.render(width=8, height=9)
    camera.see(None, None, 0, 30)
    red = [[[255, 0, 0]] * 5] * 3
    assert screen.reset()[0].tolist() == red
    assert [frame.tolist() for frame in camera.notes(None, False)["film"]] == [red, red]
