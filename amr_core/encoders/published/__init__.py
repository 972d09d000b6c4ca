"""Encoders with published weights, a file for each model."""
