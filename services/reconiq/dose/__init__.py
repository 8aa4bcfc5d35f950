"""CT radiation dose: reading dose reports, joining their events to series, and the size-specific dose estimate."""
