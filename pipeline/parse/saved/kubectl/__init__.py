"""kubectl's `get` and `describe` as the objects that its JSON would give, as far as the text shows them."""
