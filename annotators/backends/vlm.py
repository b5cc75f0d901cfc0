"""The three jobs that a VLM does: listing a scene, naming a crop and checking a name."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from PIL import Image
from pydantic import BaseModel, Field
from pydantic_core import from_json

from groundmill import names
from groundmill.annotators.crops import AskingOnce
from groundmill.annotators.interfaces import Backend, Found, Lister, Recogniser, Region, Verifier
from groundmill.errors import GroundmillError
from groundmill.models.refs import ModelRef
from groundmill.models.vlm import TOP_TOKENS, Request, Response
from groundmill.models.vlm.client import ServerPool
from groundmill.names.grammar import with_article
from groundmill.records.labels import Frame, Term
from groundmill.settings.profiles import SMALL_VLM
from groundmill.settings.schema import Profile, StageSettings
from groundmill.settings.training import Precision

LIST_PROMPT = (
    "List each kind of distinct physical object that is visible in this picture from a robot's camera, including "
    "small and partly hidden ones. Leave out the robot, the table and the room. For each give a short singular name "
    "of one to three words, as specific as you can, and its appearance in at most three words. "
    'Reply with JSON only: {"objects": [{"name": "...", "appearance": "..."}]}'
)
NAME_PROMPT = "What kind of item is this?\nGive a very brief answer."
# Runners-up from this probability are kept as weak concepts: they make an object a rival, and veto a negative.
RUNNER_UP_FLOOR = 0.05
# For a server that reports no probabilities: too little to keep a name on, unless something else agrees.
UNSCORED_NAME = 0.5
MAX_LISTED, MAX_LISTING_TOKENS = 40, 2048


class _Listed(BaseModel):
    name: str = Field(max_length=40)
    appearance: str = Field(default="", max_length=80)


class _Listing(BaseModel):
    # Bounded, because a model that loops under a schema would otherwise run to the token limit.
    objects: list[_Listed] = Field(max_length=MAX_LISTED)


@functools.cache
def _load(model: ModelRef, precision: Precision | None) -> Callable[[Sequence[Request]], list[Response]]:
    """Stages in one actor share the weights and the vision tower's outputs, which are most of the cost."""
    from groundmill.models.vlm.local import LocalVlm

    return LocalVlm(model, precision).generate


def _request(image: Image.Image, text: str, max_tokens: int, json_schema: dict[str, Any] | None = None) -> Request:
    return Request((image,), text, max_tokens, top_tokens=TOP_TOKENS, json_schema=json_schema)


class VlmBackend(Backend):
    needs_model = can_be_served = follows_precision = True
    profile_defaults: ClassVar[dict[Profile, dict[str, Any]]] = {
        "cpu": {"model": SMALL_VLM, "max_boxes": 8, "gpu_share": 0.25},
        "gpu": {"model": "Qwen/Qwen3.5-9B", "batch_size": 32, "trusted": True},
    }

    class Settings(StageSettings):
        trusted: bool = False  # a model of 256M parameters says no to half of the right names

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        super().__init__(settings, model)
        self.is_trusted: bool = self.settings.trusted
        self._generate = (
            ServerPool(model.name, settings.urls, settings.batch_size, settings.api_key_env).respond
            if settings.urls
            else _load(model, settings.precision)
        )

    def _respond(self, requests: Sequence[Request], read: Callable[[Response], object] | None = None) -> list[Response]:
        """Each has text. A server is asked again where `read` gives None: its nonsense may be a passing fault."""
        if not self.settings.urls:
            size = self.settings.batch_size
            batches = (requests[start : start + size] for start in range(0, len(requests), size))
            return [reply for batch in batches for reply in self._generate(batch)]
        replies = self._generate(requests)
        unread = [number for number, reply in enumerate(replies) if read and read(reply) is None]
        for number, reply in zip(unread, self._generate([requests[each] for each in unread]), strict=True):
            replies[number] = reply
        return replies


class VlmLister(VlmBackend, Lister):
    name = "vlm"
    version = 2
    probes = 6

    def list_objects(self, frames: Sequence[Frame]) -> list[Term]:
        # The arm hides objects in any one frame, and a wrist camera sees different objects as it moves.
        shown = [frames[index] for index in sorted({0, len(frames) // 2, len(frames) - 1})]
        schema = _Listing.model_json_schema()
        requests = [_request(frame.decode_image(), LIST_PROMPT, MAX_LISTING_TOKENS, schema) for frame in shown]
        replies = self._respond(requests, _parse_listing)
        listings = [listing for reply in replies if (listing := _parse_listing(reply))]
        if not listings:
            # An empty vocabulary would pass for an empty table.
            raise GroundmillError(f"the VLM's object list was cut off or unparsable: {str(replies[0].text)[:80]!r}")
        return [
            Term(frames[0].camera, names.canonical(listed.name), listed.appearance.strip(), "vlm")
            for listing in listings
            for listed in listing.objects
        ]


def _parse_listing(reply: Response) -> _Listing | None:
    text = (reply.text or "").removeprefix("```json").strip("`")
    try:
        if reply.finished:
            return _Listing.model_validate_json(text)
        # The items before the cut are whole, and better than losing the episode.
        whole = from_json(text, allow_partial=True)["objects"][:-1]
        return _Listing(objects=whole[:MAX_LISTED]) if whole else None
    except (ValueError, LookupError, TypeError):
        return None


class CropNamer(VlmBackend, Recogniser):
    """A name's score is the probability of its first token."""

    name = "vlm"

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        super().__init__(settings, model)
        self._ask = AskingOnce(self._respond)

    def recognise(self, image: Image.Image, terms: Sequence[Term], regions: Sequence[Region]) -> list[Found]:
        regions = regions[: self.settings.max_boxes]
        replies = self._ask([_request(region.crop, NAME_PROMPT, max_tokens=8) for region in regions])
        return [
            Found(region.box, name, score)
            for region, reply in zip(regions, replies, strict=True)
            for name, score in _names_in(reply).items()
        ]


def _names_in(reply: Response) -> dict[str, float]:
    ranked = sorted(reply.first_tokens.items(), key=lambda token: -token[1])
    scores: dict[str, float] = {}
    if reply.finished and (name := names.canonical(reply.text or "")):
        scores[name] = ranked[0][1] if ranked else UNSCORED_NAME
    for token, probability in ranked[1:]:
        if probability >= RUNNER_UP_FLOOR and (name := names.canonical(token)) in names.THINGS:
            scores[name] = scores.get(name, 0.0) + probability
    return scores


class VlmVerifier(VlmBackend, Verifier):
    name = "vlm"

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        super().__init__(settings, model)
        self._ask = AskingOnce(functools.partial(self._respond, read=probability_of_yes))

    def verify(self, claims: Sequence[tuple[Region, str]]) -> list[tuple[float | None, str]]:
        replies = self._ask([_request(region.crop, _question(name), max_tokens=6) for region, name in claims])
        verdicts = [(probability_of_yes(reply), reply.text or "") for reply in replies]
        if not self.settings.urls:
            return verdicts
        # Stored, a broken server's replies would leave these boxes unverified for good.
        distinct = {id(reply): verdict for reply, verdict in zip(replies, verdicts, strict=True)}.values()
        if len(nonsense := [text for probability, text in distinct if probability is None]) > len(distinct) / 2:
            raise GroundmillError(f"the server answers most questions with neither yes nor no: {nonsense[0][:80]!r}")
        return verdicts


def _question(name: str) -> str:
    return f"Is the object in the centre {with_article(name) if names.is_countable(name) else name}? Answer yes or no."


def probability_of_yes(reply: Response) -> float | None:
    """None unless the reply is whole and is just yes or no."""
    words = names.words_of(reply.text or "")
    if not reply.finished or words not in (["yes"], ["no"]):
        return None
    yes, no = (sum(p for token, p in reply.first_tokens.items() if names.words_of(token) == [w]) for w in ("yes", "no"))
    # With no probabilities, or ones that belong to some markup before the word, the word is all there is.
    return yes / (yes + no) if yes + no > 0.5 else float(words == ["yes"])
