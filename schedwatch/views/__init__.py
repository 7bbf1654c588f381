"""Diagnoses as people read them."""
