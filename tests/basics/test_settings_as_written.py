"""A setting means what was written, and YAML has limits."""

import pytest

from groundmill.errors import BadInput
from groundmill.settings.profiles import training_settings
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import Workspace, add_dataset

SPELLINGS = ["1.10", "007", "1e3", "0x1F", "1_000", "+5", "2024-05-01", "2024-05-01 10:00:00", "2024-13-45", ".inf"]


def settings(folder, text):
    (folder / "groundmill.yaml").write_text(text)
    return Workspace.open(folder).settings


def test_null_turns_off_what_can_be_turned_off(tmp_path):
    training = training_settings(settings(tmp_path, "training: {max_gradient_norm: null}"))
    assert training.max_gradient_norm is None
    assert training.recipe()["max_gradient_norm"] is None


@pytest.mark.parametrize("key", ["on_release", "weight_decay", "model"])
def test_null_is_refused_for_a_setting_that_needs_a_value(tmp_path, key):
    with pytest.raises(BadInput, match=f"training: {key} cannot be null"):
        settings(tmp_path, f"training: {{{key}: null}}")


def test_an_empty_section_or_list_is_its_default(tmp_path):
    assert settings(tmp_path, "training:\ndecide:\n  block:\n  rename:\ndatasets:\n") == settings(tmp_path, "")


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_text_that_looks_like_a_number_or_a_date_stays_as_written_even_after_add(tmp_path, text):
    entry = f"  - name: {text}\n    path: a\n    episodes: {text}\n    rename:\n      {text}: {text}\n"
    settings(tmp_path, f"datasets:\n{entry}stages:\n  detect:\n    revision: {text}\n")
    add_dataset(tmp_path, DatasetSettings(name="1.20", path="/other"))
    found = Workspace.open(tmp_path).settings
    first, added = found.datasets
    assert (first.name, first.episodes, first.rename) == (text, (text,), {text: text})
    assert (found.stages.detect.revision, added.name) == (text, "1.20")


def test_a_number_is_still_a_number(tmp_path):
    found = settings(tmp_path, "training: {learning_rate: 1e-5, seed: 007, max_steps: 1e3, weight_decay: 0.10}")
    values = [getattr(found.training, key) for key in ("learning_rate", "seed", "max_steps", "weight_decay")]
    assert [(type(value), value) for value in values] == [(float, 1e-5), (int, 7), (int, 1000), (float, 0.1)]


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("monitor, keyboard", ("monitor", "keyboard")),
        ("monitor,keyboard,", ("monitor", "keyboard")),
        ("computer monitor", ("computer monitor",)),
        ('["cup, paper"]', ("cup, paper",)),
    ],
)
def test_commas_part_a_list_without_brackets(tmp_path, written, names):
    assert settings(tmp_path, f"decide:\n  block: {written}").decide.block == names


def test_the_commas_of_an_option_or_a_layouts_pattern_are_its_own(tmp_path):
    text = "vllm: {command: vllm, arguments: '--device-ids=0,1'}\n"
    found = settings(tmp_path, text + "datasets: [{name: a, path: a, layout: {episodes: 'day 1, lab/*.h5'}}]")
    assert (found.vllm.arguments, found.datasets[0].layout.episodes) == (("--device-ids=0,1",), ("day 1, lab/*.h5",))


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lake: " + "[" * 64 + "]" * 64, "nested more than 64 levels"),
        ("lake: " + "[" * 100_000 + "]" * 100_000, "nested more than 64 levels"),
        ("lake: &itself [*itself]", "nested more than 64 levels"),
        (ALIASES, "over 1,000,000 values"),
        ("#" * 4_000_001, "over the limit of 4 MB"),
        ("lake: a\nprofile: [", r"cannot be read as YAML: .*line 2"),
    ],
    ids=["deep", "very deep", "circular", "aliases", "large", "broken"],
)
def test_yaml_past_a_limit_is_refused(tmp_path, text, message):
    with pytest.raises(BadInput, match=rf"groundmill\.yaml .*{message}"):
        settings(tmp_path, text)
