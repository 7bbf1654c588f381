"""The kind `fleet_incident`."""
