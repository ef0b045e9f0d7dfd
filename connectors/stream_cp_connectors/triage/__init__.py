"""What to look at first: incidents, then series. The page and the terminal share this order."""
