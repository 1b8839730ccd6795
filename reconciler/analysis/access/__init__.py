"""Who can read, write and manage what, and what masks and filters show them."""
