"""What reading stored state costs."""
