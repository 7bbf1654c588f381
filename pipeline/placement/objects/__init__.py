"""Nodes, pods and storage, cut down to what the filters read."""
