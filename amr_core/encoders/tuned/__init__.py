"""Faster forward passes for some of transformers' networks, on the same weights.

Each is an ordinary module, built in float32 on the CPU, and is tested against the stock model.
"""
