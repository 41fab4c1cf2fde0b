"""The doctor: probe each upstream to find out how it handles thinking."""
