"""Models of choice under risk and over time."""
