"""From a volume to a report."""
