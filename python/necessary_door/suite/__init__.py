"""`door-suite`: records a folder of Harbor tasks, and runs each behind the door."""
