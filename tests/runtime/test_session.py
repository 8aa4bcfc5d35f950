import pytest

from reconiq.errors import InvalidBundle, Misconfigured
from reconiq.runtime import session
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.live import LiveScorer

onnxruntime = session.onnxruntime  # imported there, with its telemetry off
no_gpu = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has CUDA"
)


@no_gpu
def test_a_gpu_that_is_not_there_is_a_failed_start():
    with pytest.raises(Misconfigured, match="onnxruntime-gpu"):
        LiveScorer(device="cuda")


@no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_session_that_falls_back_to_the_cpu_is_refused(monkeypatch):
    """As when onnxruntime-gpu is installed and CUDA's libraries are not."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    with pytest.raises(Misconfigured, match="cuda:1 cannot be used"):
        session.open_session(Bundle.default("perceptual-ct").file("image.onnx"), "cuda:1")


def test_an_unknown_device_or_a_broken_graph_is_named():
    with pytest.raises(Misconfigured, match="cpu, cuda or cuda:N"):
        session.open_session(b"", "gpu")
    with pytest.raises(InvalidBundle, match="does not load"):
        session.open_session(b"not a graph")
