"""Getting a model's replies, and asking only for those that the lake does not have."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from groundmill.errors import BadInput, GroundmillError, ServerDown, one_line
from groundmill.evaluation.benchmark import Question
from groundmill.evaluation.harness.models import EvalModel, local_key
from groundmill.evaluation.harness.store import storable, stored_replies
from groundmill.executor import Executor, Resources, Worker
from groundmill.lake.arrow import to_rows
from groundmill.lake.commits import Lake
from groundmill.lake.tables import StoredReply
from groundmill.models.vlm import Request, Response
from groundmill.util.hashing import digest
from groundmill.util.progress import log, progress_bar

COMMIT_EVERY_S = 5.0
MAX_FAILURES_IN_A_ROW = 32

Requests = dict[str, Request]  # by request key


@dataclass(frozen=True)
class Sampling:
    temperature: float
    max_tokens: int
    seed: int

    def key_of(self, question: Question) -> str:
        shown = [each.digest() for each in question.media]
        return digest(question.prompt, shown, float(self.temperature), self.max_tokens, self.seed)

    def request(self, question: Question, key: str) -> Request:
        images = tuple(image for each in question.media for image in each.images())
        return Request(images, question.prompt, self.max_tokens, self.temperature, int(key[:7], 16))


class InferenceWorker(Worker[Requests, dict[str, Response]]):
    def __init__(self, model: EvalModel, count: int) -> None:
        self._model, self.name, self.count = model, model.name, count
        self.task = f"Asking {self.name}"
        if model.local:  # files in bf16 take twice their size in fp32
            self.resources = Resources((model.local,), gpu_share=1, memory_bytes=2 * model.local.size_bytes())
        else:  # one copy keeps the rate limit, and only the driver's node has the key and its meaning of 127.0.0.1
            self.resources = Resources(threads=model.concurrency, on_driver_node=True)

    def load(self) -> None:
        try:
            self._vlm = self._model.open()
        except Exception as error:  # whatever a checkpoint's library raises
            raise BadInput(f"{self.name} cannot be loaded: {one_line(error)}") from error

    def run(self, item: Requests) -> dict[str, Response]:
        try:
            return dict(zip(item, self._vlm.respond(list(item.values())), strict=True))
        except GroundmillError:
            raise
        except Exception as error:
            return dict.fromkeys(item, Response(None, failure=one_line(error)))


@dataclass(frozen=True)
class Interviewer:
    lake: Lake
    executor: Executor
    batch_size: int

    def with_precision(self, model: EvalModel) -> EvalModel:
        """The one that it will compute in, so that a CPU's replies never stand in for a GPU's."""
        if model.precision or not model.local:
            return model
        precision = self.executor.default_precision()
        key = local_key(model.revision, model.image_splitting, precision, model.pixels)
        return replace(model, precision=precision, key=key)

    def responses(
        self, model: EvalModel, benchmark: str, questions: Sequence[Question], sampling: Sampling
    ) -> dict[str, Response]:
        """By question id, for every question."""
        keys = [sampling.key_of(each) for each in questions]
        stored = stored_replies(self.lake, model.key)
        pending = {
            key: question
            # Those that failed before go last, so that they cannot stop every run in the same place.
            for key, question in sorted(zip(keys, questions, strict=True), key=lambda pair: pair[0] in stored)
            if key not in stored or stored[key].reply is None
        }
        can_ask = bool(model.local or model.api)
        if reused := sum(key not in pending for key in keys):
            log(f"{benchmark}: {reused:,} of {len(keys):,} replies of {model.name} are in the lake already.")
        if pending and can_ask:
            self._ask_and_store(model, benchmark, pending, sampling)
            stored = stored_replies(self.lake, model.key)
        found = {key: Response(row.reply, row.finished, row.failure) for key, row in stored.items()}
        missing = Response(None, failure="the worker died" if can_ask else "no reply is stored")
        return {each.question_id: found.get(key, missing) for each, key in zip(questions, keys, strict=True)}

    def _ask_and_store(
        self, model: EvalModel, benchmark: str, pending: dict[str, Question], sampling: Sampling
    ) -> None:
        unsaved: list[StoredReply] = []

        def keep(key: str, response: Response) -> None:
            question = pending[key]
            asked = (model.name, model.revision, model.convention, benchmark, question.question_id, question.prompt)
            text, failure = storable(response.text), storable(response.failure)
            unsaved.append(StoredReply(model.key, key, *asked, text, response.finished, failure))
            bar.update()

        def commit() -> None:
            rows, unsaved[:] = to_rows(unsaved, StoredReply), []
            if rows:
                self.lake.commit({"replies": rows})

        def requests() -> Iterator[tuple[str, Request]]:
            for key, question in pending.items():
                try:
                    yield key, sampling.request(question, key)
                except GroundmillError as error:  # a damaged image or video
                    keep(key, Response(None, failure=one_line(error)))

        size, remaining = 1 if model.api else self.batch_size, requests()
        batches = iter(lambda: dict(itertools.islice(remaining, size)), {})
        committed_at_s, failures = time.monotonic(), 0
        bar = progress_bar(benchmark, len(pending), "question")
        answered = self.executor.map([InferenceWorker(model, math.ceil(len(pending) / size))], batches)
        try:
            with bar, closing(answered):
                for responses in answered:
                    for key, response in (responses or {}).items():
                        keep(key, response)
                        failures = failures + 1 if response.text is None else 0
                        if failures == MAX_FAILURES_IN_A_ROW:
                            raise ServerDown(
                                f"{model.name} failed {failures} requests in a row ({response.failure}). "
                                "Its replies so far are kept, and the same command goes on from there."
                            )
                    if time.monotonic() - committed_at_s >= COMMIT_EVERY_S:
                        commit()
                        committed_at_s = time.monotonic()
        finally:
            commit()
