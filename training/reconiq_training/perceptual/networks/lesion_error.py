"""The part of an error that looks like lost or invented lesions.

A faint lesion holds almost none of an image's energy, so a mean squared error hardly notices when one is deleted.
This error counts only blobs that stand out from the rest of the error, and that are most of what the reference shows
there. Noise fails the first test, and a mild blur fails the second. The constants are our own choices.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reconiq_training.perceptual.networks.base import body_mean

_STANDING_OUT = (
    3.0  # A blob counts for what it has beyond this many times the root mean square of all the others.
)
_FLOOR = 0.002**2  # This is about half a grey level in 8 bits, squared.
_BLOCK = 2  # The work is done on the means of blocks of this side.
_SIGMAS_BLOCKS = (
    1.0,
    2.0,
    4.0,
)  # Neighbouring pairs make the band-pass filters, for blobs of about 6 and 12 pixels.
_REACH_BLOCKS = 9


class LesionError(nn.Module):
    gaussians: Tensor
    bands: Tensor

    def __init__(self, cell_pixels: int) -> None:
        super().__init__()
        self.blocks = cell_pixels // _BLOCK
        offsets = torch.arange(-_REACH_BLOCKS, _REACH_BLOCKS + 1)
        profiles = torch.exp(-0.5 * (offsets / torch.tensor(_SIGMAS_BLOCKS)[:, None]) ** 2)
        gaussians = (profiles / profiles.sum(1, keepdim=True))[:, None, None]
        bands = -torch.diff(torch.diag_embed(gaussians[:, 0, 0].T).permute(1, 2, 0), dim=0)[..., None]
        self.register_buffer("gaussians", gaussians, persistent=False)
        self.register_buffer("bands", bands, persistent=False)

    def _blobs(self, image: Tensor) -> Tensor:
        """(batch, size, row, column) differences of Gaussians, as one pass along the rows and one down the columns."""
        padded = functional.pad(functional.avg_pool2d(image, _BLOCK), (_REACH_BLOCKS,) * 4, mode="replicate")
        return functional.conv2d(functional.conv2d(padded, self.gaussians), self.bands)

    def forward(self, difference: Tensor, reference: Tensor, body: Tensor) -> Tensor:
        """The mean square of such blobs inside the patient, as (batch, 1)."""
        power, own = self._blobs(difference).square(), self._blobs(reference).square()
        usual = body_mean(functional.avg_pool2d(power, self.blocks), body)
        excess = ((power + 1e-12).sqrt() - _STANDING_OUT * (usual.detach() + 1e-12).sqrt()).relu()
        # The maximum keeps the places where an edge's response crosses zero from looking empty.
        share = power / (power + functional.max_pool2d(own, 3, 1, 1) + _FLOOR)
        lost = functional.avg_pool2d((excess * share).square(), self.blocks)
        return body_mean(lost, body).flatten(1).sum(1, keepdim=True)
