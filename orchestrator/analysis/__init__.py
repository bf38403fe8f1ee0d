"""Statistics: frames in, frames out, no input or output."""
