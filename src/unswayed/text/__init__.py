"""Text features, linear classifiers, grammars of notes, and bounds on what a note can do."""
