"""The read-only fleet page and its JSON API."""
