"""The protocol review: dose beside quality for a range of dates, by protocol and scanner, and what to do first."""
