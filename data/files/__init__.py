"""Reading shops from files."""
