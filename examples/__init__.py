"""Small programs that show Tinsmith at work."""
