"""The kind `fleet_spread`."""
