"""`make drill`: breaks everything under load, then accounts for each event."""
