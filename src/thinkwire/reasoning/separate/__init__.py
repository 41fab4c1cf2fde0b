"""Tell the thinking from the answer."""
