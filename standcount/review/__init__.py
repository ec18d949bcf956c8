"""After landing: refinement, agronomy, prescriptions and the report."""
