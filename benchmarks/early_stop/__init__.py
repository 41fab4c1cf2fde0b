"""What early stop saves on a real model, on questions and on tool steps."""
