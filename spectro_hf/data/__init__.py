"""Sources, labels, splits and the feature cache."""
