"""Where diagnoses go: one module for each destination."""
