"""Settings, from flags, files and presets to one frozen value."""
