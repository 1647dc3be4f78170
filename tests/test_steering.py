import json

import numpy as np
import pytest

import foredose
from foredose import ForedoseError, phantom_case
from foredose.core.curves import VOLUME_SHARES


@pytest.fixture(scope="module")
def start(model):
    return foredose.predict(model, phantom_case(200))[0]


def test_a_goal_is_reached_by_the_shortest_move(start):
    moved = foredose.steer(start, {"left parotid mean": start.key_metrics_gy["Parotid_L"] - 2})
    slopes_gy = start.hyperplane.steps_gy["Parotid_L"] @ VOLUME_SHARES
    assert moved.position == pytest.approx(-2 * slopes_gy / (slopes_gy @ slopes_gy), abs=0.03)
    assert (moved.steering.reached, moved.steering.changes_gy["Parotid_R"] > 0.5) == (True, True)
    assert "right parotid mean +" in moved.steering.summary


def test_a_lock_holds_and_an_unreachable_goal_says_so(start):
    moved = foredose.steer(start, {"Larynx": start.key_metrics_gy["Larynx"] - 1}, ["Parotid_R Mean[Gy]"])
    assert (moved.steering.changes_gy["Larynx"], moved.steering.changes_gy["Parotid_R"]) == pytest.approx(
        (-1, 0), abs=0.1
    )
    far = foredose.steer(start, {"PTV_High D95%": 40})
    assert (far.steering.reached, "Out of reach" in far.steering.summary) == (False, True)
    assert np.linalg.norm(far.position) == pytest.approx(3, abs=0.03)
    with pytest.raises(ForedoseError, match="names no predicted structure"):
        foredose.steer(start, {"liver": 3})


def test_steering_on_the_command_line(start, model_path, run, tmp_path):
    foredose.write_dicom(phantom_case(200), tmp_path / "p")
    wanted_gy = round(start.key_metrics_gy["Parotid_L"] + 2)
    status, out, _ = run("predict", model_path, tmp_path / "p", "--out", tmp_path, "--goal", f"Parotid_L={wanted_gy}")
    mean = json.loads((tmp_path / "p.json").read_text())["structures"]["Parotid_L"]["metrics"]["Mean[Gy]"]
    assert (status, "Reached" in out, mean["value"]) == (0, True, pytest.approx(wanted_gy, abs=0.1))
