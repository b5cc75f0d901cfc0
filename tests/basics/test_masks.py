"""Masks in their own windows, against pycocotools and SciPy on the whole image."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from scipy import ndimage

from groundmill.imaging import masks
from groundmill.records.labels import Rle


def random_masks(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 90, 2)
    blobs = [ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 9)) for _ in range(2)]
    return [each > np.quantile(each, rng.uniform(0, 1)) for each in blobs] + [np.full(shape, bool(seed % 2))]


@pytest.mark.parametrize("seed", range(40))
def test_windows_agree_with_whole_images(seed):
    one, other, plain = random_masks(seed)
    for mask in (one, other, plain):
        assert np.array_equal(masks.decode(masks.encode(mask)), mask)
    rest, expected = masks.patch_of(masks.encode(one)).without(masks.patch_of(masks.encode(other))), one & ~other
    assert np.array_equal(rest.seen_in(np.s_[0 : one.shape[0], 0 : one.shape[1]]), expected)
    depths_px = ndimage.distance_transform_edt(np.pad(expected, 1))
    assert np.array_equal(masks.depth_px(np.pad(expected, 1)), depths_px)
    if expected.any():
        (x, y), depth_px = rest.deepest_point()
        assert depths_px[int(y) + 1, int(x) + 1] == depth_px >= 0.95 * depths_px.max()
    else:
        assert rest.deepest_point() is None
    inner = ndimage.binary_erosion(expected, np.ones((3, 3)))
    assert all(rest.contains((x + 0.5, y + 0.5), 1) == inner[y, x] for y, x in np.ndindex(inner.shape))


@pytest.mark.parametrize("runs", [[0, 0, 12], [3, 2, 0, 4, 3], [0, 12], [5, 7, 0]])
def test_runs_of_no_length_as_other_tools_write_them(runs):
    counts = coco_mask.frPyObjects({"size": [3, 4], "counts": runs}, 3, 4)["counts"].decode()
    expected = np.repeat(np.arange(len(runs)) % 2, runs).reshape(4, 3).T
    assert np.array_equal(masks.decode(Rle((3, 4), counts)), expected)


def test_runs_past_the_image_are_refused():
    with pytest.raises(ValueError, match="longer than its image"):
        masks.decode(Rle((2, 2), masks.encode(np.ones((3, 3), bool)).counts))
