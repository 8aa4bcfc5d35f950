"""The scoring services over gRPC, and their clients."""
