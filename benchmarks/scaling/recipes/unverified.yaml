{extends: recordings, datasets: [detector-boxes], domains: [general]}
