"""The smallest changes that let a pod fit."""
