"""The command's exit statuses."""

FINE, FINDING, UNREADABLE = 0, 1, 2
