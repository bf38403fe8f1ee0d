"""Decides which cells a run holds, before anything is built."""
