"""A small trained classifier of handwritten digits, and some digits to show it."""
