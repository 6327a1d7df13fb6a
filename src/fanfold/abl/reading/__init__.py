"""What every section reader is built from: context, key tables, scalars and code."""
