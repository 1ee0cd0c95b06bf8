"""The learners, a folder for each, and the parts that they are made of. torch lives here."""
