"""Reading one cell as a value. Each reader raises a ValueError that says why it cannot."""
