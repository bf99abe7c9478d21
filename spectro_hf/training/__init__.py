"""Training arguments, augmentation and the Trainer."""
