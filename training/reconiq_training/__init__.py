"""Offline jobs: simulators, networks, training, export and the studies."""
