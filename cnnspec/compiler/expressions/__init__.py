"""Names, their scopes, and the values of arguments."""
