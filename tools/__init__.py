"""The scripts that write the reference pages."""
