extends: small
augment: {copies: 1}
