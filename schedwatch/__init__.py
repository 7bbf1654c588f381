"""The command: arguments, settings, wiring and views."""
