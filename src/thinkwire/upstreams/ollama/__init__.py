"""Ollama's own API, toward an upstream. Its OpenAI route cannot size the context, and always truncates."""
