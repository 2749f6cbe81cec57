"""Throwaway servers and a raw protocol client, for the tests and the benchmark."""
