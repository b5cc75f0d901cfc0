import pytest

from groundmill.annotators.detect import Detect
from groundmill.errors import BadInput
from groundmill.executor import Resources
from groundmill.lake.tables import PlannedEpisode
from groundmill.models.refs import ModelRef
from groundmill.settings.schema import StageSettings
from groundmill.tasks.executors.sizing import Node, PoolSize, size_pool
from groundmill.tasks.planning import waves
from groundmill.tasks.planning.waves import Budget

GIB = 2**30
LAPTOP, SERVER, HEAD = Node(2, 0, 16 * GIB), Node(64, 8, 512 * GIB), Node(4, 0, 16 * GIB)


def spec(**settings):
    return Detect(StageSettings(backend="detr", **settings), ModelRef("m", "r")).resources


@pytest.mark.parametrize(
    ("specs", "nodes", "episodes", "expected"),
    [
        (spec(gpu_share=0.5), [LAPTOP], 100, PoolSize(1, 2, 0)),
        (spec(), [Node(32, 0, 7 * GIB)], 100, PoolSize(2, 8, 0)),
        (spec(replicas=3), [LAPTOP], 100, PoolSize(3, 0.666, 0)),
        (spec(gpu_share=0.5), [SERVER], 100, PoolSize(16, 4, 0.5)),
        (spec(gpu_share=0.3), [HEAD, SERVER, SERVER], 100, PoolSize(48, 2, 0.3)),
        (spec(gpu_share=0.5), [SERVER], 3, PoolSize(3, 8, 0.5)),
        (spec(urls=["http://127.0.0.1:1/v1"]), [SERVER], 100, PoolSize(16, 1, 0)),
        (Resources(), [LAPTOP], 100, PoolSize(2, 1, 0)),
    ],
)
def test_pool_sizes(specs, nodes, episodes, expected):
    assert size_pool("detect", specs, nodes, episodes) == expected


def test_a_cap_on_gpus_reserves_whole_ones():
    assert size_pool("detect", spec(gpu_share=0.25), [SERVER, SERVER], 100, max_gpus=3) == PoolSize(
        12, 2, 0.25, (0,) * 4 + (1,) * 4 + (2,) * 4
    )
    assert size_pool("detect", spec(replicas=5), [SERVER], 100, max_gpus=2) == PoolSize(2, 8, 1)


def test_a_pool_that_cannot_fit_is_refused_and_does_not_hang():
    with pytest.raises(BadInput, match="9 replicas at 1 GPU each do not fit on 8 GPUs"):
        size_pool("detect", spec(replicas=9), [SERVER], 100)


def test_the_first_wave_draws_from_every_dataset(monkeypatch):
    monkeypatch.setattr(waves, "EPISODES_PER_WAVE", 4)
    episodes = [
        PlannedEpisode(dataset, str(index), "", "", None, None, None, None, {})
        for dataset, count in (("big", 20), ("small", 2))
        for index in range(count)
    ]
    found = list(waves.waves_of(episodes, lambda planned: False, Budget()))
    assert [each.dataset for each in found[0]] == ["big", "big", "small", "small"]
    assert sorted(id(each) for wave in found for each in wave) == sorted(map(id, episodes))
