"""The maths: one pure function for each equation, the settings, and the named methods."""
