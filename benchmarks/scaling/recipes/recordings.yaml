# The control: the recordings alone, at about the size of `medium`. Like `unverified`, it asks nothing about tasks.
extends: medium
domains: [robot]
families: [
  category, attribute, position, relation, function, part, every_instance, count, existence,
  attribute_existence, spatial_yes_no,
]
augment: {copies: 10}
target_samples: 1300
