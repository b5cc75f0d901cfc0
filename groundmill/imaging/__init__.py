"""Working on pixels: masks, frame encoding, perceptual hashes and drawing."""
