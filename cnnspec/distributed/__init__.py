"""Training on several machines, each in a child process."""
