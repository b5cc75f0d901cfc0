from dataclasses import replace

from groundmill.records.labels import Guess
from groundmill.sources.recordings.source import RecordingSource
from tests.support.gripper_recordings import IDLE, PICK, joints, write_pick, write_signals
from tests.support.workspaces import WorkspaceDriver


def test_only_episodes_that_the_first_ones_misread_are_annotated_again(tmp_path, monkeypatch):
    for number, closing in enumerate([*[IDLE] * 5, PICK, IDLE]):
        write_pick(tmp_path / f"data/{number}.h5", closing)
    mill = WorkspaceDriver(tmp_path / "workspace", tmp_path / "data", keyframes={"budget": 4})

    def by_the_first_episodes(source, episode):
        return source._recording(source.reader.read(episode), by_itself=False)

    with monkeypatch.context() as earlier:  # a lake from when the first five episodes spoke for all
        earlier.setattr(RecordingSource, "read", by_the_first_episodes)
        earlier.setattr("groundmill.tasks.planning.gripper_check.departure", lambda own, usual: "")
        job = mill.annotate_in_process()
    job.lake.adopt_plan([replace(each, gripper_check=None) for each in job.plan])
    grasps = "SELECT episode, frame_index FROM frames WHERE reason = 'grasp'"
    assert mill.sql(grasps) == [("5", 60)]

    now = mill.annotate_in_process().plan
    assert [new.episode for old, new in zip(job.plan, now, strict=True) if old.stage_keys != new.stage_keys] == ["5"]
    assert mill.sql(grasps) == [("5", 30)]
    monkeypatch.delattr(RecordingSource, "read_both_ways")  # and it is checked only once
    assert mill.scanned_job().plan == now


def test_a_gripper_that_only_a_later_episode_shows_is_a_guess_there(tmp_path):
    dataset = write_signals(tmp_path / "signals", [{"action": joints(7, at6=each)} for each in [*[IDLE] * 5, PICK]])
    plan = WorkspaceDriver(tmp_path / "workspace", dataset).scanned_job().plan
    assert [each.episode for each in plan if Guess("polarity") in each.guesses] == ["5"]
