"""Saved and pasted input to records. Envelopes are peeled here, so that detectors never see them."""
