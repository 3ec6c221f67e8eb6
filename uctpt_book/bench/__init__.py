"""The benchmark, and the plain baseline that it and the tests compare with."""
