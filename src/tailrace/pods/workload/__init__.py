"""Cut, scale and measure a list of pods."""
