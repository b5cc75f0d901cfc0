"""A model's replies, from a pool of Ray actors."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass

from groundmill.annotators.stage_specs import StageSpec
from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.evaluation.harness.inference import Batch, precision_here
from groundmill.evaluation.harness.models import Subject
from groundmill.models.vlm import Response
from groundmill.settings.schema import StageSettings
from groundmill.settings.training import Precision
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.environment import cluster_address
from groundmill.tasks.executors.sizing import PoolSize, size_pool
from groundmill.util.progress import log


class ChatWorker:
    """Errors are returned, so that they reach the user as themselves and not inside a remote traceback."""

    def __init__(self, subject: Subject, has_gpu: bool) -> None:
        self._subject = subject
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""

    def load(self) -> GroundmillError | None:
        try:
            self._model = self._subject.open()
        except Exception as error:  # whatever a checkpoint's library raises
            return BadInput(f"{self._subject.name} cannot be loaded: {one_line(error)}")
        return None

    def run(self, batch: Batch) -> dict[str, Response] | GroundmillError:
        try:
            return dict(zip(batch, self._model.respond(list(batch.values())), strict=True))
        except GroundmillError as error:
            return error
        except Exception as error:
            return dict.fromkeys(batch, Response(None, failure=one_line(error)))


def _precision_of_node() -> Precision:
    if not os.environ.get("CUDA_VISIBLE_DEVICES", "any"):  # Ray may hide them from a task that asks for none
        del os.environ["CUDA_VISIBLE_DEVICES"]
    return precision_here()


@dataclass(frozen=True)
class RayAsker:
    cluster: Cluster
    max_gpus: int | None = None

    def default_precision(self) -> Precision:
        """One for all the actors: bf16 only if every GPU has it."""
        if self.max_gpus == 0:
            return "fp32"
        if not cluster_address():  # Ray is not started for this, since every reply may be stored
            return precision_here()
        self.cluster.start()
        from groundmill.tasks.executors.nodes import cluster_nodes, on_each

        found = on_each([node for node in cluster_nodes() if node.gpus], _precision_of_node, max_calls=1)
        return "bf16" if found and all(each == "bf16" for each in found) else "fp32"

    def __call__(
        self, subject: Subject, batches: Iterable[Batch], count: int
    ) -> Generator[dict[str, Response] | None, None, None]:
        self.cluster.start()
        import ray

        from groundmill.tasks.executors.ray_pool import map_over_pool

        if subject.api:  # one actor, so that one clock keeps the rate limit
            here = ray.get_runtime_context().get_node_id()  # where the key is, and what 127.0.0.1 means
            size = PoolSize(replicas=1, cpus=0, gpu_share=0, node_ids=(here,))
        else:
            spec = StageSpec("evaluate", StageSettings(gpu_share=int(self.max_gpus != 0)), subject.local, None)
            nodes, most = self.cluster.nodes_for(spec.models), min(count, self.max_gpus or count)
            if not (size := size_pool([spec], nodes, most)).gpu_share:
                # Files in bf16 take twice their size in fp32.
                each_bytes = 2 * spec.models[0].size_bytes()
                fitting = sum(int(node.memory_bytes // each_bytes) for node in nodes)
                size = size_pool([spec], nodes, max(1, min(most, fitting)))
            log(f"Asking {subject.name} on {size}")
        arguments = [subject, bool(size.gpu_share)]
        with closing(map_over_pool(ChatWorker, arguments, size, batches, subject.concurrency)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, GroundmillError):
                    raise outcome
                yield outcome
