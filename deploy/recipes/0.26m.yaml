description: The first of the series, which refers to, counts and lists the objects of robot and general pictures.
target_samples: 260000
domains: [robot, general]
families: [category, attribute, position, relation, every_instance, count]
