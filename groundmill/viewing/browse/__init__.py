"""`browse`: answers or frames as tiles in FiftyOne, whose tags reject them."""
