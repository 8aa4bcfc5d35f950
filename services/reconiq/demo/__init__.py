"""A tour on synthetic scans: the real node, fed over DICOM by a simulated fleet."""
