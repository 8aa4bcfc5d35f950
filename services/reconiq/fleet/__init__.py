"""What is known of the fleet: results, scanners, protocols and drift."""
