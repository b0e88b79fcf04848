"""What goes in: readers, public data sets, verbs, norms and pictures."""
