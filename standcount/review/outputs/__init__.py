"""The files that a review writes, other than its report."""
