"""A page, or a picture, on how runs went."""
