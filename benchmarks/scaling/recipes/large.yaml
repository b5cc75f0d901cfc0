{extends: medium, augment: {copies: 6}}
