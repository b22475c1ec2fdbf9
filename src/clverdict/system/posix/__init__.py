"""The side for Linux."""
