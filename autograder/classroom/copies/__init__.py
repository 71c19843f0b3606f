"""Find answers that are alike, in their text and in their compiled code. No mark depends on any of it."""
