"""Programs that use real drivers, and the tests that run them through pgfan."""
