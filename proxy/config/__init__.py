"""The configuration: its schema, its file, and the profile that it gives each model."""
