"""What a plan does to protection and to access. Pure: two states of the catalog in, findings out."""
