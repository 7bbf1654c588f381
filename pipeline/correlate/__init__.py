"""Cause and effect among findings, and their publication as diagnoses."""
