"""Plain videos and folders of pictures: footage with no signals."""
