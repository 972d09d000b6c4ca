"""Relevance curves and acoustic channels, which mean the same under any encoder."""
