"""The one place that imports ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; Linux builds report usage without it

import onnxruntime

from reconiq.errors import InvalidBundle

Session = onnxruntime.InferenceSession


def open_session(graph: bytes, device: str = "cpu") -> Session:
    """A single-threaded session: callers run slices and requests side by side instead."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return Session(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InvalidBundle(f"a graph in the bundle does not load: {error}") from error
