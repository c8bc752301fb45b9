"""New lines only. The outpost keeps its place in each log, and gives the command nothing but what came after."""
