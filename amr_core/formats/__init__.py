"""Labels and predictions in, exports out."""
