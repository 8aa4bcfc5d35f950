"""The architectures that a RankNet can be trained with."""

from enum import StrEnum

from reconiq_training.perceptual.networks.bands import BandNetwork
from reconiq_training.perceptual.networks.base import Form, Network
from reconiq_training.perceptual.networks.resnet import ResNet

__all__ = ["Architecture", "Form", "Network", "build"]


class Architecture(StrEnum):
    BANDS = "bands"
    RESNET = "resnet"


def build(architecture: Architecture, form: Form, cell_pixels: int) -> Network:
    return {Architecture.BANDS: BandNetwork, Architecture.RESNET: ResNet}[architecture](form, cell_pixels)
