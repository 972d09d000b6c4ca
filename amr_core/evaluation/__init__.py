"""Metrics, error analysis and pruning. Nothing here imports torch."""
