"""A recipe says what a release is built from, and which split each episode is in."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

import groundmill
from groundmill import names
from groundmill.errors import BadInput
from groundmill.qa_templates.registry import families_of
from groundmill.scoring.visibility import MIN_TARGET_PX
from groundmill.settings.base import StrictModel, Text, Texts, one_is_a_list
from groundmill.settings.schema import Domain
from groundmill.settings.workspace import Workspace
from groundmill.settings.yaml_files import read_yaml, validate
from groundmill.util.hashing import digest

_SHIPPED = Path(groundmill.__file__).parent / "deploy" / "recipes"

Share = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(gt=0, allow_inf_nan=False)]
By = Literal["family", "dataset", "domain"]
Cap = Annotated[int, Field(ge=1)]
Domains = Annotated[tuple[Domain, ...], BeforeValidator(one_is_a_list)]
# Any frame gives dozens of these, so they would crowd out the rest.
_PLENTIFUL = {"existence": 0.1, "attribute_existence": 0.03, "spatial_yes_no": 0.1}


class RecipeWeights(StrictModel):
    """Where questions must be left out, and no share says which, the product of its two is a question's claim."""

    families: dict[Text, Weight] = Field(default_factory=dict)
    datasets: dict[Text, Weight] = Field(default_factory=dict)


class Shares(StrictModel):
    """Of a release's answers. Those that are not listed have the rest between them."""

    families: dict[Text, Share] = Field(default_factory=dict)
    datasets: dict[Text, Share] = Field(default_factory=dict)
    domains: dict[Domain, Share] = Field(default_factory=dict)
    keep_at_least: Share = 0.1  # of the answers that there would be with no shares

    @field_validator("families", "datasets", "domains")
    @classmethod
    def _at_most_the_whole(cls, shares: dict[str, float]) -> dict[str, float]:
        if round(sum(shares.values()), 6) > 1:
            raise ValueError(f"they add up to {sum(shares.values()):g}, which is more than 1")
        return shares

    def by_dimension(self) -> dict[By, dict[str, float]]:
        domains = {str(domain): share for domain, share in self.domains.items()}
        return {"family": self.families, "dataset": self.datasets, "domain": domains}


class Caps(StrictModel):
    near_identical_scenes: Cap | None = 3
    questions_per_family: Cap | None = 12  # about one frame
    samples_per_episode: Cap | None = None
    samples_per_dataset: Cap | None = None
    # These two are of the answers.
    vqa_share: Share = 0.05
    family_shares: dict[Text, Share] = Field(default_factory=_PLENTIFUL.copy)

    @field_validator("family_shares")
    @classmethod
    def _with_the_plentiful(cls, shares: dict[str, float]) -> dict[str, float]:
        return _PLENTIFUL | shares


class Augment(StrictModel):
    copies: int = Field(default=0, ge=0, le=32)  # of each frame
    min_scale: float = Field(default=0.6, ge=0.25, le=1)  # of a crop's sides
    mirror: bool = True


class Recipe(StrictModel):
    description: str = ""
    target_samples: int = Field(default=1_500_000, ge=1)
    # For each of these four, None allows all.
    datasets: Texts | None = Field(default=None, min_length=1)
    domains: Domains | None = Field(default=None, min_length=1)
    families: Texts | None = Field(default=None, min_length=1)
    licences: Texts | None = Field(default=None, min_length=1)
    shares: Shares = Shares()
    weights: RecipeWeights = RecipeWeights()
    caps: Caps = Caps()
    augment: Augment = Augment()
    max_turns: int = Field(default=3, ge=1, le=100)
    min_target_px: int = Field(default=MIN_TARGET_PX, ge=0)  # the side of a square, at the size that the trainer uses
    validation_share: float = Field(default=0.02, ge=0, lt=1)
    validation_datasets: Texts = ()
    validation_episodes: dict[Text, Texts] = Field(default_factory=dict)  # by dataset
    split_by: Literal["episode", "task", "dataset"] = "episode"
    seed: int = 0
    min_accuracy: float | None = Field(default=None, gt=0, le=1)

    @property
    def family_caps(self) -> dict[str, float]:
        """Not of a family with a share of its own, nor where the recipe has no family to make up the rest."""
        caps = {"vqa": self.caps.vqa_share} | self.caps.family_shares
        caps = {family: cap for family, cap in caps.items() if family not in self.shares.families}
        return {} if self.families and caps.keys() >= set(self.families) else caps

    def takes(self, dataset: str) -> bool:
        return self.datasets is None or dataset in self.datasets

    def allows(self, licences: tuple[str, ...]) -> bool:
        """All of them must be listed, and something must be stated."""
        if self.licences is None:
            return True
        return bool(licences) and {_plain(each) for each in licences} <= set(map(_plain, self.licences))


class _RecipeFile(Recipe):
    extends: Text | None = None
    add_families: Texts = ()
    add_domains: Domains = ()
    add_datasets: Texts = ()


def _plain(licence: str) -> str:
    """`CC BY 4.0` is `cc-by-4.0`."""
    return re.sub(r"[\s_-]+", "-", licence.casefold())


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in (".yaml", ".yml")}


def recipe_files(workspace: Workspace) -> dict[str, Path]:
    """By name. One in the workspace's `recipes/` replaces a shipped one of that name."""
    return _files_in(_SHIPPED) | _files_in(workspace.folder / "recipes")


def load_recipe(workspace: Workspace, name: str, **overrides: object) -> Recipe:
    """An override of None leaves the recipe's own value."""
    files = recipe_files(workspace)
    if name not in files:
        raise BadInput(f"There is no recipe named {name!r}. Recipes: {', '.join(files)}. Add yours under recipes/.")
    if not re.fullmatch(r"\w[\w.-]*", name):  # it names a folder and a Prefect deployment
        raise BadInput(f"{files[name]}: a recipe's name may hold only letters, digits, dots, dashes and underscores.")
    given = {key: value for key, value in overrides.items() if value is not None}
    recipe = validate(Recipe, _flattened(files[name], files, ()) | given, files[name])
    datasets, families = [each.name for each in workspace.settings.datasets], list(families_of(workspace.folder))
    held_out = (*recipe.validation_datasets, *recipe.validation_episodes)
    for dataset in (*(recipe.datasets or ()), *recipe.shares.datasets, *recipe.weights.datasets, *held_out):
        if dataset not in datasets:
            raise BadInput(f"Recipe {name}: the workspace has no dataset {dataset!r}. It has: {', '.join(datasets)}.")
    sized = (*recipe.shares.families, *recipe.weights.families, *recipe.caps.family_shares)
    for family in (*(recipe.families or ()), *sized):
        if family not in families:
            raise BadInput(f"{files[name]}: families: {family!r} is not one of {', '.join(families)}.")
    for key in ("families", "datasets", "domains"):
        if (taken := getattr(recipe, key)) and (left_out := getattr(recipe.shares, key).keys() - set(taken)):
            raise BadInput(f"{files[name]}: shares.{key} has {min(left_out)!r}, which is not among the recipe's {key}.")
    return recipe


def _flattened(path: Path, files: Mapping[str, Path], descendants: tuple[Path, ...]) -> dict[str, Any]:
    """A recipe's own keys, over those of the one that it extends."""
    if path in descendants:
        raise BadInput(f"Recipes extend one another in a circle: {', '.join(each.stem for each in descendants)}.")
    written = validate(_RecipeFile, read_yaml(path), path)
    merged: dict[str, Any] = {}
    if written.extends:
        # One that replaces a shipped recipe can still extend it, and shipped ones never depend on the workspace's.
        candidates = _files_in(_SHIPPED) if written.extends == path.stem or path.parent == _SHIPPED else files
        if written.extends not in candidates:
            raise BadInput(f"{path} extends {written.extends!r}, which is not one of {', '.join(candidates)}.")
        merged = _flattened(candidates[written.extends], files, (*descendants, path)) | {"description": ""}
    if "shares" in written.model_fields_set:  # two sets of them need not add up
        merged.pop("shares", None)
    elif written.domains and "domains" in merged.get("shares", {}):
        merged["shares"]["domains"] = {k: v for k, v in merged["shares"]["domains"].items() if k in written.domains}
    merged = _overlaid(merged, written.model_dump(exclude_unset=True, include=set(Recipe.model_fields)))
    for key in ("families", "domains", "datasets"):
        if added := getattr(written, f"add_{key}"):
            if not merged.get(key):
                raise BadInput(f"{path}: add_{key} has nothing to add to, since all {key} are taken already.")
            merged[key] = tuple(dict.fromkeys((*merged[key], *added)))
    return merged


def _overlaid(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return base | {k: _overlaid(base.get(k, {}), v) if isinstance(v, dict) else v for k, v in over.items()}


def original_of(episode: str) -> str:
    """Roboflow names each augmented copy of an image NAME.rf.HASH, in whichever of its own splits."""
    name, is_copy, _ = episode.partition(".rf.")
    return name.rpartition("/")[2] if is_copy else episode


def split_of(dataset: str, episode: str, task: str, recipe: Recipe, *, by_original: bool = True) -> str:
    episode = original_of(episode) if by_original else episode
    is_drawn = _draw(dataset, episode, task, recipe.split_by) < recipe.validation_share
    is_listed = dataset in recipe.validation_datasets or episode in recipe.validation_episodes.get(dataset, ())
    return "validation" if is_drawn or is_listed else "train"


@functools.lru_cache(maxsize=16)  # asked for each of an episode's answers
def _draw(dataset: str, episode: str, task: str, split_by: str) -> float:
    unit: tuple[object, ...] = (dataset, episode)
    if split_by == "dataset":
        unit = (dataset,)
    elif split_by == "task" and (words := names.words_of(task)):
        unit = (words,)
    return int(digest("split", *unit)[:8], 16) / 16**8
