"""A release's own answers, as a model with another convention would write them."""

import json

CONVENTIONS = ("xy_1000", "yx_1000", "xy_unit", "xy_percent", "xy_pixel", "xy_pixel_28")


def rewritten(answer, convention, size):
    if not answer.startswith("[") or answer == "[]":
        return answer
    scale = {"xy_unit": (1, 1), "xy_percent": (100, 100), "xy_pixel": size}.get(convention, (1000, 1000))
    scale = [round(side / 28) * 28 for side in size] if convention == "xy_pixel_28" else scale

    def row(values):
        scaled = [value * scale[index % 2] / 1000 for index, value in enumerate(values)]
        return [scaled[index ^ (convention == "yx_1000")] for index in range(len(values))]

    value = json.loads(answer)
    return json.dumps([row(each) for each in value] if isinstance(value[0], list) else row(value))
