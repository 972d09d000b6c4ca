"""Training what search by example needs: the timbre network, whitening, matcher and verifier."""
