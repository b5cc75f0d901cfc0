# The control: the recordings alone, at the size of `medium`. It asks nothing that needs an instruction, as `unverified` cannot.
extends: small
domains: [robot]
families: [
  category, attribute, position, relation, function, part, free_space, every_instance, count, existence,
  attribute_existence, spatial_yes_no,
]
augment: {copies: 8}
