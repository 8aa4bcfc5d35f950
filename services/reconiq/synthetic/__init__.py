"""Made-up scans for the demo and for tests. They are quick, not faithful: no X-ray is simulated."""
