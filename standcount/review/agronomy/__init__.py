"""From plant positions to what an agronomist asks: stand, rows, gaps, zones and plots."""
