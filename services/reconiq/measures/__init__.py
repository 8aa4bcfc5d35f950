"""Physical measures of a volume: plain functions, with no I/O and no models."""
