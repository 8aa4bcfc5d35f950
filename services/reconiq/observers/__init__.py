"""Model observers for repeated scans with and without a lesion."""

from reconiq.observers.base import Observer
from reconiq.observers.experiment import Detection, observe
from reconiq.observers.lesions import Lesion, find_lesions

__all__ = ["Detection", "Lesion", "Observer", "find_lesions", "observe"]
