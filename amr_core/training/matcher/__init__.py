"""Training the matcher, which turns likeness to examples into a relevance curve."""
