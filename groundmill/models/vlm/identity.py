"""Which weights a server runs. None says so, so it is asked fixed probes, and known again by its answers."""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean
from typing import Protocol

from PIL import Image
from pydantic import BaseModel

from groundmill.errors import BadInput, DamagedLake, GroundmillError, ServerDown
from groundmill.models.vlm import TOP_TOKENS, Request, Response, Vlm
from groundmill.models.vlm.client import ApiClient, ApiModel, weights_path
from groundmill.util.hashing import digest

# Lakes store the answers, so the probes must never change. They are open questions, whose answers any training moves.
TEXT_PROBES = (
    "Name a kitchen object.",
    "Where should a robot put a wet sponge?",
    "Write a short line about a red cup.",
    "Guess a point as [[x, y]], from 0 to 1000.",
    "How many things lie on a usual desk?",
    "Is a fork more useful than a spoon? Why?",
)
IMAGE_PROBES = ("Point to the brightest square of the pattern.", "What might this pattern be made of?")
_MAX_TOKENS, _COMPARED_TOKENS = 16, 10
# The distances of the same weights, at least and at most. See `_distance`. SmolVLM-256M in bf16 is 0.07 from itself
# in fp32, and 0.21 from itself after one step of training.
_LOGPROB_NOISE, _TEXT_NOISE = (0.002, 0.15), (0.0, 0.5)


class Files(Protocol):
    """A lake's."""

    def exists(self, relative: str) -> bool: ...
    def read(self, relative: str) -> bytes: ...
    def write(self, relative: str, content: bytes) -> None: ...


class _Answer(BaseModel):
    text: str
    logprobs: dict[str, float]  # of the likeliest first tokens, where the server gives them


class _Weights(BaseModel):
    claimed: list[str | None]  # what the server calls them
    rounds: list[list[_Answer]]  # each with an answer to every probe


class _Record(BaseModel):
    by_revision: dict[str, _Weights] = {}
    last: str | None = None


def served_revision(
    servers: Sequence[ApiModel], lake: Files, use: Sequence[object], *, first: str | None = None, strict: bool = False
) -> str:
    """A label for the weights that `servers` run, which stays the same for as long as they do.

    `use` says what the label is for: each use has its own record. The first weights that it sees are called `first`,
    if that is given; with no server, it is the last that it saw. By default, any noise of batching or of another GPU is
    allowed for. With `strict`, only the noise that the server shows now is, and its own name for the weights counts.
    """
    path = f"served-models/{digest(*use)}.json"
    try:
        stored = _Record.model_validate_json(lake.read(path)) if lake.exists(path) else _Record()
    except ValueError as error:
        raise DamagedLake(f"The lake is damaged: {path} cannot be read. Restore it, or set a new revision.") from error
    known, revisions = dict(stored.by_revision), {}
    for server in servers:
        seen = _probe(server, strict)
        if not (revision := _recognised(seen, known, strict)):
            own = digest(seen.model_dump())[:8]
            revision = own if first is None else f"{first}-{own}" if known else first
            known[revision] = seen
        revisions[revision] = server.url
    if len(revisions) > 1:
        raise BadInput(f"{' and '.join(map(str, revisions.values()))} run different weights as {servers[0].name}.")
    record = _Record(by_revision=known, last=next(iter(revisions), stored.last))
    if record != stored:
        lake.write(path, record.model_dump_json().encode())
    return record.last or first or ""


def _recognised(seen: _Weights, known: dict[str, _Weights], strict: bool) -> str | None:
    near = [(apart, revision) for revision, each in known.items() for apart in _distances_in_noise(seen, each, strict)]
    return min(near)[1] if near else None


def _distances_in_noise(seen: _Weights, other: _Weights, strict: bool) -> Iterator[float]:
    if strict and seen.claimed != other.claimed:
        return
    if not (seen.rounds and other.rounds):
        yield 0.0
    for ours, theirs in itertools.product(seen.rounds, other.rounds):
        by_logprobs = any(one.logprobs and two.logprobs for one, two in zip(ours, theirs, strict=True))
        least, most = _LOGPROB_NOISE if by_logprobs else _TEXT_NOISE
        if strict:
            noise = max(_distance(each.rounds[0], each.rounds[-1], by_logprobs) for each in (seen, other))
            most = min(most, max(least, 2 * noise))
        if (apart := _distance(ours, theirs, by_logprobs)) <= most:
            yield apart


def _distance(ours: Sequence[_Answer], theirs: Sequence[_Answer], by_logprobs: bool) -> float:
    """How far the likeliest first tokens' log probabilities have moved, or else the share of the words that differ."""
    pairs = list(zip(ours, theirs, strict=True))
    if not by_logprobs:
        return fmean(_share_after_parting(one.text, two.text) for one, two in pairs)
    # Apart, or a change to the vision tower alone would be averaged away.
    kinds = pairs[: len(TEXT_PROBES)], pairs[len(TEXT_PROBES) :]
    moves = [[_moved(a.logprobs, b.logprobs) for a, b in kind if a.logprobs and b.logprobs] for kind in kinds]
    return max((fmean(each) for each in moves if each), default=0.0)


def _share_after_parting(one: str, two: str) -> float:
    parting = next((place for place, (a, b) in enumerate(itertools.zip_longest(one, two)) if a != b), None)
    return 0.0 if parting is None else 1 - parting / max(len(one), len(two))


def _moved(one: dict[str, float], two: dict[str, float]) -> float:
    """A token that has left the list is at most as likely as its last."""
    return fmean(
        abs(logprob - other.get(token, min(logprob, *other.values())))
        for own, other in ((one, two), (two, one))
        for token, logprob in sorted(own.items(), key=lambda pair: -pair[1])[:_COMPARED_TOKENS]
    )


def _probe(server: ApiModel, strict: bool) -> _Weights:
    model = ApiClient(server)
    if not (server.provider == "openai" and server.url):  # a vendor's answers vary, and it names its snapshots
        return _Weights(claimed=[_ask(model, Request((), TEXT_PROBES[0], _MAX_TOKENS, 1, 0)).model], rounds=[])
    accepted, reply = _accepted_request(model)
    probes = [replace(accepted, text=text) for text in TEXT_PROBES]
    probes += [replace(accepted, text=text, images=(_pattern(),)) for text in IMAGE_PROBES]
    rounds = [[_ask(model, each) for each in probes]]
    if strict:  # once more, in one batch, to see the server's noise
        with ThreadPoolExecutor(len(probes)) as pool:
            rounds.append(list(pool.map(lambda each: _ask(model, each), probes)))
    path = weights_path(server) if strict else None
    return _Weights(claimed=[reply.model, path], rounds=[list(map(_answer, each)) for each in rounds])


def _accepted_request(model: Vlm) -> tuple[Request, Response]:
    """Some servers refuse to give probabilities, and some models take only temperature 1."""
    plain = Request((), TEXT_PROBES[0], _MAX_TOKENS, temperature=0, seed=0)
    for request in (replace(plain, top_tokens=TOP_TOKENS), plain):
        try:
            if (reply := _ask(model, request)).text is not None:
                return request, reply
        except ServerDown:
            raise
        except GroundmillError:
            continue  # a refused key or name is refused again below
    return (request := replace(plain, temperature=1)), _ask(model, request)


def _ask(model: Vlm, request: Request) -> Response:
    """A refusal is an answer too: a judge may take no images."""
    (response,) = model.respond([request])
    if response.outage:
        raise ServerDown(f"The server cannot be asked which weights it runs: {response.failure}.")
    return response


def _answer(response: Response) -> _Answer:
    logprobs = {ascii(token): math.log(chance) for token, chance in response.first_tokens.items() if chance > 0}
    return _Answer(text=ascii(response.text or "")[1:-1], logprobs=logprobs)


def _pattern() -> bytes:
    squares = Image.frombytes("RGB", (4, 4), bytes(index * index * 37 % 256 for index in range(48)))
    squares.resize((224, 224), Image.Resampling.NEAREST).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()
