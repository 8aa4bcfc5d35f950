"""The searches for faults in MR images. docs/methods/mr-artefacts.md describes them."""
