"""Labelled recordings, mixed from clips."""
