description: Adds absent objects, spatial judgements, free space and datasets' own words to 0.26m.
extends: 0.26m
target_samples: 520000
add_families: [existence, attribute_existence, spatial_yes_no, free_space, expression, vqa]
