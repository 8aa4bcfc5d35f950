"""The CDAE + SVM observer: its patches, networks, fitting and export."""
