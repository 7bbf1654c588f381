"""The kind `leader_election`."""
