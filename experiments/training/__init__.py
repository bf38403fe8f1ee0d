"""Times a Keras job in the same way on every framework."""
