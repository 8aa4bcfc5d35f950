"""A bundle's ONNX graphs, for callers who bring their own tensors."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.abandon import stop_if_abandoned
from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.session import open_session

Shapes = dict[str, tuple[int, ...]]  # by tensor name; -1 is an axis of any length
MOST_ITEM_VALUES = 1024**2
_PIECE_VALUES = 64 * 1024  # working memory grows with the batch, so a large one is run in pieces


class Graph:
    """Loaded and tried at once, so that a graph which cannot run is found before any request needs it."""

    def __init__(self, content: bytes, version: str, device: str) -> None:
        self.version = version
        self._session = open_session(content, device)
        self.inputs, self.outputs = _shapes(self._session.get_inputs()), _shapes(self._session.get_outputs())

    def run(self, inputs: dict[str, NDArray[Any]], outputs: list[str]) -> list[NDArray[Any]]:
        """The first axis of every input and output is the batch."""
        if inputs.keys() != self.inputs.keys() or not self.outputs.keys() >= set(outputs):
            raise InvalidInput(f"the model's inputs are {[*self.inputs]} and its outputs {[*self.outputs]}")
        count, *others = set(map(len, inputs.values()))
        if others:
            raise InvalidInput("the inputs differ in the length of their first axis")
        item_values = max(each[0].size for each in inputs.values())
        if item_values > MOST_ITEM_VALUES:
            raise LimitExceeded(f"one item of a batch may have {MOST_ITEM_VALUES} values, not {item_values}")
        step = max(1, _PIECE_VALUES // item_values)
        pieces = []
        for start in range(0, count, step):
            stop_if_abandoned()
            piece = {name: each[start : start + step] for name, each in inputs.items()}
            try:
                pieces.append(self._session.run(outputs, piece))
            except Exception as error:  # ONNX Runtime's errors share no base class, and quote only shapes
                raise InvalidInput(f"the inputs do not fit the model's {self.inputs}: {error}") from error
        if len(pieces) == 1:
            return [*pieces[0]]
        return [np.concatenate(parts) for parts in zip(*pieces, strict=True)]


def graphs_of(bundles: Iterable[Bundle], device: str) -> dict[str, Graph]:
    """The bundles' graphs by name: BUNDLE, or BUNDLE.FILE where a bundle has several."""
    graphs = {}
    for bundle in bundles:
        name, files = bundle.manifest.name, [file for file in bundle.files if file.endswith(".onnx")]
        for file in files:
            label = name if len(files) == 1 else f"{name}.{PurePath(file).stem}"
            graphs[label] = Graph(bundle.files[file], bundle.manifest.version, device)
    return graphs


def _shapes(tensors: Iterable[Any]) -> Shapes:
    return {
        each.name: tuple(size if isinstance(size, int) else -1 for size in each.shape) for each in tensors
    }
