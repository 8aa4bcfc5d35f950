"""Writing networks as the ONNX graphs and weights of a bundle, and loading them from one."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from reconiq.errors import InvalidBundle
from reconiq.perception.model import IMAGE_GRAPH, REFERENCE_GRAPH
from reconiq.perception.view import View
from reconiq.runtime.bundle import Bundle
from reconiq_training.onnx_export import check_parity, to_onnx
from reconiq_training.perceptual.networks import Architecture, Form, Network, build

GRAPHS = {Form.IMAGE: IMAGE_GRAPH, Form.REFERENCE: REFERENCE_GRAPH}
WEIGHTS = "weights.npz"  # plain arrays, so that fine-tuning unpickles nothing
_PARITY_TOLERANCE = 2e-3  # in log-odds; it allows for float32 rounding, which the logarithms amplify


@torch.no_grad()
def onnx_graph(network: Network, trials: Sequence[View]) -> bytes:
    """The network as an ONNX graph that takes any number of images, of any size that is a whole number of cells.

    Raises `InvalidBundle` unless the graph agrees with torch on random noise and on each of the `trials`.
    """
    cell = network.cell_pixels
    batch, rows, columns = (torch.export.Dim(name, min=2) for name in ("batch", "rows", "columns"))
    count = 2 if network.form is Form.IMAGE else 3
    pixels = {0: batch, 2: cell * rows, 3: cell * columns}
    image, reference = torch.rand(2, 3, 1, 5 * cell, 7 * cell).unbind()
    examples = (image.clone(), torch.ones(3, 1, 5, 7), reference.clone())
    shapes = (pixels, {0: batch, 2: rows, 3: columns}, pixels)
    # The exporter warns that several inputs share the name of a dynamic axis, which is what we intend.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        graph = to_onnx(network, examples[:count], list(View._fields[:count]), "score", shapes[:count])
    first, second = np.random.default_rng(0).random((2, 6 * cell, 4 * cell), dtype=np.float32)
    noise = View(first, np.ones((6, 4), np.float32), second if network.form is Form.REFERENCE else None)
    # A batch is tried too, because ONNX Runtime's optimiser can go wrong only with more than one image.
    two = {name: np.concatenate([part, part**2]) for name, part in noise.inputs().items()}
    for inputs in [two, *(view.inputs() for view in [noise, *trials])]:
        expected = network(*map(torch.from_numpy, inputs.values())).numpy()
        check_parity(graph, inputs, expected, "torch", _PARITY_TOLERANCE)
    return graph


def weights_file(networks: Mapping[Form, Network]) -> bytes:
    arrays = {
        f"{form}/{name}": tensor.numpy()
        for form, network in networks.items()
        for name, tensor in network.state_dict().items()
    }
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
    return file.getvalue()


def load_network(bundle: Bundle, form: Form) -> Network:
    try:
        inputs = bundle.manifest.inputs
        network = build(Architecture(inputs["architecture"]), form, inputs["cell_pixels"])
        with np.load(io.BytesIO(bundle.file(WEIGHTS)), allow_pickle=False) as arrays:
            stored = {
                f"{form}/lesion_weight": 0.0,
                **arrays,
            }  # A bundle that lacks this weight was trained without it.
            network.load_state_dict(
                {name: torch.tensor(stored[f"{form}/{name}"]) for name in network.state_dict()}
            )
    except (KeyError, ValueError, RuntimeError) as error:
        raise InvalidBundle(
            f"the {bundle.manifest.name} bundle holds no perceptual network: {error}"
        ) from error
    return network.eval()
