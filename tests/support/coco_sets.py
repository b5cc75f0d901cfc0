"""The smallest labelled set that fills a lake."""

from tests.support.labelled_sets import write_image, write_json


def write_coco(root, images=2):
    for number in range(images):
        write_image(root / f"images/{number}.png", colour=(number, 0, 200))
    content = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 40, "height": 30} for n in range(images)],
        "annotations": [{"id": n, "image_id": n, "category_id": 1, "bbox": [5, 5, 20, 20]} for n in range(images)],
        "categories": [{"id": 1, "name": "cup"}],
    }
    write_json(root / "annotations/instances.json", content)
    return root
