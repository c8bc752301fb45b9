"""The host's side of the recorder. It writes nothing, and all that it remembers ends with the session."""
