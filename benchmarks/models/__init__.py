"""What real models do through thinkwire."""
