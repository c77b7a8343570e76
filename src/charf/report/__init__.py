"""A cohort's result files as one HTML page."""
