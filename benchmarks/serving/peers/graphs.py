"""What both peers run: the same ONNX Runtime as reconiq, one thread a session, on the bundles' own files."""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime


def _session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(Path(path).read_bytes(), options, providers=["CPUExecutionProvider"])


def load(paths):
    """A function of arrays: one graph, or an encoder followed by one skl2onnx classifier for each task."""
    first, *classifiers = map(_session, paths)
    names = [each.name for each in first.get_inputs()]

    def run(*arrays):
        output = first.run(None, dict(zip(names, arrays, strict=True)))[0]
        if not classifiers:
            return output.reshape(len(output), -1)
        scores = [each.run(None, {each.get_inputs()[0].name: output})[-1] for each in classifiers]
        return np.stack([each[:, 0] for each in scores], axis=1)  # the other column is its negative

    return run
