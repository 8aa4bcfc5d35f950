"""The DICOM side: receiving, holding and scoring series, and reporting back."""
