"""Single-scan measures held against simulated repeats, where the truth can be known."""
