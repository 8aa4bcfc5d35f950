"""The bundles' ONNX graphs as they are, over the Open Inference Protocol that Triton and KServe speak."""

import math
from collections.abc import AsyncIterator, Mapping
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput, NotFound, ReconiqError
from reconiq.inference import open_inference_pb2 as pb
from reconiq.rpc.backend import Backend
from reconiq.rpc.pixels import require_finite
from reconiq.runtime.graphs import Graph

PLATFORM = "onnxruntime_onnx"
_TYPE_FP32 = 11


class InferenceServicer:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def ServerLive(self, _: pb.ServerRequest) -> pb.LiveResponse:
        return pb.LiveResponse(live=True)

    async def ServerReady(self, _: pb.ServerRequest) -> pb.ReadyResponse:
        return pb.ReadyResponse(ready=not self._backend.stopping)

    async def ServerMetadata(self, _: pb.ServerRequest) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(name="reconiq", version=metadata.version("reconiq"))

    async def RepositoryIndex(self, _: pb.ServerRequest) -> pb.RepositoryIndexResponse:
        entry, graphs = pb.RepositoryIndexResponse.Model, self._graphs()
        models = [entry(name=name, version=graph.version, state="READY") for name, graph in graphs.items()]
        return pb.RepositoryIndexResponse(models=models)

    async def ModelReady(self, request: pb.ModelRequest) -> pb.ReadyResponse:
        graph = self._graphs().get(request.name)
        return pb.ReadyResponse(ready=graph is not None and request.version in ("", graph.version))

    async def ModelMetadata(self, request: pb.ModelRequest) -> pb.ModelMetadataResponse:
        graph = self._graph(request.name, request.version)
        return pb.ModelMetadataResponse(
            name=request.name,
            versions=[graph.version],
            platform=PLATFORM,
            inputs=[_tensor(*each) for each in graph.inputs.items()],
            outputs=[_tensor(*each) for each in graph.outputs.items()],
        )

    async def ModelConfig(self, request: pb.ModelRequest) -> pb.ModelConfigResponse:
        graph = self._graph(request.name, request.version)
        config = pb.ModelConfigResponse.Config(name=request.name, platform=PLATFORM)
        for entries, shapes in (config.input, graph.inputs), (config.output, graph.outputs):
            for name, shape in shapes.items():
                entries.add(name=name, data_type=_TYPE_FP32, dims=shape)
        return pb.ModelConfigResponse(config=config)

    async def ModelInfer(self, request: pb.ModelInferRequest) -> pb.ModelInferResponse:
        graph = self._graph(request.model_name, request.model_version)
        inputs, names = _inputs(request), [output.name for output in request.outputs] or [*graph.outputs]
        outputs = await self._backend.run(graph.run, inputs, names)
        return pb.ModelInferResponse(
            model_name=request.model_name,
            model_version=graph.version,
            id=request.id,
            outputs=[_tensor(name, output.shape) for name, output in zip(names, outputs, strict=True)],
            raw_output_contents=[output.astype("<f4", copy=False).tobytes() for output in outputs],
        )

    async def ModelStreamInfer(
        self, requests: AsyncIterator[pb.ModelInferRequest]
    ) -> AsyncIterator[pb.ModelStreamInferResponse]:
        async for request in requests:
            try:
                yield pb.ModelStreamInferResponse(infer_response=await self.ModelInfer(request))
            except ReconiqError as error:  # the protocol reports it in the reply, and keeps the stream open
                failed = pb.ModelInferResponse(id=request.id)
                yield pb.ModelStreamInferResponse(error_message=str(error), infer_response=failed)

    def _graphs(self) -> Mapping[str, Graph]:
        return self._backend.scorer.models.graphs

    def _graph(self, name: str, version: str) -> Graph:
        graphs = self._graphs()
        if name not in graphs or version not in ("", graphs[name].version):
            serving = ", ".join(f"{known} {graph.version}" for known, graph in graphs.items())
            raise NotFound(f"that model or version is not served here; these are: {serving}")
        return graphs[name]


def _tensor(name: str, shape: tuple[int, ...]) -> pb.Tensor:
    return pb.Tensor(name=name, datatype="FP32", shape=shape)


def _inputs(request: pb.ModelInferRequest) -> dict[str, NDArray[Any]]:
    raw, inputs = request.raw_input_contents, {}
    if raw and len(raw) != len(request.inputs):
        raise InvalidInput(f"the request has {len(request.inputs)} inputs but {len(raw)} raw contents")
    for index, tensor in enumerate(request.inputs):
        if tensor.datatype != "FP32":
            raise InvalidInput("every input must be FP32")
        data = raw[index] if raw else np.array(tensor.contents.fp32_contents, "<f4").tobytes()
        shape = tuple(tensor.shape)
        if not 0 < len(shape) <= 8 or min(shape) < 1 or 4 * math.prod(shape) != len(data):
            raise InvalidInput(f"an input's {len(data)} bytes do not fill its shape {list(shape[:8])}")
        inputs[tensor.name] = require_finite(np.frombuffer(data, "<f4").reshape(shape))
    return inputs
