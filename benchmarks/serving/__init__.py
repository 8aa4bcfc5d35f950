"""reconiq's gRPC services beside PyTriton and MLServer: `python -m benchmarks.serving`."""
