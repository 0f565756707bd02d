"""From the files that people have to a log. `read.py` is the way in."""
