import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from groundmill.errors import Unreadable
from groundmill.sources.files.base import FolderFiles
from groundmill.sources.files.images import decode_picture, image_from_array, is_plain_rgb

GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
CLEAN = Image.fromarray(GREY).convert("RGB")


def saved(image, **options):
    content = io.BytesIO()
    image.save(content, "PNG", **options)
    return content.getvalue()


def sideways():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(CLEAN.rotate(90, expand=True), exif=exif)


@pytest.mark.parametrize(
    "content",
    [
        saved(CLEAN.convert("L")),
        saved(CLEAN.convert("RGBA")),
        saved(CLEAN.quantize(24)),
        saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
        sideways(),
    ],
    ids=["grey", "rgba", "palette", "16-bit", "exif"],
)
def test_an_untidy_image_decodes_like_a_clean_one_and_is_not_stored_as_is(content):
    image = decode_picture(content, "p")
    assert (image.size, image.tobytes()) == (CLEAN.size, CLEAN.tobytes())
    assert (is_plain_rgb(content), is_plain_rgb(saved(image))) == (False, True)


def test_the_labels_size_settles_whether_an_image_is_turned():
    assert [decode_picture(sideways(), "p", size).size for size in ((6, 4), (4, 6))] == [(6, 4), (4, 6)]
    with pytest.raises(Unreadable, match="p is 4 x 6, but its labels are for 12 x 8"):
        decode_picture(sideways(), "p", (12, 8))


@pytest.mark.parametrize("pixels", [GREY, GREY[..., None], np.stack([GREY] * 3), np.asarray(CLEAN) / 255])
def test_arrays_of_every_usual_shape(pixels):
    assert image_from_array(pixels, "p").tobytes() == CLEAN.tobytes()


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "damaged"), (saved(CLEAN)[:50], "damaged"), (saved(Image.new("1", (8000, 8000))), "limit")],
    ids=["empty", "cut", "huge"],
)
def test_a_bad_image_says_why(content, reason):
    with pytest.raises(Unreadable, match=reason):
        decode_picture(content, "p")


def test_paths_stay_inside_the_dataset_and_links_still_work(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "blob").write_bytes(b"cached")
    (tmp_path / "data/cafe\u0301.JPG").symlink_to("../blob")
    (tmp_path / "data/._litter.jpg").touch()
    files = FolderFiles(tmp_path / "data")
    assert (len(files.find(".jpg")), files.read("caf\u00e9.JPG")) == (1, b"cached")
    for outside in ("../blob", str(tmp_path / "blob"), "a/../../blob"):
        with pytest.raises(Unreadable, match="outside the dataset"):
            files.read(outside)
