"""Training on arrays, in the manner of scikit-learn. `classifier.py` has the class that users call."""
