{extends: medium, target_samples: 500}
