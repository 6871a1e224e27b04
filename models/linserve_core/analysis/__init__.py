"""What a fitted model and its rows can tell: coefficients, contributions, drift and leakage."""
