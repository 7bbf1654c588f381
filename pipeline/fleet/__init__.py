"""What several clusters have in common. It sees only digests, profiles and ticks."""
