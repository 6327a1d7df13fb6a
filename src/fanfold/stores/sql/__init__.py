"""The statements and row mapping that SQLite and PostgreSQL share."""
