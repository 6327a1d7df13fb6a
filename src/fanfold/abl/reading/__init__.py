"""The building blocks of the section readers: context, key tables, scalars and code."""
