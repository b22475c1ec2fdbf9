"""Looks inside a launch by running its work-groups again with a journal. Nothing here changes what the launch did."""
