import itertools

import pytest

from groundmill.errors import BadInput
from groundmill.qa_templates.registry import FAMILIES
from groundmill.release.recipe import Recipe, Shares, load_recipe, split_of
from groundmill.settings.workspace import Workspace
from tests.support.workspaces import WorkspaceDriver


def loaded(tmp_path, name="mine", **files):
    WorkspaceDriver(tmp_path)
    (tmp_path / "recipes").mkdir(exist_ok=True)
    for stem, text in files.items():
        (tmp_path / f"recipes/{stem}.yaml").write_text(text)
    return load_recipe(Workspace.open(tmp_path), name)


def test_each_of_the_series_adds_to_the_last_and_the_control_only_doubles(tmp_path):
    series = [loaded(tmp_path, name) for name in ("0.26m", "0.52m", "0.8m", "1.1m", "1.5m")]
    for earlier, later in itertools.pairwise(series):
        assert earlier.target_samples < later.target_samples
        assert set(earlier.families) < set(later.families or FAMILIES)
        assert later.domains is None or set(earlier.domains) <= set(later.domains)
    first, control = series[0], loaded(tmp_path, "0.52m-control")
    assert control == first.model_copy(update={"target_samples": 520_000, "description": control.description})


def test_extending_merges_tables_replaces_lists_and_adds_on_request(tmp_path):
    base = "families: [count]\nlicences: [MIT]\ncaps: {samples_per_episode: 5}\nweights: {families: {count: 2}}"
    mine = "extends: base\nadd_families: part\nlicences: CC0-1.0\ncaps: {near_identical_scenes: null}"
    recipe = loaded(tmp_path, base=base, mine=mine)
    assert (recipe.families, recipe.licences, recipe.weights.families) == (
        ("count", "part"),
        ("CC0-1.0",),
        {"count": 2},
    )
    assert (recipe.caps.samples_per_episode, recipe.caps.near_identical_scenes) == (5, None)


def test_a_recipes_shares_replace_those_that_it_extends_and_follow_its_domains(tmp_path):
    assert loaded(tmp_path, "1.1m").shares.domains == loaded(tmp_path, "1.5m").shares.domains == {"robot": 0.6}
    assert loaded(tmp_path, mine="extends: 1.5m\ndomains: [general]").shares.domains == {}
    own = loaded(tmp_path, mine="extends: 1.5m\nshares: {domains: {general: 0.9}}").shares
    assert own == Shares(domains={"general": 0.9})


def test_a_recipe_can_extend_the_shipped_one_that_it_replaces(tmp_path):
    recipe = loaded(tmp_path, "0.26m", **{"0.26m": "extends: 0.26m\nseed: 4"})
    assert (recipe.seed, recipe.target_samples) == (4, 260_000)
    assert loaded(tmp_path, "0.52m").seed == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("familes: [count]", "Did you mean 'families'"),
        ("families: [counting]", "'counting' is not one of"),
        ("weights: {families: {counting: 2}}", "'counting' is not one of"),
        ("weights: {families: {count: 0}}", "greater than 0"),
        ("shares: {families: {counting: 0.2}}", "'counting' is not one of"),
        ("shares: {families: {count: 0.6, part: 0.5}}", "add up to 1.1"),
        ("shares: {datasets: {nowhere: 0.5}}", "no dataset 'nowhere'"),
        ("extends: 0.26m\nshares: {families: {part: 0.1}}", "'part', which is not among the recipe's families"),
        ("datasets: [nowhere]", "no dataset 'nowhere'"),
        ("extends: 0.26m\nadd_domains: [sea]", "add_domains"),
        ("add_families: [count]", "all families are taken already"),
        ("target_samples: 0", "target_samples"),
        ("extends: nothing", "extends 'nothing'"),
        ("extends: other", "in a circle"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        loaded(tmp_path, mine=text, other="extends: mine")


@pytest.mark.parametrize(
    ("stated", "is_allowed"),
    [(("MIT",), True), (("cc by 4.0", "MIT"), True), (("CC-BY-NC-4.0", "MIT"), False), ((), False)],
)
def test_every_stated_licence_must_be_allowed(stated, is_allowed):
    assert Recipe(licences=["CC-BY-4.0", "mit"]).allows(stated) == is_allowed


@pytest.mark.parametrize(("split_by", "groups"), [("episode", 400), ("task", 40), ("dataset", 10)])
def test_a_split_keeps_its_unit_together(split_by, groups):
    recipe, sides = Recipe(split_by=split_by, validation_share=0.4), {}
    for number in range(400):
        dataset, task = f"d{number % 10}", f"Lift cup {number % 40}" + "." * (number // 200)
        unit = {"episode": number, "task": number % 40, "dataset": dataset}[split_by]
        sides.setdefault(unit, set()).add(split_of(dataset, str(number), task, recipe))
    assert len(sides) == groups and {tuple(each) for each in sides.values()} == {("train",), ("validation",)}
