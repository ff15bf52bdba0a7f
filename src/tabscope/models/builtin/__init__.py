"""tabscope's own networks and their stored weights."""
