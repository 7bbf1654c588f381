"""One module for each command. Slow imports stay inside the command that needs them."""
