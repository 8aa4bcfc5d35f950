"""The architectures that a RankNet can be trained with."""

from enum import StrEnum

from reconiq_training.perceptual.networks.bands import BandNetwork
from reconiq_training.perceptual.networks.base import Form, Network
from reconiq_training.perceptual.networks.resnet import ResNet
from reconiq_training.perceptual.networks.summaries import SummaryNetwork

__all__ = ["Architecture", "Form", "Network", "build"]


class Architecture(StrEnum):
    BANDS = "bands"
    RESNET = "resnet"
    SUMMARIES = "summaries"


def build(architecture: Architecture, form: Form, cell_pixels: int) -> Network:
    """A new network. `SUMMARIES` differs from `BANDS` only in the scorer without a reference."""
    if architecture is Architecture.SUMMARIES and form is Form.IMAGE:
        return SummaryNetwork(form, cell_pixels)
    return (ResNet if architecture is Architecture.RESNET else BandNetwork)(form, cell_pixels)
