"""The scheduler's filters, node by node, and the fixes."""
