"""Turns findings into documents, and documents into text."""
