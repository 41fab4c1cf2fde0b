"""The app on uvicorn: its connections, its workers, and the signals that direct them."""
