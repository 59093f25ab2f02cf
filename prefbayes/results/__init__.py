"""A fit, and everything that can be asked of one."""
