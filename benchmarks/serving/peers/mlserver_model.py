"""Runs in MLServer's environment. Tensors travel as BYTES, since MLServer unpacks FP32 into Python lists."""

import asyncio

import graphs
import numpy as np
from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput


class GraphModel(MLModel):
    async def load(self):
        self._model = self.settings.parameters.extra
        self._run = graphs.load(self._model["graphs"])
        return True

    async def predict(self, payload):
        if self._model["instances"] > 1:
            return await asyncio.to_thread(self._predict, payload)
        return self._predict(payload)

    async def predict_stream(self, payloads):
        async for payload in payloads:
            yield await self.predict(payload)

    def _predict(self, payload):
        """With adaptive batching, each input holds one element for each of the requests that were joined."""
        shapes = self._model["inputs"]
        parts = {each.name: list(each.data) for each in payload.inputs}
        arrays = [np.frombuffer(b"".join(parts[name]), "<f4").reshape(-1, *shapes[name]) for name in shapes]
        data = [each.tobytes() for each in np.split(self._run(*arrays), len(payload.inputs[0].data))]
        output = ResponseOutput(name="output", shape=[len(data)], datatype="BYTES", data=data)
        return InferenceResponse(model_name=self.name, outputs=[output])
