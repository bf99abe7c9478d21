"""The card template, installed as `spectro_hf.model_cards`, and cards of real runs."""
