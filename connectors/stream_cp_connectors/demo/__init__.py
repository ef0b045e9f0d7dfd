"""A simulated fleet in which one region breaks, played through the engine and drawn."""
