"""Values that expire: carried thinking and stored responses."""
