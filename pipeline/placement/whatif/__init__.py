"""What would be left waiting after a change. The controllers and the scheduler are played, with explain's filters."""
