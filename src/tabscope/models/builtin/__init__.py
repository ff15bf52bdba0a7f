"""tabscope's own networks and their stored weights."""

SHIPPED = ("builtin", "builtin-cell")
