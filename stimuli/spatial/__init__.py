"""What goes into the spatial study: verbs, options, pictures, norms and people's answers."""
