"""Plain videos and folders of images: footage with no signals."""
