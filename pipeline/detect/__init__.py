"""One detector for each kind of diagnosis."""
