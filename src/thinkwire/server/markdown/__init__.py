"""A model's Markdown and TeX, parsed for the web page."""
