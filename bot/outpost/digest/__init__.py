"""The digest: any amount of log as a few patterns. `task` chooses what is read, and `work` reads it, confined."""
