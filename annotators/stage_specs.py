"""From a stage's settings to its backend, its pinned models, its identity in the lake, and a function that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from groundmill.annotators.backends import backend_class
from groundmill.annotators.interfaces import Backend, Detector, Tracker
from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, best_device, pin
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.operating import VllmSettings
from groundmill.settings.profiles import PROFILE_BACKENDS
from groundmill.settings.schema import Settings, StageSettings
from groundmill.settings.workspace import Workspace
from groundmill.settings.yaml_files import validate

if TYPE_CHECKING:
    from groundmill.models.vlm.identity import Files

StageFunction = Callable[[EpisodeLabels, str], None]  # fills in the labels; the string is the stage's key


@dataclass(frozen=True)
class StageSpec:
    """All that an actor needs to run a stage."""

    stage: str
    settings: StageSettings
    model: ModelRef | None
    other_models: dict[str, ModelRef] | None  # by the setting that names each
    vllm: VllmSettings | None = None  # each of its actors then starts a replica
    keyframe_stride: int = 1

    @property
    def backend(self) -> type[Backend]:
        return backend_class(self.stage, self.settings.backend)

    @property
    def models(self) -> list[ModelRef]:
        return [model for model in (self.model, *(self.other_models or {}).values()) if model]

    @property
    def loads_weights(self) -> bool:
        return bool(self.models) and not self.settings.urls

    def precision_here(self) -> str | None:
        """What its model computes in on this machine. A server does not say."""
        if not (self.loads_weights and self.backend.needs_model):
            return None
        from groundmill.models.precision import precision_on

        return precision_on(best_device(), self.settings.precision) if self.backend.follows_precision else "fp32"

    @property
    def identity(self) -> list[object]:
        """Whatever changes the stage's output. Batch size, replicas, URLs and a folder's path do not."""
        settings, backend = self.settings, self.backend
        revisions = [str(model) if settings.urls else model.revision for model in self.models]
        max_boxes = settings.max_boxes if self.stage in ("detect", "recognise") else None
        ignored = {*StageSettings.model_fields, *backend.operating_settings, *_model_settings(settings)}
        # Each is left out at its plainest value, so that stored keys stay valid.
        optional = [
            "vllm" if self.vllm else None,
            settings.precision,
            settings.model_dump(mode="json", exclude=ignored, exclude_defaults=True),
            backend.version > 1 and {"version": backend.version},
            backend.data_version(),
            self.keyframe_stride > 1 and {"stride": self.keyframe_stride},
        ]
        return [settings.backend, revisions, settings.image_size_px, max_boxes, *filter(None, optional)]


def _backend_name(settings: Settings, stage: str) -> str:
    return getattr(settings.stages, stage).backend or PROFILE_BACKENDS[stage][settings.profile]


def _model_settings(settings: StageSettings) -> list[str]:
    return [name for name in type(settings).model_fields if name.endswith("_model")]


def stage_settings(settings: Settings, stage: str) -> StageSettings:
    """The backend's defaults, under whatever the user set."""
    chosen, name = getattr(settings.stages, stage).model_dump(exclude_unset=True), _backend_name(settings, stage)
    backend = backend_class(stage, name)
    defaults = backend.profile_defaults.get(settings.profile, {})
    if backend.can_be_served and settings.vllm and "urls" not in chosen:
        defaults = defaults | {"urls": [], "gpu_share": 1.0}
    resolved = validate(backend.Settings, defaults | chosen | {"backend": name}, f"stages.{stage}, for {name!r}")
    if resolved.urls and not backend.can_be_served:
        raise BadInput(f"stages.{stage}.urls needs `backend: vlm`, but the backend is {name!r}.")
    if resolved.model is None and backend.needs_model:
        raise BadInput(f"stages.{stage}.model is blank, but the {name!r} backend needs one.")
    if resolved.model is not None and not backend.needs_actor:
        raise BadInput(f"stages.{stage}.model is set, but the {name!r} backend runs no model: set `backend: vlm`.")
    return resolved


def stage_spec(workspace: Workspace, stage: str, *, download: bool, lake: "Files | None" = None) -> StageSpec:
    """`lake` remembers the weights that servers have run. Without `download`, no server is asked."""
    settings = stage_settings(workspace.settings, stage)
    backend = backend_class(stage, settings.backend)

    def pinned(name: str, revision: str | None, is_file: bool = False) -> ModelRef:
        if settings.urls:
            first = revision or "served"
            return ModelRef(name, _served_revision(stage, settings, name, first, lake, download) if lake else first)
        return pin(workspace.resolve_model(name), revision, download=download, is_file=is_file)

    model = pinned(settings.model, settings.revision, backend.model_is_file) if settings.model else None
    others = {key: pinned(name, None) for key in _model_settings(settings) if (name := getattr(settings, key))}
    if python := getattr(settings, "python", None):
        settings = settings.model_copy(update={"python": workspace.resolve_program(python)})
    has_own_urls = "urls" in getattr(workspace.settings.stages, stage).model_fields_set
    if vllm := workspace.settings.vllm if backend.can_be_served and not has_own_urls else None:
        vllm = vllm.model_copy(update={"command": workspace.resolve_program(vllm.command)})
    is_tracked = issubclass(backend_class("segment", _backend_name(workspace.settings, "segment")), Tracker)
    stride = backend.keyframe_stride if issubclass(backend, Detector) and is_tracked else 1
    return StageSpec(stage, settings, model, others, vllm, stride)


def _served_revision(stage: str, settings: StageSettings, name: str, first: str, lake: "Files", may_ask: bool) -> str:
    """A server that is down is taken to be unchanged: `check_reachable` stops a run that needs it."""
    from groundmill.models.vlm.client import ApiModel, is_serving
    from groundmill.models.vlm.identity import served_revision

    urls = [url for url in settings.urls if may_ask and is_serving(name, url, settings.api_key_env)]
    servers = [ApiModel("openai", name, url, settings.api_key_env) for url in urls]
    return served_revision(servers, lake, [stage, name, first], first=first)


def check_reachable(spec: StageSpec) -> None:
    if spec.model and spec.settings.urls:
        from groundmill.models.vlm.client import check_server

        try:
            check_server(spec.model.name, spec.settings.urls, spec.settings.api_key_env)
        except BadInput as error:
            raise BadInput(f"stages.{spec.stage}: {error}") from error


def load_stage(spec: StageSpec) -> StageFunction:
    from groundmill.annotators import stages
    from groundmill.annotators.backends.sam import SamProposer
    from groundmill.annotators.segment import stage

    others = dict(spec.other_models or {})
    proposals_model = others.pop("proposals_model", None)  # the stage's, whatever the detector
    backend: Any = spec.backend(spec.settings, spec.model, **others)
    proposer = SamProposer(spec.settings, proposals_model) if proposals_model else None
    functions: dict[str, StageFunction] = {
        "vocabulary": lambda labels, key: stages.list_vocabulary(labels, backend),
        "detect": lambda labels, key: stages.detect(labels, backend, proposer, spec.keyframe_stride, key),
        "segment": lambda labels, key: stage.segment(labels, backend),
        "recognise": lambda labels, key: stages.recognise(labels, backend),
        "verify": lambda labels, key: stages.verify(labels, backend),
    }
    return functions[spec.stage]
