"""From curves and heads to moments: candidates, fusion, rescoring and the manifest."""
