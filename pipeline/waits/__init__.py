"""How long every pod waits, and for what. It counts beside the detectors, and pages nobody."""
