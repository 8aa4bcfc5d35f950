"""What the headers mean: contrast phase, kernel class, algorithm, dose, kind of value, MR sequence and coil.

The reader finds the attributes, and this package interprets them. Each rule is written here once, for
the reader, the dose advice and the drift charts alike. docs/methods/headers.md gives the sources.
"""
