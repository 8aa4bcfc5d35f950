"""The one place that imports ONNX Runtime."""

import os
import re
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; Linux builds report usage without it

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from reconiq.errors import InvalidBundle, Misconfigured

Session: TypeAlias = onnxruntime.InferenceSession
_CUDA = "CUDAExecutionProvider"
_TRIAL_LENGTH = 4  # of each free axis of a trial input; an axis named "16*rows" is 16 times as long
_open: WeakValueDictionary[tuple[bytes, str], Session] = WeakValueDictionary()


def open_session(graph: bytes, device: str = "cpu") -> Session:
    """A single-threaded session: callers run slices and requests side by side instead.

    `device` is `cpu`, `cuda` or `cuda:N`. A GPU that cannot be used raises `Misconfigured`.
    The graph is run once, because ONNX Runtime loads some libraries, such as cuDNN, only at their first use.
    Callers who open the same graph share one session, and so its memory.
    """
    if device == "cpu":
        return _on_cpu(graph)[0]
    provider = _cuda_provider(device)
    try:
        session = _load(graph, provider)
    except Exception as error:
        _on_cpu(graph)  # raises `InvalidBundle` if the graph does not load on the CPU either
        raise Misconfigured(f"device {device} cannot be used: {error}") from error
    advice = f"device {device} cannot be used: check the NVIDIA driver, CUDA and cuDNN"
    # When CUDA's libraries do not load, ONNX Runtime only warns, and runs on the CPU.
    if session.get_providers()[0] != _CUDA:
        raise Misconfigured(advice)
    if (failure := _trial(session)) and _on_cpu(graph)[1]:
        raise Misconfigured(f"{advice} ({failure})") from failure
    return session


def _load(graph: bytes, provider: str | tuple[str, dict[str, int]]) -> Session:
    if shared := _open.get(key := (graph, repr(provider))):
        return shared
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # failures are raised; printing them too would break up JSON logs
    return _open.setdefault(key, Session(graph, options, providers=[provider], enable_fallback=False))


def _on_cpu(graph: bytes) -> tuple[Session, bool]:
    """A session on the CPU, and whether it ran the trial input.

    A sound graph may refuse the lengths that we guess for its free axes. So a failed trial raises
    `InvalidBundle` only if no axis but the batch is free.
    """
    try:
        session = _load(graph, "CPUExecutionProvider")
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InvalidBundle(f"a graph in the bundle does not load: {error}") from error
    failure = _trial(session)
    if failure and all(isinstance(axis, int) for each in session.get_inputs() for axis in each.shape[1:]):
        raise InvalidBundle(f"a graph in the bundle does not run: {failure}") from failure
    return session, failure is None


def _trial(session: Session) -> Exception | None:
    """Run the graph on inputs that are all ones, and return its error if it fails."""
    try:
        session.run(None, {each.name: _ones(each.type, each.shape) for each in session.get_inputs()})
    except Exception as error:
        return error
    return None


def _ones(kind: str, axes: list[int | str | None]) -> NDArray[Any]:
    """`kind` is a type as ONNX Runtime names it, such as "tensor(float)". Each axis is a length or a name."""
    element = kind.removeprefix("tensor(").removesuffix(")")
    return np.ones([_length(axis) for axis in axes], "float32" if element == "float" else element)


def _length(axis: int | str | None) -> int:
    if isinstance(axis, int):
        return axis
    multiple = re.match(r"(\d+)\*", axis or "")
    return _TRIAL_LENGTH * (int(multiple[1]) if multiple else 1)


def _cuda_provider(device: str) -> tuple[str, dict[str, int]]:
    match = re.fullmatch(r"cuda(?::(\d+))?", device)
    if not match:
        raise Misconfigured(f"the device must be cpu, cuda or cuda:N, not {device!r}")
    if _CUDA not in onnxruntime.get_available_providers():
        raise Misconfigured(f"device {device} needs onnxruntime-gpu installed in place of onnxruntime")
    onnxruntime.preload_dlls()  # finds CUDA and cuDNN where pip installed them
    # TF32 keeps 10 bits of each product, which would make a score depend on the device.
    return _CUDA, {"device_id": int(match[1] or 0), "use_tf32": 0}
