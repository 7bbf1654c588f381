"""What all live sources share, and the collector that runs them for one cluster."""
