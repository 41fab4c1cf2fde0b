"""Give earlier thinking back to the model."""
