"""The only place that builds objects and hands them to each other. Nothing is patched in afterwards."""
