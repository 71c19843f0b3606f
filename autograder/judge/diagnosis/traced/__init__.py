"""Diagnosis by tracing: follow a wrong element back, and compare what it was made from with what the oracle uses."""
