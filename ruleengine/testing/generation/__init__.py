"""Programs to test on: random ones, those around a pattern, and those that examples describe."""
