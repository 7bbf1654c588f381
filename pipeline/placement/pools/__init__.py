"""Node pools: which nodes are in one, what lately changed on them, and what they hold out for pods that wait."""
