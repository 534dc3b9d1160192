"""The mergeable, fixed-size summary of one stream of rows."""
