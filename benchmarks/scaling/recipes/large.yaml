extends: small
augment: {copies: 6}
