import pytest

from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.ray_train import Ranks, _run_with_ray_train


class Job:
    """Stands for a training job: when a rank asks for its release, it writes down where that rank listens."""

    def __init__(self, folder):
        self.folder = folder

    @property
    def release_folder(self):
        import psutil
        import torch
        import torch.distributed as dist

        dist.all_reduce(total := torch.ones(1))
        listening = {each.laddr.ip for each in psutil.Process().net_connections() if each.status == "LISTEN"}
        (self.folder / f"{dist.get_rank()} of {int(total)}").write_text(" ".join(listening))
        dist.barrier()
        return self.folder / "absent"


@pytest.mark.slow
def test_ranks_on_one_machine_listen_on_loopback_only(tmp_path):
    with Cluster(runs_models=False) as cluster:
        cluster.start()
        error = _run_with_ray_train(Job(tmp_path), Ranks(2, 0.5, on_gpus=False))
    assert "is not on every machine" in str(error)
    listening = {address for rank in (0, 1) for address in (tmp_path / f"{rank} of 2").read_text().split()}
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
