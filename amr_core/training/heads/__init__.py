"""Training QD-DETR heads."""
