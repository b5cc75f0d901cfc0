{extends: medium, target_samples: 400}
