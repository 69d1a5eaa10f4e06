"""Real servers for tests and benchmarks, on loopback and in scratch directories."""
