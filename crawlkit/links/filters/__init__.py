"""Conditions on links and pages, as users write them."""
