"""What both ends of osim-rl's protocols share."""
