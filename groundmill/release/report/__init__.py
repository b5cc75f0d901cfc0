"""What people read about a release: its report and its dataset card."""
