"""Models whose insides we do not copy: any scikit-learn classifier, and any function of texts."""
