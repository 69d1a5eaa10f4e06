"""What follows the change log, and so keeps every copy of a shop fresh."""
