"""QD-DETR heads: the network, its inputs, and running many at once."""
