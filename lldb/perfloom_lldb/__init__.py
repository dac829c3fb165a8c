"""The parts of perfloom.py."""
