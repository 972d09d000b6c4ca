"""What is searched for: its grammar, its wordings and its embedding."""
