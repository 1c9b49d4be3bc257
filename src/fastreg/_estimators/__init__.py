"""scikit-learn's API: parameters in, attributes out."""
