"""The Open Inference Protocol's messages, written by protos/generate.py."""
