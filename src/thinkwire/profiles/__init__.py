"""Data about models and providers: how thinking is marked, and what each provider sends and accepts."""
