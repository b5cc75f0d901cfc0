# The control: the recordings alone, at the size of `medium`. Like `unverified`, it asks nothing about instructions.
extends: medium
domains: [robot]
families: [
  category, attribute, position, relation, function, part, free_space, every_instance, count, existence,
  attribute_existence, spatial_yes_no,
]
augment: {copies: 9}
target_samples: 1471
