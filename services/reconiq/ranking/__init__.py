"""Pairwise votes on image quality: the pairs, who is shown which, and how far raters agree."""
