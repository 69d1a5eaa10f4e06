"""Small tools that know nothing about shops."""
