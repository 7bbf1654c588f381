"""One folder for each kind of diagnosis: its causes, links, detector, advice and runbook."""
