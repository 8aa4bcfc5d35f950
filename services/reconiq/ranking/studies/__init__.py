"""Reader studies: named methods compared blind, on the same cases, by invited raters."""
