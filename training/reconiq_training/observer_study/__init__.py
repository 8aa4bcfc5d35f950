"""The CT paper's comparison of model observers, repeated on real lungs."""
