from dataclasses import replace

import pytest
from onnx import parser
from prometheus_client import REGISTRY

from reconiq.errors import InvalidBundle, Misconfigured
from reconiq.families import FAMILIES, bundle_names, family_of
from reconiq.runtime import session
from reconiq.runtime.bundle import Bundle
from reconiq.runtime.store import ModelStore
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


@pytest.fixture
def gpu(monkeypatch):
    """A stand-in for a GPU. Its sessions load, and then run only while `has_cudnn` is set."""
    monkeypatch.setattr(session, "_open", {})  # or an earlier test's stand-in might be shared

    class Gpu(onnxruntime.InferenceSession):
        has_cudnn = False

        def __init__(self, graph, options, providers, **rest):
            super().__init__(graph, options, providers=["CPUExecutionProvider"], **rest)
            self.is_cuda = providers != ["CPUExecutionProvider"]

        def get_providers(self):
            return ["CUDAExecutionProvider"] * self.is_cuda + super().get_providers()

        def run(self, *arguments):
            if self.is_cuda and not Gpu.has_cudnn:
                raise RuntimeError("libcudnn.so.9: cannot open shared object file")
            return super().run(*arguments)

    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    )
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(session, "Session", Gpu)
    return Gpu


@pytest.mark.parametrize("family", FAMILIES)
def test_a_gpu_that_loads_graphs_but_cannot_run_them_is_a_failed_start(gpu, family):
    with pytest.raises(Misconfigured, match=r"cuda cannot be used.*libcudnn"):
        LiveScorer(families=[family], device="cuda")
    for name in FAMILIES[family].bundles:
        for graph in (
            content for file, content in Bundle.default(name).files.items() if file.endswith(".onnx")
        ):
            with pytest.raises(Misconfigured, match="libcudnn"):
                session.open_session(graph, "cuda")


@pytest.mark.parametrize("name", bundle_names())
def test_a_promoted_bundle_that_the_gpu_cannot_run_is_refused_until_it_can(gpu, name, tmp_path):
    def refusals():
        return REGISTRY.get_sample_value("reconiq_model_refusals_total", {"name": name}) or 0

    gpu.has_cudnn = True
    live, bundle = LiveScorer(tmp_path, [family_of(name).name], "cuda"), Bundle.default(name)
    start, before = live.versions, refusals()
    ModelStore(tmp_path).promote(replace(bundle, manifest=replace(bundle.manifest, version="next")))
    gpu.has_cudnn = False
    live.refresh()
    assert live.versions == start and refusals() == before + 1
    gpu.has_cudnn = True
    live.refresh()
    assert live.versions[name] == "next"


def reshaping(axes):
    """A graph that loads, and runs only on a multiple of 7 values."""
    text = f"""
        <ir_version: 9, opset_import: ["": 18]>
        sevens (float[{axes}] x) => (float[rows, 7] y) <int64[2] shape = {{-1, 7}}> {{ y = Reshape(x, shape) }}
    """
    return parser.parse_model(text).SerializeToString()


def test_a_graph_that_fails_on_its_own_shape_is_refused_but_not_one_whose_shape_we_guessed_wrongly(gpu):
    for device in ("cpu", "cuda"):
        with pytest.raises(InvalidBundle, match="does not run"):
            session.open_session(reshaping("batch, 3"), device)
        assert session.open_session(reshaping("batch, columns"), device).get_inputs()[0].name == "x"


def test_every_graph_of_a_bundle_is_tried_before_it_serves(tmp_path):
    live, bundle = LiveScorer(tmp_path, ["detectability"]), Bundle.default("detectability")
    assert live.models.graphs["detectability.encoder"].outputs
    files = bundle.files | {"encoder.onnx": b"not a graph"}
    ModelStore(tmp_path).promote(Bundle(replace(bundle.manifest, version="next"), files))
    live.refresh()
    assert live.versions["detectability"] == bundle.manifest.version
    with pytest.raises(InvalidBundle, match="does not load"):
        LiveScorer(tmp_path, ["detectability"])
