"""Runs in PyTriton's environment: `python pytriton_server.py PORT MODELS.json`."""

import json
import sys
from pathlib import Path

import graphs
import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig


def instance(model):
    run = graphs.load(model["graphs"])
    if model["batched"]:
        return batch(lambda **inputs: {"output": run(*(inputs[name] for name in model["inputs"]))})
    return lambda requests: [{"output": run(*(each[name] for name in model["inputs"]))} for each in requests]


def main():
    config = TritonConfig(
        grpc_address="127.0.0.1",
        grpc_port=int(sys.argv[1]),
        allow_http=False,
        allow_metrics=False,
        allow_sagemaker=False,
        allow_vertex_ai=False,
    )
    with Triton(config=config) as triton:
        for name, model in json.loads(Path(sys.argv[2]).read_text()).items():
            first_axis = () if model["batched"] else (-1,)
            triton.bind(
                name,
                [instance(model) for _ in range(model["instances"])],
                inputs=[
                    Tensor(name=key, dtype=np.float32, shape=(*first_axis, *shape))
                    for key, shape in model["inputs"].items()
                ],
                outputs=[Tensor(name="output", dtype=np.float32, shape=(*first_axis, -1))],
                config=ModelConfig(batching=model["batched"], max_batch_size=256, batcher=DynamicBatcher()),
                strict=False,
            )
        triton.serve()


if __name__ == "__main__":
    main()
