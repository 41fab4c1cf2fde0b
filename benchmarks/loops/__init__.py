"""How well loops in thinking are noticed."""
