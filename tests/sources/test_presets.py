import re
from pathlib import Path

import pytest

from groundmill.errors import BadInput
from groundmill.sources.presets import find_preset, presets

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("family", "robot", "columns", "expected"),
    [
        ("bridge_dataset", "", [], "bridge"),
        ("bridge", "", [], "bridge"),
        ("bridge_data_msr", "", [], None),
        ("fractal20220817_data", "", [], "rt-1"),
        ("kuka", "", [], "kuka"),
        ("stanford_kuka_multimodal_dataset_converted_externally_to_rlds", "", [], None),
        ("libero_10_no_noops", "", [], "libero"),
        ("liber_o10", "", [], "libero"),
        ("r2d2_faceblur", "", [], "droid"),
        ("droid_101", "", [], "droid"),
        ("fmb_single_object_dataset", "", [], "fmb"),
        ("fmb_multi_object_dataset", "", [], "fmb"),
        ("robomimic_mh", "", [], "robomimic"),
        ("", "bi_openarm_follower", [], "openarm"),
        ("", "openarm", [], None),  # its ROS driver counts in metres, from closed
        ("aloha_mobile", "", [], "mobile-aloha"),
        ("aloha", "", [], "aloha"),
        ("robomimic", "Panda", ["gripper_position", "cartesian_position"], "robomimic"),
        ("umi", "", [], "umi"),
        ("diffusion_policy", "", [], "diffusion-policy"),
        ("droid", "", ["states"], "droid"),
        ("", "Franka", ["action.gripper_position", "observation.state.cartesian_position"], "droid"),
        ("", "franka", ["action", "observation.state"], None),
        ("", "bi_so100_follower", [], "so-100"),
        ("", "lekiwi_client", [], "lekiwi"),
        ("", "Unitree_G1_Dex3", [], "unitree-dex3"),
        ("", "Unitree_Z1_Dual", [], "unitree-z1"),
        ("", "GR1ArmsOnly", [], "gr00t-gr1"),
        ("", "widowx", ["action"], None),
    ],
)
def test_choice(family, robot, columns, expected):
    preset = find_preset(None, family, robot, columns)
    assert (preset and preset.name) == expected


def test_the_user_chooses_or_declines():
    assert find_preset("koch", "bridge", "", []).name == "koch"
    assert find_preset("none", "bridge", "", []) is None
    with pytest.raises(BadInput, match="The nearest: hydra"):
        find_preset("hidra", "", "", [])


def test_a_converted_copy_takes_no_polarity_or_colour_order_from_the_original():
    original, converted = (find_preset("hydra", family, "", []) for family in ("renamed", ""))
    assert (original.high_means_open, original.bgr_cameras) == (False, ("image", "wrist_image"))
    assert (converted.high_means_open, converted.bgr_cameras, converted.grippers) == (None, (), None)
    assert converted.moving_cameras == ("wrist_image",)
    assert find_preset("language-table", "", "", []).grippers == ()


def test_every_preset_can_be_chosen_and_says_where_its_facts_came_from():
    assert len(presets()) >= 35
    for preset in presets().values():
        assert preset.family or preset.robot, preset.name
        assert preset.source and all(re.fullmatch(r"[\w.-]+/[\w.-]+ \S+", each) for each in preset.source), preset.name
        assert preset.high_means_open is None or preset.grippers or preset.polarity_columns, preset.name
        if preset.cameras:
            assert {*preset.bgr_cameras, *(preset.moving_cameras or ())} <= set(preset.cameras), preset.name


def test_the_manual_lists_every_preset_and_those_tested_on_real_data():
    listed = (DOCS / "reference/formats.md").read_text().split("sources of each:")[1].split("\n\n")[1]
    assert re.findall(r"`(.+?)`", listed) == sorted(presets())
    (row,) = re.findall(r"^\| Presets \|([^|]*)", (DOCS / "verified.md").read_text(), re.MULTILINE)
    assert re.findall(r"`(.+?)`", row) == sorted(name for name, preset in presets().items() if preset.met_real_data)
