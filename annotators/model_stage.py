"""A stage that runs a backend: its settings, its pinned models, its identity in the lake, and loading it."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from groundmill.annotators.backends import backend_class
from groundmill.annotators.interfaces import Backend
from groundmill.annotators.stage import Stage, StageContext
from groundmill.errors import BadInput, ServerDown, WorkerBroken, one_line
from groundmill.executor import Resources
from groundmill.models.refs import ModelRef, best_device, pin
from groundmill.models.vlm.vllm_server import Replica, find_vllm
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import Profile, Settings, StageSettings, VllmSettings
from groundmill.settings.yaml_files import validate

_replicas: dict[ModelRef, Replica] = {}  # this process's vLLM servers, which its stages share


@dataclass
class ModelStage(Stage):
    default_backends: ClassVar[dict[Profile, str]]
    gpu_seconds: ClassVar[float]  # for a frame with the `gpu` profile, estimated from operation counts
    caps_boxes: ClassVar[bool] = False  # `max_boxes` changes its output

    settings: StageSettings
    model: ModelRef | None = None
    other_models: dict[str, ModelRef] = field(default_factory=dict)  # by the setting that names each
    vllm: VllmSettings | None = None  # each of its actors then starts a replica
    backend: Any = None  # once it is loaded

    def __post_init__(self) -> None:
        self.is_served = bool(self.vllm or self.settings.urls)
        self.runs_in_driver = not self.backend_class.needs_actor
        self.needs_images = self.backend_class.needs_actor
        weights = () if self.settings.urls else tuple(self.models)
        self.resources = Resources(
            weights=weights,
            gpu_share=self.settings.gpu_share if weights else 0,
            gpu_seconds=self.gpu_seconds,
            replicas=self.settings.replicas,
            threads=self.vllm.episodes_at_once if self.vllm else 1,
        )

    @classmethod
    def backend_in(cls, settings: Settings) -> str:
        return getattr(settings.stages, cls.name).backend or cls.default_backends[settings.profile]

    @classmethod
    def vllm_in(cls, settings: Settings) -> VllmSettings | None:
        """None unless it starts replicas. Even `urls: []` says that it does not."""
        has_urls = "urls" in getattr(settings.stages, cls.name).model_fields_set
        if has_urls or not backend_class(cls.name, cls.backend_in(settings)).can_be_served:
            return None
        return settings.vllm or (VllmSettings() if settings.profile == "gpu" else None)

    @classmethod
    def settings_in(cls, settings: Settings) -> StageSettings:
        """The backend's defaults, under whatever the user set."""
        chosen, name = getattr(settings.stages, cls.name).model_dump(exclude_unset=True), cls.backend_in(settings)
        backend, where = backend_class(cls.name, name), f"stages.{cls.name}"
        defaults = backend.profile_defaults.get(settings.profile, {})
        if cls.vllm_in(settings):
            defaults = defaults | {"gpu_share": 1.0}
        resolved = validate(backend.Settings, defaults | chosen | {"backend": name}, f"{where}, for {name!r}")
        if resolved.urls and not backend.can_be_served:
            raise BadInput(f"{where}.urls needs `backend: vlm`, but the backend is {name!r}.")
        if resolved.model is None and backend.needs_model:
            raise BadInput(f"{where}.model is blank, but the {name!r} backend needs one.")
        if resolved.model is not None and not backend.needs_actor:
            raise BadInput(f"{where}.model is set, but the {name!r} backend runs no model: set `backend: vlm`.")
        return resolved

    @classmethod
    def create(cls, context: StageContext) -> Self:
        workspace, settings = context.workspace, cls.settings_in(context.workspace.settings)
        backend = backend_class(cls.name, settings.backend)

        def pinned(name: str, revision: str | None, is_file: bool = False) -> ModelRef:
            if settings.urls:
                return ModelRef(name, _served_revision(cls.name, settings, name, revision or "served", context))
            return pin(workspace.resolve_model(name), revision, download=context.download, is_file=is_file)

        model = pinned(settings.model, settings.revision, backend.model_is_file) if settings.model else None
        others = {key: pinned(name, None) for key in _model_settings(settings) if (name := getattr(settings, key))}
        if python := getattr(settings, "python", None):
            settings = settings.model_copy(update={"python": workspace.resolve_program(python)})
        if vllm := cls.vllm_in(workspace.settings):
            vllm = vllm.model_copy(update={"command": workspace.resolve_program(vllm.command)})
        return cls(settings, model, others, vllm)

    @property
    def backend_class(self) -> type[Backend]:
        return backend_class(self.name, self.settings.backend)

    @property
    def is_trusted(self) -> bool:
        """What its backend will say, for an actor that does not load it."""
        return bool(getattr(self.settings, "trusted", getattr(self.backend_class, "is_trusted", True)))

    @property
    def runs_a_model_here(self) -> bool:
        return not (self.runs_in_driver or self.settings.urls)

    @property
    def models(self) -> list[ModelRef]:
        return [model for model in (self.model, *self.other_models.values()) if model]

    def identity(self) -> list[object]:
        """Batch size, replicas, URLs and a folder's path are no part of it."""
        settings = self.settings
        revisions = [str(model) if settings.urls else model.revision for model in self.models]
        max_boxes = settings.max_boxes if self.caps_boxes else None
        return [[settings.backend, revisions, settings.image_size_px, max_boxes, *filter(None, self.refinements())]]

    def refinements(self) -> list[object]:
        """The parts of its identity that are left out at their plainest value, so that stored keys stay valid."""
        settings, backend = self.settings, self.backend_class
        ignored = {*StageSettings.model_fields, *backend.operating_settings, *_model_settings(settings)}
        return [
            "vllm" if self.vllm else None,
            settings.precision,
            settings.model_dump(mode="json", exclude=ignored, exclude_defaults=True),
            backend.version > 1 and {"version": backend.version},
            backend.data_version(),
        ]

    def shares_actors_with(self, earlier: Stage) -> bool:
        """With a model in common, they then share its image features too."""
        is_alike = isinstance(earlier, ModelStage) and earlier.vllm == self.vllm
        return is_alike and not set(earlier.resources.weights).isdisjoint(self.resources.weights)

    def check_reachable(self) -> None:
        if self.model and self.settings.urls:
            from groundmill.models.vlm.client import check_server

            try:
                check_server(self.model.name, self.settings.urls, self.settings.api_key_env)
            except BadInput as error:
                raise BadInput(f"stages.{self.name}: {error}") from error

    def check_installed(self) -> None:
        if self.vllm:
            find_vllm(self.vllm)

    def load(self) -> None:
        if self.vllm and self.model:
            if self.model not in _replicas:
                _replicas[self.model] = Replica(self.vllm, self.model, self.settings.gpu_share)
            self.settings = self.settings.model_copy(update={"urls": (_replicas[self.model].url,)})
        try:
            self.load_backend()
        except Exception as error:  # whatever a checkpoint's library raises
            raise BadInput(
                f"stages.{self.name}: {self.model or self.settings.backend} cannot be loaded: {one_line(error)}"
            ) from error

    def load_backend(self) -> None:
        self.backend = self.backend_class(self.settings, self.model, **self.other_models)

    def run(self, episodes: Sequence[EpisodeLabels]) -> None:
        """Out of GPU memory, it goes on with half the batch. Errors go by name, since torch may not be imported."""
        while True:
            try:
                if self.backend is None:
                    self.load_backend()
                return self.run_backend(episodes)
            except Exception as error:
                has_lost_server = isinstance(error, ServerDown) and not all(r.is_running for r in _replicas.values())
                if has_lost_server or type(error).__name__ == "AcceleratorError":
                    raise WorkerBroken(f"stages.{self.name}: {one_line(error)}") from error
                if type(error).__name__ != "OutOfMemoryError" or self.settings.batch_size == 1:
                    raise
            self.backend = None
            gc.collect()
            self.settings = self.settings.model_copy(update={"batch_size": self.settings.batch_size // 2})

    def run_backend(self, episodes: Sequence[EpisodeLabels]) -> None:
        super().run(episodes)

    def precision_here(self) -> str | None:
        """A server does not say."""
        if self.settings.urls or not (self.models and self.backend_class.needs_model):
            return None
        from groundmill.models.refs import precision_on

        return precision_on(best_device(), self.settings.precision) if self.backend_class.follows_precision else "fp32"

    def close(self) -> None:
        if self.model in _replicas:
            _replicas.pop(self.model).stop()


def _model_settings(settings: StageSettings) -> list[str]:
    return [name for name in type(settings).model_fields if name.endswith("_model")]


def _served_revision(stage: str, settings: StageSettings, name: str, first: str, context: StageContext) -> str:
    """A server that is down is taken to be unchanged: `check_reachable` stops a run that needs it."""
    if not context.storage:
        return first
    from groundmill.models.vlm.client import ApiModel, is_serving
    from groundmill.models.vlm.identity import served_revision

    urls = [url for url in settings.urls if context.download and is_serving(name, url, settings.api_key_env)]
    servers = [ApiModel("openai", name, url, settings.api_key_env) for url in urls]
    return served_revision(servers, context.storage, [stage, name, first], first=first)
