"""Shows that a conversion is right, or finds out why it is not."""
