"""Text recognition and decoding."""
