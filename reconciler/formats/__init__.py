"""Plans and reports as JSON, the digest, and the plan file."""
