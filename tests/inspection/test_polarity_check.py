import json

import pytest

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.inspection.carried_object import high_means_open_by_sight
from groundmill.inspection.polarity_check import check_polarity
from groundmill.settings.workspace import Workspace
from groundmill.simulator.truth import DEMO_DATASET
from groundmill.sources import open_source
from tests.support.commands import run_in_process
from tests.support.gripper_recordings import FROM_REST, HOLD, PICK, closed, write_pick
from tests.support.layout_checks import events, opened
from tests.support.workspaces import WorkspaceDriver


def picks(folder, *signals, **options):
    for number, signal in enumerate(signals):
        write_pick(folder / f"{number}.h5", signal, **options)
    return folder


def inspected(folder, dataset, *options):
    return json.loads(run_in_process(["inspect", dataset, "--json", *options], folder, {}).stdout)


def holds(episode):
    return [(each["kind"], each["frame_index"]) for each in episode["gripper_events"]]


@pytest.mark.parametrize("closing", [PICK, FROM_REST], ids=["rests open", "rests closed"])
@pytest.mark.parametrize("high_means_open", [True, False])
def test_an_object_that_leaves_with_the_gripper_settles_its_polarity(tmp_path, closing, high_means_open):
    source = opened(picks(tmp_path, *[1 - closing if high_means_open else closing] * 2))
    check = check_polarity(source)
    assert check.high_means_open is high_means_open
    assert events(check.applied_to(source), "1") == HOLD


def test_nothing_is_settled_by_one_view_by_views_that_differ_or_by_an_arm_that_takes_nothing(tmp_path):
    assert check_polarity(opened(picks(tmp_path / "one", PICK))).high_means_open is None
    assert check_polarity(opened(picks(tmp_path / "differ", PICK, 1 - PICK))).high_means_open is None
    assert check_polarity(opened(picks(tmp_path / "empty", PICK, PICK, carried=None))).sightings == ()


def test_add_saves_what_the_video_shows_and_inspect_shows_it_beforehand(tmp_path):
    dataset = picks(tmp_path / "data", FROM_REST, FROM_REST, closed((0, 40)))
    before = inspected(tmp_path, dataset, "--max-episodes", 1)
    assert holds(before["episodes"][0]) == HOLD
    assert "the video shows" in before["grippers"][0]["basis"] and "polarity" not in str(before["guesses"])

    assert run_in_process(["add", dataset], tmp_path, {}).returncode == 0
    (listed,) = Workspace.open(tmp_path).datasets
    assert listed.high_means_open is False
    assert events(open_source(listed), "0") == HOLD


def test_a_listed_dataset_is_shown_as_it_is_annotated_with_the_setting_that_the_video_calls_for(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", dataset := picks(tmp_path / "data", FROM_REST, FROM_REST))
    found = mill.json("inspect", dataset)
    assert holds(found["episodes"][0]) != HOLD
    (doubt,) = [each for each in found["assumptions"] if "looks closed" in each["reading"]]
    assert doubt["override"] == "high_means_open: false"


def test_episodes_that_suggest_different_polarities_are_named(tmp_path):
    dataset = picks(tmp_path / "data", PICK, closed((0, 40)), PICK, carried=None)
    (doubt,) = [each for each in inspected(tmp_path, dataset)["assumptions"] if "most episodes" in each["reading"]]
    assert (doubt["basis"], doubt["override"]) == ("one of the two is wrong: see 1", "high_means_open: false")


def test_the_simulators_video_confirms_its_gripper():
    assert check_polarity(opened(DEMO_DATASET)).high_means_open is True


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bridge-640-mp4-json", "droid-3view-mp4-json", "lerobot-v20-gr1-sim"])
def test_real_videos_agree_with_the_known_polarity(shared_data, name):
    source, agreed = opened(shared_data / "robot" / name), []
    for episode in filter(source.reader.is_present, source.episodes()):
        recording = source.read(episode)
        arms = {each.arm for each in gripper_events(recording)}
        for gripper, signal in ((g, signal) for g, signal in recording.gripper_signals.items() if g.arm in arms):
            seen = [high_means_open_by_sight(source, episode, camera, signal) for camera in recording.cameras]
            agreed += [each == gripper.high_means_open for each in seen if each is not None]
    assert len(agreed) >= 2 and all(agreed)
