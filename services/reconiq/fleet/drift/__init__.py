"""Control charts of each scanner's reconstructions, and the alerts that they raise."""
