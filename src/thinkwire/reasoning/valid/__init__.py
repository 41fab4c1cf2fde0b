"""Make a reply obey what its request said of it: the choice of tool, and the schemas."""
