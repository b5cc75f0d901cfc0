precision: 0.95
fitted_on: [nothing yet]
labels:
  mirrored: {by_feature: {detected: 1}, threshold: 0.98}
