"""Rings: the thin circles and arcs that a faulty detector channel draws about the centre of rotation.

`polar` unrolls slices about a centre, and `circles` scores each radius there. `centres` guesses centres from the
pixels. `judging` tells a ring from chance and from anatomy, and `search` puts these together.

The constants are empirical. They were chosen on the tuning half of the patients in benchmarks/rings.py.
"""
