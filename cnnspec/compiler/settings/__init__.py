"""`train { }` and `augment { }`."""
