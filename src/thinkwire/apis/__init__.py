"""The client APIs: each decodes its request body to a Request, and encodes events as its reply."""
