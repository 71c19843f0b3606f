"""What this machine can run, and installing the packages for it."""
