import pytest

from groundmill.sources.files.base import FolderFiles
from groundmill.sources.licences import licence_at, stated_licence

MIT = "Permission is hereby granted, free of\ncharge, to ... sublicense, and/or sell\ncopies of the Software"
BSD = "Redistribution and use in source and binary forms"


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (
            {"README.md": "\ufeff---\r\ntags: [a: b: c\r\nlicense: cc-by-nc-4.0\r\n---\r\n", "LICENSE": MIT},
            "CC-BY-NC-4.0",
        ),
        ({"readme.md": "---\nlicense:\n- 'mit'\n- apache-2.0  # code\nsize: 1\n---"}, "MIT AND Apache-2.0"),
        ({"README.md": "---\nlicense: other\nlicense_name: Our Own\n---"}, "Our Own"),
        ({"README.md": "---\nlicense: other\n---", "LICENSE.txt": "Ask us."}, "see LICENSE.txt"),
        ({"README.md": "---\nlicense: [mit\n---", "Licence.md": MIT}, "MIT"),
        ({"README.md": "A card has\n---\nlicense: mit\n---", "code/LICENSE": MIT}, None),
        ({"README.md": "---\nlicense:\n---"}, None),
        ({"LICENSE": f"{BSD} ... to endorse or promote"}, "BSD-3-Clause"),
        ({"LICENSE": f"{MIT}, for non-commercial use only"}, "see LICENSE"),
        ({"LICENSE": f"{MIT}\n\n{BSD}"}, "see LICENSE"),
        ({"LICENSE": MIT, "LICENSE-DATA": "Attribution-NonCommercial 4.0 International"}, "MIT AND CC-BY-NC-4.0"),
    ],
)
def test_stated_licence(tmp_path, contents, expected):
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    assert stated_licence(FolderFiles(tmp_path)) == expected


def test_real_licence_files(shared_data):
    expected = {
        "labelled/apc-shelf-multiview": "BSD-2-Clause",
        "labelled/cleargrasp-real": "Apache-2.0",
        "labelled/robospatial-example": "see LICENSE.txt",
        "robot/hdf5-unitree-z1-signals": "CC-BY-NC-SA-4.0",
        "robot/lerobot-v21-cr5-banana": "MIT",
    }
    assert {name: stated_licence(FolderFiles(shared_data / name)) for name in expected} == expected


def test_creative_commons_addresses():
    assert licence_at("http://creativecommons.org/licenses/by-nc-sa/2.0/") == "CC-BY-NC-SA-2.0"
    assert licence_at("https://creativecommons.org/licenses/by/3.0/de/") == "CC-BY-3.0-DE"
    assert licence_at("https://creativecommons.org/publicdomain/zero/1.0/legalcode") == "CC0-1.0"
    assert licence_at("http://flickr.com/commons/usage/") is None
