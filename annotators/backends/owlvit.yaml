precision: 0.9
fitted_on: [none]
recogniser: siglip
labels:
  ranked: {bias: 0, by_feature: {support: 1}, threshold: 0.42}
  paired: {bias: -4, by_feature: {second_score: 1}, threshold: 0.5}
