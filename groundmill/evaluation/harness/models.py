"""Who replies: a loaded model, a model behind an API, a baseline, a file, or the stored replies of one."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from groundmill.errors import BadInput
from groundmill.evaluation.harness.options import ModelOptions
from groundmill.evaluation.harness.store import repliers
from groundmill.lake.commits import Lake
from groundmill.models.refs import ModelRef, pin
from groundmill.models.vlm import Vlm
from groundmill.models.vlm.client import PROVIDERS, ApiClient, ApiModel, check_api
from groundmill.scoring.conventions import CONVENTIONS, QWEN_2_5_AREAS_PX
from groundmill.settings.training import PixelRange, Precision
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import digest, sha256_file
from groundmill.util.text_files import read_json

CENTRE = "baseline:centre"
BASELINES = (CENTRE, "baseline:random")
# What each family's makers document.
_CONVENTIONS = {
    "qwen2_5_vl": "xy_pixel_28",
    "qwen3_vl": "xy_1000",
    "qwen3_vl_moe": "xy_1000",
    "qwen3_5": "xy_1000",
    "qwen3_5_moe": "xy_1000",
    "gemini": "yx_1000",
}


@dataclass(frozen=True)
class EvalModel:
    name: str
    revision: str
    key: str  # its stored replies go by this, so that a checkpoint keeps them when its folder moves
    convention: str | None = None
    # One of these, unless it is a baseline or only its stored replies are wanted.
    local: ModelRef | None = None
    api: ApiModel | None = None
    answers: Path | None = None
    image_splitting: bool = False
    precision: Precision | None = None
    pixels: PixelRange = (None, None)
    concurrency: int = 1

    def open(self) -> Vlm:
        if self.api:
            return ApiClient(self.api)
        from groundmill.models.vlm.local import LocalVlm

        assert self.local
        return LocalVlm(
            self.local, self.precision, image_splitting=self.image_splitting, pixels=self.pixels, disk_cache=True
        )


def full_name(name: str, workspace: Workspace) -> str:
    """As the lake has it."""
    return name if name.partition(":")[0] in (*PROVIDERS, "baseline") else workspace.resolve_model(name)


def local_key(
    revision: str, image_splitting: bool, precision: Precision | None, pixels: PixelRange = (None, None)
) -> str:
    return digest(revision, image_splitting, precision) + f"-{digest(pixels)[:8]}" * any(pixels)


def identified(model: EvalModel, lake: Lake) -> EvalModel:
    """With the weights that its server runs now. Strictly: asking again costs less than another checkpoint's score."""
    if not model.api:
        return model
    from groundmill.models.vlm.identity import served_revision

    with lake.in_use():
        weights = served_revision([model.api], lake.storage, ["eval", model.key], strict=True)
    return replace(model, revision=model.revision or weights, key=f"{model.key}-{weights}")


def model_of(options: ModelOptions, workspace: Workspace) -> EvalModel:
    name = full_name(options.name, workspace)
    provider, _, served_name = name.partition(":")
    if provider in PROVIDERS and served_name:
        api = ApiModel(provider, served_name, options.url, options.api_key_env, options.requests_per_minute)
        check_api(api)
        key, convention = digest(name, options.url, options.revision), _CONVENTIONS.get(provider)  # see `identified`
        return EvalModel(name, options.revision or "", key, convention, api=api, concurrency=options.concurrency)
    if options.url or "://" in name:
        raise BadInput("A model on a server is given as `--model openai:NAME --url URL`.")
    if provider == "baseline":
        if name not in BASELINES:
            raise BadInput(f"{name} is not one of {', '.join(BASELINES)}.")
        return EvalModel(name, "", digest(name), "xy_1000")
    ref, precision = pin(name, options.revision, download=True), options.precision
    precision = precision or workspace.settings.evaluation.precision
    return local_model(ref, precision, image_splitting=options.image_splitting)


def local_model(
    ref: ModelRef, precision: Precision | None, *, image_splitting: bool = False, pixels: PixelRange = (None, None)
) -> EvalModel:
    try:
        config = read_json(Path(ref.folder(), "config.json"))
        convention = config.get("groundmill", {}).get("convention") or _CONVENTIONS.get(config.get("model_type"))
    except (ValueError, AttributeError) as error:
        raise BadInput(f"The config.json of {ref.name} is damaged.") from error
    key = local_key(ref.revision, image_splitting, precision, pixels)
    return EvalModel(
        ref.name,
        ref.revision,
        key,
        convention,
        local=ref,
        image_splitting=image_splitting,
        precision=precision,
        pixels=pixels,
    )


def sized_for(model: EvalModel, convention: str | None) -> EvalModel:
    """A convention that resizes assumes Qwen2.5-VL's published limits, and a tuned copy has saved its trainer's."""
    rules = CONVENTIONS.get(convention or model.convention or "")
    if not (model.local and rules and rules.scale == "resized") or _areas_px(model.local) in (None, QWEN_2_5_AREAS_PX):
        return model
    key = local_key(model.revision, model.image_splitting, model.precision, QWEN_2_5_AREAS_PX)
    return replace(model, key=key, pixels=QWEN_2_5_AREAS_PX)


def _areas_px(ref: ModelRef) -> PixelRange | None:
    """The least and greatest area of an image, for a processor that is told them as Qwen's is."""
    for name in ("processor_config.json", "preprocessor_config.json"):  # transformers 5 saves the first, 4 the second
        with suppress(OSError, ValueError, KeyError, AttributeError, TypeError):
            saved = read_json(Path(ref.folder(), name))
            size = (own := saved.get("image_processor", saved)).get("size", {})
            return own.get("min_pixels") or size["shortest_edge"], own.get("max_pixels") or size["longest_edge"]
    return None


def saved_model(path: Path) -> EvalModel:
    if not path.is_file():
        raise BadInput(f"There is no file of replies at {path}.")
    revision = sha256_file(path)[:24]
    return EvalModel(str(path), revision, digest(revision), answers=path)


def stored_model(options: ModelOptions, workspace: Workspace, lake: Lake, benchmarks: list[str]) -> EvalModel:
    """The newest of those that fit the options. An option may be left out where the lake leaves no doubt."""
    name, revision = full_name(options.name, workspace), options.revision
    if not revision and Path(name).is_absolute() and Path(name, "config.json").is_file():
        revision = pin(name, None, download=False).revision  # the folder may hold a later checkpoint by now
    stored = [
        EvalModel(name, own_revision, key, convention)
        for key, own_revision, convention in repliers(lake, name, benchmarks)
        if revision in (None, own_revision)
    ]
    if not stored:
        raise BadInput(f"The lake has no reply of {name}{f' at revision {revision}' * bool(revision)} to score again.")
    if name.partition(":")[0] in PROVIDERS:
        return _served(stored, options.url)
    return _loaded(stored, options.precision or workspace.settings.evaluation.precision, options.image_splitting)


def _served(stored: Sequence[EvalModel], url: str | None) -> EvalModel:
    for each in stored:
        if each.key.startswith(tuple(digest(each.name, url, label) for label in (None, each.revision))):
            return each
    if url:
        raise BadInput(f"The lake has no reply of {stored[0].name} from {url} to score again.")
    if len({each.key.partition("-")[0] for each in stored}) > 1:
        raise BadInput(f"The lake has replies of {stored[0].name} from several servers: choose one with --url.")
    return stored[0]


def _loaded(stored: Sequence[EvalModel], precision: Precision | None, image_splitting: bool) -> EvalModel:
    # A base that was scored at a recipe's image sizes counts only if it has not been at its own.
    stored = [each for each in stored if "-" not in each.key] or stored
    set_ups = [
        replace(each, image_splitting=splits, precision=computed_in)
        for each, splits, computed_in in itertools.product(stored, (False, True), (None, *get_args(Precision)))
        if each.key.partition("-")[0] == local_key(each.revision, splits, computed_in)
    ]
    # Replies from before precisions were recorded count only until newer ones are stored.
    set_ups = [each for each in set_ups if each.precision or not set_ups[0].precision]
    by_options = {(each.precision, each.image_splitting): each for each in reversed(set_ups)}
    if wanted := by_options.get((precision, image_splitting)):
        return wanted
    if len(by_options) == 1 and not (precision or image_splitting):
        return set_ups[0]
    held = sorted(
        f"{each or 'an unrecorded precision'}{' with image splitting' * splits}" for each, splits in by_options
    )
    raise BadInput(
        f"The lake has replies of {stored[0].name} only in {', and in '.join(held)}: "
        "choose with --precision and --image-splitting."
    )
