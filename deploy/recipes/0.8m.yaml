description: Adds functions, parts, contacts and first-person pictures to 0.52m.
extends: 0.52m
target_samples: 800000
add_families: [function, part, contact]
add_domains: [egocentric]
