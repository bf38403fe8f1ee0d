"""Runs on disk, and timing tables measured elsewhere."""
