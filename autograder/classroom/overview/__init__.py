"""The pages for staff, on one assignment and on the term."""
