"""Episodes: their life, their members, and the store that bounds them. It names no kind."""
