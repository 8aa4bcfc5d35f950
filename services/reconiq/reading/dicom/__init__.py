"""DICOM instances, classic and enhanced, sorted into stacks."""
