import numpy as np
import pytest

from groundmill.annotators.keyframes.from_actions import choose_keyframes
from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.annotators.keyframes.gripper_spans import gripper_spans
from groundmill.records.recording import Gripper, Recording
from groundmill.settings.schema import KeyframeSettings

FPS = 10


def steps(*levels):
    """Each (level, seconds) in turn."""
    return np.concatenate([np.full(round(seconds * FPS), float(level)) for level, seconds in levels])


def recording(*signals, high_means_open=True, actions=None):
    length = len(signals[0]) if signals else len(actions)
    grippers = {Gripper(f"arm{n}", "action", (n,), high_means_open, ""): signal for n, signal in enumerate(signals)}
    actions = np.empty((length, 0)) if actions is None else actions
    return Recording(FPS, np.arange(length) / FPS, [""] * length, actions, grippers, (), {})


def events(*signals, **options):
    return " ".join(f"{each.kind}{each.frame_index}" for each in gripper_events(recording(*signals, **options)))


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        pytest.param(steps((1, 2), (0, 3), (1, 1)), "grasp20 release50", id="pick and place"),
        pytest.param(steps((1, 2), (0, 3)), "grasp20", id="held to the end"),
        pytest.param(steps((0, 1), (1, 2), (0, 3), (1, 1), (0, 2)), "grasp30 release60", id="rests closed"),
        pytest.param(steps((0, 1), (1, 2), (0, 3), (0.5, 1), (0, 2)), "grasp30 release60", id="small release"),
        pytest.param(steps((0, 1), (1, 2), (0, 3)), "grasp30", id="rests closed and holds"),
        pytest.param(steps((0, 1), (1, 2)), "", id="only opens"),
        pytest.param(steps((1, 2), (0, 3), (0.5, 1), (0, 2), (1, 1)), "grasp20 release80", id="adjusts its grip"),
        pytest.param(steps((1, 2), (0, 3), (1, 1), (0, 0.3)), "grasp20 release50", id="closes as it ends"),
        pytest.param(steps((1, 2), (0, 3), (1, 4), (0, 2)), "grasp20 release50 grasp90", id="second pick held"),
        pytest.param(
            steps((0, 1), (1, 2), (0, 3), (0.5, 1), (0, 3), (1, 2), (0, 3), (0.5, 1), (0, 1)),
            "grasp30 release60 grasp120 release150",
            id="rests closed between two picks",
        ),
        pytest.param(steps((1, 5)), "", id="constant"),
        pytest.param(steps((1, 2), (0.95, 1), (1, 2)), "", id="a twitch"),
        pytest.param(np.random.default_rng(0).normal(0, 0.01, 200), "", id="noise about zero"),
    ],
)
def test_grasps_and_releases(signal, expected):
    assert events(signal) == expected


def test_polarity_turns_the_signal_over():
    assert events(steps((0, 2), (1, 3), (0, 1)), high_means_open=False) == "grasp20 release50"


def test_an_idle_arm_beside_a_working_one_gives_nothing():
    assert events(steps((0.02, 1), (0, 2), (0.02, 3)), steps((1, 2), (0, 3), (1, 1))) == "grasp20 release50"


def chosen(episode, **settings):
    return " ".join(
        f"{each.reason}{each.frame_index}" for each in choose_keyframes(episode, KeyframeSettings(**settings))
    )


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (1, "start0"),
        (2, "start0 end99"),
        (4, "start0 grasp20 release60 end99"),
        (5, "start0 grasp20 middle49 release60 end99"),
        (12, "start0 grasp20 middle49 release60 motion79 end99"),
    ],
)
def test_what_a_budget_is_spent_on(budget, expected):
    jump = steps((0, 8), (1, 2))[:, None]
    assert chosen(recording(steps((1, 2), (0, 4), (1, 4)), actions=jump), budget=budget) == expected


def test_steady_motion_is_no_large_change():
    assert chosen(recording(actions=np.linspace(0, 1, 100)[:, None])) == "start0 middle49 end99"


def test_any_signal_gives_distinct_ordered_keyframes_within_the_budget():
    rng = np.random.default_rng(1)
    for _ in range(300):
        length, budget = int(rng.integers(1, 150)), int(rng.integers(1, 14))
        signals = [np.repeat(rng.random(length), rng.integers(1, 12))[:length] for _ in range(2)]
        episode = recording(*signals, actions=rng.normal(size=(length, 3)).cumsum(axis=0))
        indices = [each.frame_index for each in choose_keyframes(episode, KeyframeSettings(budget=budget))]
        assert indices == sorted(set(indices))
        assert (indices[0], len(indices) <= budget, indices[-1] < length) == (0, True, True)


@pytest.mark.parametrize(
    ("signals", "high_means_open", "expected"),
    [
        ([steps((1, 2), (0, 3), (1, 1))], True, [(True, 0, 1.8), (False, 2.39, 4.8), (True, 5.39, 5.9)]),
        ([steps((1, 2), (0, 3))], False, [(False, 0, 1.8), (True, 2.39, 4.9)]),
        ([steps((1, 2), (0.5, 2), (0, 0.3), (1, 1))], True, [(True, 0, 1.8), (True, 4.69, 5.2)]),
        ([steps((1, 5))], True, []),
        ([steps((1, 2), (0, 3))] * 2, True, []),
    ],
    ids=["pick and place", "low is open", "half open, then a twitch", "idle", "two grippers"],
)
def test_a_gripper_is_open_or_closed_only_once_its_fingers_have_followed(signals, high_means_open, expected):
    spans = gripper_spans(recording(*signals, high_means_open=high_means_open))
    assert [(each.is_open, round(each.start_s, 2), round(each.end_s, 2)) for each in spans] == expected


@pytest.mark.parametrize(
    ("levels", "is_shut"),
    [((-1, 1, 1), True), ((0, 0.5, 0.99), True), ((0, 0.3, 0.67), False), ((0, 1, 0.85), False), ((0, 40, 90), False)],
    ids=["on and off", "nearly all the way", "part of the way", "short of its furthest", "unknown units"],
)
def test_a_gripper_is_shut_only_at_the_known_end_of_its_travel(levels, is_shut):
    spans = gripper_spans(recording(steps(*zip(levels, (2, 0.5, 2), strict=True)), high_means_open=False))
    assert [(each.is_open, each.is_shut) for each in spans] == [(True, False), (False, is_shut)]
