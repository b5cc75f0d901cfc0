"""The parts of a COCO file, with defaults."""

BOX = (10, 5, 30, 15)


def image(number, file_name=None, **more):
    return {"id": number, "file_name": file_name or f"{number}.jpg", "width": 40, "height": 30} | more


def annotation(number, category=1, picture=1, **more):
    return {"id": number, "image_id": picture, "category_id": category, "bbox": [10, 5, 20, 10]} | more


def document(annotations, images=None, names=("cup", "fork", "never labelled")):
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    listed = {"images": images or [image(1), image(2)], "annotations": annotations, "categories": categories}
    return listed | {"info": {"complete": True}}
