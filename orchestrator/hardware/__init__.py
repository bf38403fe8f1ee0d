"""What the host and its GPUs are, and how they behave under load."""
