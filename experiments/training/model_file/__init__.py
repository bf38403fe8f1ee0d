"""The user's own model file: loading it, feeding its data, varying it, and placing its errors."""
