"""A seeded generator of labelled lines and pages: text sampling, rendering, distractors and image degradation."""
