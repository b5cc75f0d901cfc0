"""Question families. Each module proposes queries for a frame; what their answers are is not its business."""
