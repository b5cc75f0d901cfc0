description: The first of the series, which refers to, counts and lists the objects of robot and general pictures.
target_samples: 260000
domains: [robot, general]
# As the target thins the data, robot scenes are the last to go. Below the target, nothing is left out for their sake.
shares: {domains: {robot: 0.6}, keep_at_least: 1}
families: [category, attribute, position, relation, every_instance, count]
