{extends: recordings, datasets: [detector-boxes], domains: [general], target_samples: 1453}
