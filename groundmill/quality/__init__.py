"""How right the labels are: `measure` and `calibrate`. How good a model is belongs to `evaluation`."""
