"""What the SQL of a mask, a row filter or a view shows to one caller."""
