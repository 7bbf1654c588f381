"""Real services for the tests and `make stack`: installed into a cache, and run on free loopback ports."""
