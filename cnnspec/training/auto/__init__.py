"""Writes a spec that suits some data, this machine and the time that is given."""
