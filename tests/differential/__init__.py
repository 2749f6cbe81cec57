"""Runs seeded sessions directly and through pgfan, and compares every message."""
