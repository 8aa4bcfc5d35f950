"""The reconiq.v1 messages and stubs, written by protos/generate.py."""
