"""The HTTP listener: probes, metrics, the dashboard and the ranking app."""
