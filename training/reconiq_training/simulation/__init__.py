"""CT scans simulated from projections: the experiment that cannot be run on a patient."""
