"""The steps of the graphs: plain functions that take a state and return what they change."""
