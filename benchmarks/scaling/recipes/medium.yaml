families: [
  category, attribute, position, relation, function, part, every_instance, count, existence, attribute_existence,
  spatial_yes_no, task_role, destination,
]
caps: {family_shares: {count: 0.05, every_instance: 0.08, existence: 0.1, attribute_existence: 0.03, spatial_yes_no: 0.04}}
min_target_px: 48  # SmolVLM has one token for 64 x 64 px
validation_share: 0
